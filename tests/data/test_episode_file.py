import json

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode

ARRAYS = {
    "observation": np.arange(6, dtype=np.float32).reshape(3, 2),
    "action": np.ones((3, 1)),
    "reward": np.array([9.0, 1, 2]),
    "discount": np.array([1.0, 1, 0]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episode.npz"


def test_plain_numpy_reads_an_episode_without_pickle(path):
    Episode(ARRAYS, {"index": 4, "success": None}).save(path)
    with np.load(path, allow_pickle=False) as file:
        assert json.loads(str(file["meta"])) == {"format": 1, "index": 4, "success": None}
        for key, array in ARRAYS.items():
            np.testing.assert_array_equal(file[key], array, strict=True)


def test_a_drq_file_without_meta_loads_and_its_reset_row_is_no_transition(path):
    np.savez_compressed(path, **ARRAYS)
    episode = Episode.load(path)
    assert (episode.steps, episode.total_reward, episode.finished) == (2, 3.0, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action": np.ones((2, 1))}, "'action' has shape"),
        ({"observation": np.zeros(0)}, "no rows"),
        ({"meta": '{"format": 2}'}, "format 2"),
        ({"meta": "[]"}, "not a JSON object"),
        ({"action": np.array([{}, {}, {}])}, "allow_pickle"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_cause(path, change, cause):
    np.savez(path, **ARRAYS | change)
    with pytest.raises(UserError, match=rf"episode\.npz.*{cause}"):
        Episode.load(path)


def test_a_file_cut_short_is_refused(path):
    content = Episode(ARRAYS).to_bytes()
    for size in range(0, len(content), 37):
        path.write_bytes(content[:size])
        with pytest.raises(UserError, match=r"episode\.npz"):
            Episode.load(path)


def test_a_dataset_lists_in_order_and_never_replaces_an_episode(tmp_path):
    dataset = Dataset(tmp_path)
    assert len(dataset) == 0
    for attempt, index in enumerate((10, 2, 10)):
        dataset.commit(Episode(ARRAYS, {"index": index, "attempt": attempt}))
    (tmp_path / "episodes" / "._000002.npz").write_text("left by another system")
    assert [(each.meta["index"], each.meta["attempt"]) for each in dataset] == [(2, 1), (10, 0)]
