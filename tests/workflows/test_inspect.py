import json

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.inspect import inspect_path


def episode(index, **meta):
    arrays = {
        "observation": np.zeros((5, 12)),
        "action": np.zeros((5, 8)),
        "reward": np.zeros(5),
        "discount": np.ones(5),
        "stamp": 100 + np.arange(5) / 2,
    }
    return Episode(arrays, {"index": index, **meta})


@pytest.fixture
def dataset(tmp_path):
    dataset = Dataset(tmp_path)
    dataset.commit(episode(0, success=True))
    dataset.commit(episode(1, success=False, outcome="stalled"))
    dataset.commit(episode(2, success=None))
    return dataset


def test_a_dataset_is_counted(dataset):
    assert json.loads(json.dumps(inspect_path(dataset.root))) == {
        "kind": "dataset",
        "episodes": 3,
        "transitions": 12,
        "robot_seconds": 6.0,
        "outcomes": {"finished": 2, "stalled": 1},
        "labelled": 2,
        "successes": 1,
        "true_successes": None,
        "shapes": {
            "observation": ["T+1", 12],
            "action": ["T+1", 8],
            "reward": ["T+1"],
            "discount": ["T+1"],
            "stamp": ["T+1"],
        },
        "problems": [],
    }


def test_one_episode_is_counted(dataset):
    summary = inspect_path(dataset.path(2))
    assert (summary["kind"], summary["transitions"], summary["problems"]) == ("episode", 4, [])


def test_a_run_is_checked_while_it_is_locked_and_before_its_first_episode(tmp_path):
    run = RunFolder(tmp_path)
    run.config.write_text("seed: 0")
    run.demo.write_text("damaged")
    with run.lock():
        summary = inspect_path(tmp_path)
    assert (summary["kind"], summary["episodes"]) == ("run", 0)
    assert "demo.npz" in summary["problems"][0]


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (episode(3).with_arrays(reward=np.full(5, np.nan)), "'reward' has non-finite"),
        (episode(3).with_arrays(stamp=np.full(5, np.inf)), "'stamp' has non-finite"),
        (episode(3).with_arrays(stamp=np.zeros((5, 2))), "'stamp' is not one time a row"),
        (episode(3).with_arrays(action=np.zeros((5, 7))), "'action' has shape"),
        (episode(3, video=True), "video 000003.mp4 is missing"),
        (episode(4), "episode 3 is missing"),
        (episode(9), "episodes 3 to 8 are missing"),
    ],
)
def test_a_fault_is_named_with_its_file(dataset, faulty, cause):
    dataset.commit(faulty)
    summary = inspect_path(dataset.root)
    assert cause in summary["problems"][0]
    assert dataset.paths()[-1].name in summary["problems"][0]
    json.dumps(summary, allow_nan=False)


def test_an_unreadable_file_is_named_and_the_rest_are_counted(dataset):
    dataset.path(1).write_bytes(dataset.path(1).read_bytes()[:200])
    summary = inspect_path(dataset.root)
    (problem,) = summary["problems"]
    assert "000001.npz" in problem
    assert summary["episodes"] == 2


@pytest.mark.parametrize(
    ("name", "cause"), [("", "is not a run"), ("a.txt", "is not a run"), ("b", "does not exist")]
)
def test_anything_else_is_refused(tmp_path, name, cause):
    (tmp_path / "a.txt").touch()
    with pytest.raises(UserError, match=cause):
        inspect_path(tmp_path / name)
