import json
import resource

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.runs.metrics import MetricsLog, read_metrics


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.jsonl"


def test_a_missing_file_has_no_rows(path):
    assert read_metrics(path) == MetricsLog(path).rows == []


def test_a_resume_after_a_cut_at_any_byte_gives_a_valid_file(path):
    first = b'{"episode": 1}\n'
    whole = first + b'{"episode": 2}\n'
    for size in range(len(first), len(whole)):
        path.write_bytes(whole[:size])
        assert read_metrics(path) == [{"episode": 1}]
        MetricsLog(path).append({"episode": 2})
        assert path.read_bytes() == whole


def test_numpy_values_and_non_finite_numbers_are_stored_as_strict_json(path):
    log = MetricsLog(path)
    log.append({"loss": np.float32("nan"), "best": np.True_, "interval": (-np.inf, np.int64(1))})
    expected = {"loss": None, "best": True, "interval": [None, 1]}
    assert json.loads(path.read_text(), parse_constant=pytest.fail) == expected
    assert log.rows == [expected]


def test_a_full_disk_is_named_and_the_log_goes_on_afterwards(path):
    log = MetricsLog(path)
    log.append({"episode": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 5, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write .*metrics\.jsonl"):
            log.append({"episode": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    log.append({"episode": 2})
    assert read_metrics(path) == log.rows == [{"episode": 1}, {"episode": 2}]


def test_damage_before_the_last_line_is_named(path):
    path.write_text('{"episode": 1}\n{"epi\n{"episode": 3}\n')
    with pytest.raises(UserError, match="line 2 of"):
        read_metrics(path)
