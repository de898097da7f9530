"""CompoSuite's split files, and partial lists."""

import json
from pathlib import Path

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.formats.splits import Split, read_split

REAL = Path(__file__).parents[3] / "shared" / "data" / "composuite-splits"


@pytest.mark.skipif(not REAL.is_dir(), reason="CompoSuite's split files are absent")
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [("default", (224, 32, 0)), ("compositional", (224, 32, 76)), ("holdout", (56, 63, 0))],
)
def test_the_published_splits_have_the_published_sizes(kind, sizes):
    splits = [read_split(path) for path in (REAL / kind).glob("*.json")]
    assert {(len(s.train), len(s.test), len(s.expert)) for s in splits} == {sizes}


def test_seeded_partial_lists_come_from_train_alone():
    rng = np.random.default_rng(0)
    tasks = [f"{a}_{b}_{c}" for a in "ABC" for b in ("Box", "Hollowbox") for c in "XYZ"]
    for _ in range(30):
        order = tuple(rng.permutation(tasks).tolist())
        split, first = Split(order[:14], order[14:], order[2:8]), int(rng.integers(1, 5))
        partial = split.partial(["Box"], first)
        assert partial.train == tuple(task for task in order[:14] if "Hollow" in task)[:first]
        assert set(partial.expert) == set(partial.train) & set(order[2:8])
        assert partial.test == split.test


def test_a_partial_list_that_cannot_be_is_refused():
    split = Split(("A_X", "A_Y"), ("B_X",))
    for without, first, cause in [(["x"], None, "unknown"), (["A"], None, "left"), ([], 3, "of 2")]:
        with pytest.raises(UserError, match=cause):
            split.partial(without, first)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_split_saved_by_hand_reads_the_same(tmp_path, encoding):
    text = '{"train": [["A", " None"], "B_X",\r\n ["B", "X"]]}'
    (tmp_path / "split.json").write_text(text, encoding)
    assert read_split(tmp_path / "split.json") == Split(("A_None", "B_X"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "a JSON object"),
        ({"train": [["A", None]]}, "not a list of names"),
        ({"train": ["A"], "test": ["A"]}, "both train and test"),
        ({"train": ["A"], "expert": ["B"]}, "not in train"),
        ({"train": ["A"], "Test": ["B"]}, "'Test'"),
    ],
)
def test_a_wrong_split_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "split.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=rf"split\.json.*{cause}"):
        read_split(tmp_path / "split.json")
