"""Replay buffers of ExORL, URLB, DrQ-v2 and HuDOR."""

import zipfile

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import video_path
from rl_robot.vision.video import read_frames
from tests.data.foreign import exorl, imported


def test_seeded_buffers_keep_their_order_rows_physics_and_skills(tmp_path):
    rng, written = np.random.default_rng(0), []
    for index in range(12):
        steps = int(rng.integers(2, 40))
        more = {key: rng.random((steps + 1, 3)) for key in ("physics", "skill")}
        path = tmp_path / "walker" / "diayn" / "buffer" / f"episode_{index}_{steps}.npz"
        written.append(exorl(path, index, steps, **more))
    _, episodes = imported(tmp_path / "walker", tmp_path / "out")
    for arrays, episode in zip(written, episodes, strict=True):
        assert episode["reward"].ndim == episode["discount"].ndim == 1
        for key, array in arrays.items():
            np.testing.assert_array_equal(episode[key], array.squeeze())


def test_the_mazes_four_rewards_are_kept_and_one_is_chosen(tmp_path):
    rewards = np.random.default_rng(0).random((6, 4))
    exorl(tmp_path / "maze.npz", reward=rewards)
    _, [episode] = imported(tmp_path / "maze.npz", tmp_path / "out", "reward_column=2")
    np.testing.assert_array_equal(episode["reward"], rewards[:, 2])
    np.testing.assert_array_equal(episode["rewards"], rewards)
    with pytest.raises(UserError, match="has 4 columns"):
        imported(tmp_path / "maze.npz", tmp_path / "out", "reward_column=4")


def test_stacked_frames_stay_bytes_and_no_reward_is_marked(tmp_path):
    frames = np.full((6, 9, 84, 84), 7, np.uint8)
    exorl(tmp_path / "drq.npz", observation=frames, reward=None)
    _, [episode] = imported(tmp_path / "drq.npz", tmp_path / "out")
    assert episode["observation"].dtype == np.uint8 and episode.meta["rewarded"] is False
    assert Dataset(tmp_path / "out").path(0).stat().st_size < frames.nbytes / 10


@pytest.mark.parametrize("resets", [1, 2])
def test_ragged_flags_and_skills_are_aligned(tmp_path, resets):
    flags, skills = np.array([0, 0, 1, 0, 1], bool), np.eye(3)[-resets:]
    arrays = exorl(tmp_path / "e.npz", steps=4 + resets, constraint=flags, skill=skills)
    _, [episode] = imported(tmp_path / "e.npz", tmp_path / "out")
    np.testing.assert_array_equal(episode["observation"], arrays["observation"][-6:])
    assert np.flatnonzero(episode["constraint"]).tolist() == [3, 5]
    assert episode["skill"].tolist() == [[0, 0, 1]] * 6


@pytest.mark.parametrize(
    ("stored", "repaired", "width"),
    [([-4, -1, -2, -3, -4], [0, -2, -3, -4, -4], 24), ([0, 0, 0, -3, -4], [0, 0, 0, -3, -4], 12)],
)
def test_hudors_late_rewards_move_to_their_frames(tmp_path, stored, repaired, width):
    rng, greys = np.random.default_rng(0), np.arange(5, dtype=np.uint8) * 50
    action, features = rng.random((5, width)), rng.random((5, 17))
    ragged = np.array([np.zeros(24), *[np.zeros(12)] * 4], object)
    np.savez_compressed(
        tmp_path / "20240101T000000_0_4.npz",
        pixels=np.broadcast_to(greys[:, None, None, None], (5, 3, 48, 48)),
        features=features,
        action=action,
        base_action=action if width == 24 else ragged,
        reward=np.array(stored, np.float32)[:, None],
        discount=np.ones((5, 1), np.float32),
    )
    _, [episode] = imported(tmp_path, tmp_path / "out")
    assert episode["reward"].tolist() == repaired and episode.meta["source"] == "hudor"
    assert ("base_action" in episode.arrays) == (width == 24)
    np.testing.assert_array_equal(episode["action"], action[:, :12])
    np.testing.assert_array_equal(episode["observation"], features)
    frames = read_frames(video_path(Dataset(tmp_path / "out").path(0)))
    np.testing.assert_allclose([frame.image.mean() for frame in frames], greys, atol=3)


@pytest.mark.parametrize(
    ("shape", "claimed_bytes", "cause"),
    [
        ((10**12, 24), None, "not the array it claims"),
        ((10**12, 0), None, "no rows"),
        ((1, 1), 3 << 30, "the most is 2"),
        ((1, 1), 1 << 30, "the most is 500 times"),
    ],
)
def test_absurd_sizes_are_refused_from_the_headers(tmp_path, shape, claimed_bytes, cause):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        with archive.open("observation.npy", "w") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
        if claimed_bytes:
            archive.infolist()[0].file_size = claimed_bytes
    with pytest.raises(UserError, match=rf"bomb\.npz.*{cause}"):
        imported(tmp_path / "bomb.npz", tmp_path / "out")
