"""D4RL's and CompoSuite's files."""

import json
import shutil

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.formats import hdf5
from tests.data.foreign import d4rl, imported

h5py = pytest.importorskip("h5py")
A, B = "Kinova3_Box_ObjectWall_Push", "Panda_Plate_GoalWall_Shelf"
C, D = "Jaco_Hollowbox_ObjectDoor_Trashcan", "IIWA_Dumbbell_None_PickPlace"


@pytest.mark.parametrize("seed", range(6))
def test_seeded_files_give_every_transition_but_a_time_outs_last(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(hdf5, "BLOCK_BYTES", 64)
    rng = np.random.default_rng(seed)
    lengths, terminal = rng.integers(1, 30, 8), rng.random(8) < 0.5
    options = {"compression": "gzip", "chunks": True} if seed % 2 else {}
    rows = d4rl(tmp_path / "d.hdf5", lengths, terminal, seed, options=options)
    _, episodes = imported(tmp_path / "d.hdf5", tmp_path / "out")
    kept = np.flatnonzero(~rows["timeouts"])
    live = ~rows["terminals"][kept]

    def joined(key, part=np.s_[1:]):
        return np.concatenate([episode[key][part] for episode in episodes])

    np.testing.assert_array_equal(joined("observation", np.s_[:-1]), rows["observations"][kept])
    np.testing.assert_array_equal(joined("observation")[live], rows["observations"][kept[live] + 1])
    np.testing.assert_array_equal(joined("action"), rows["actions"][kept])
    np.testing.assert_array_equal(joined("reward"), rows["rewards"][kept])
    np.testing.assert_array_equal(joined("discount"), live)


def test_stored_next_observations_keep_the_last_transition(tmp_path):
    following = np.arange(12.0).reshape(4, 3)
    flags = {"terminals": np.zeros((4, 1)), "timeouts": None, "rewards": None}
    d4rl(tmp_path / "d.h5", [4], [0], next_observations=following, **flags)
    _, [episode] = imported(tmp_path / "d.h5", tmp_path / "out")
    assert episode.steps == 4 and episode["observation"][-1].tolist() == [9, 10, 11]
    assert episode["discount"].all() and episode.meta["rewarded"] is False


def test_equal_episodes_of_one_file_are_all_kept_but_only_once(tmp_path):
    same = {"observations": np.ones((6, 3)), "actions": np.ones((6, 2)), "rewards": np.ones(6)}
    d4rl(tmp_path / "a.hdf5", [3, 3], [0, 0], **same)
    shutil.copy(tmp_path / "a.hdf5", tmp_path / "b.hdf5")
    assert len(imported(tmp_path, tmp_path / "out")[1]) == 2


def test_both_layouts_and_the_one_hots_name_the_task(tmp_path):
    replay = "medium-replay-subsampled"
    d4rl(tmp_path / "expert" / A / "data.hdf5", [3], [0], 0, A, infos=np.array([0, 1, 0]))
    d4rl(tmp_path / f"{replay}-panda-offline-comp-data" / B / "data.hdf5", [3], [0], 1, B)
    d4rl(tmp_path / "renamed.hdf5", [3], [0], 2, C)
    _, episodes = imported(tmp_path, tmp_path / "out")
    assert [[e.meta.get(key) for key in ("task", "quality", "success")] for e in episodes] == [
        [A, "expert", True],
        [B, replay, None],
        [C, None, None],
    ]


def test_a_split_imports_only_what_it_needs(tmp_path):
    data, split = tmp_path / "data", tmp_path / "split.json"
    for seed, (kind, task) in enumerate((k, t) for k in ("expert", "medium") for t in (A, B, C, D)):
        d4rl(data / kind / task / "data.hdf5", [3], [0], seed, task)
    (data / "medium" / A / "data.hdf5").write_text("damaged, and not needed")
    parts = {"train": [A, B, C], "test": [D], "expert": [A]}
    split.write_text(json.dumps({k: [t.split("_") for t in v] for k, v in parts.items()}))

    def chosen(to, *words):
        _, episodes = imported(data, tmp_path / to, f"split={split}", *words)
        return [(episode.meta["task"], episode.meta["quality"]) for episode in episodes]

    assert chosen("all", "quality=medium") == [(A, "expert"), (B, "medium"), (C, "medium")]
    assert chosen("few", "quality=medium", "without=[Kinova3]", "first=1") == [(B, "medium")]
    assert chosen("test", "quality=medium", "part=test") == [(D, "medium")]
    with pytest.raises(UserError, match="choose with quality="):
        chosen("unsaid")
    with pytest.raises(UserError, match=f"no warmstart data of {B}"):
        chosen("absent", "quality=warmstart")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task": B}, f"its one-hots say {B}"),
        ({"observations": np.ones((4, 93))}, "columns 49:53"),
        ({"actions": None}, "not D4RL's layout"),
        ({"rewards": np.zeros(3)}, "'rewards' has shape"),
        ({"terminals": np.full(4, np.nan)}, "not all 0 or 1"),
        ({"terminals": None, "timeouts": None}, "no episode ends"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, changes, cause):
    d4rl(tmp_path / "expert" / A / "data.hdf5", [4], [0], **{"task": A, **changes})
    with pytest.raises(UserError, match=rf"data\.hdf5.*{cause}"):
        imported(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("shape", [(10**12, 93), (10**8, 93), (10, 10**10)])
def test_absurd_shapes_are_refused_from_the_header(tmp_path, shape):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("observations", shape, "f4", chunks=True)
        for key in ("actions", "timeouts"):
            file.create_dataset(key, shape[:1], "f4", chunks=True)
    with pytest.raises(UserError, match=r"huge\.hdf5.*the most is"):
        imported(tmp_path, tmp_path / "out")
