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
    first = b'{"kind": "a"}\n'
    whole = first + b'{"kind": "b"}\n'
    for size in range(len(first) - 1, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert read_metrics(path) == [{"kind": "a"}]
        MetricsLog(path).append({"kind": "b"})
        assert path.read_bytes() == whole


def test_numpy_values_and_non_finite_numbers_are_stored_as_strict_json(path):
    log = MetricsLog(path)
    log.append({"loss": np.float32("nan"), "best": np.True_, "interval": (-np.inf, np.int64(1))})
    expected = {"loss": None, "best": True, "interval": [None, 1]}
    assert json.loads(path.read_text(), parse_constant=pytest.fail) == expected
    assert log.rows == [expected]


def test_a_full_disk_is_named_and_the_log_goes_on_afterwards(path):
    log = MetricsLog(path)
    log.append({"kind": "a"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 5, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write .*metrics\.jsonl"):
            log.append({"kind": "b"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    log.append({"kind": "b"})
    assert read_metrics(path) == log.rows == [{"kind": "a"}, {"kind": "b"}]


@pytest.mark.parametrize("line", ['{"kin', '{"episode": 2}', "[]"])
def test_damage_before_the_last_line_is_named(path, line):
    path.write_text(f'{{"kind": "a"}}\n{line}\n{{"kind": "c"}}\n')
    with pytest.raises(UserError, match="line 2 of"):
        read_metrics(path)
