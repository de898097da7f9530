"""Whether the camera moved, on a drawn table and on real footage."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.episode import REQUIRED, Episode, video_path
from rl_robot.vision.movement import View
from rl_robot.vision.video import read_frames, write_video
from rl_robot.workflows.cameras import check_fixed

FOOTAGE = Path(__file__).parents[3] / "shared/data/card-video/human_video_without_mask.mp4"


def pattern(seed, width, height, cell_px):
    cells = np.random.default_rng(seed).uniform(40, 200, (height // cell_px, width // cell_px, 3))
    return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255)


TABLE, ARM = pattern(0, 640, 480, 24), pattern(1, 160, 300, 8)


def photo(shift_px=(0, 0), roll_deg=0.0, arm_px=40, light=1.0, table=TABLE):
    """The arm fills a sixth of it, and has far more detail than the table."""
    image = table.copy()
    image[:300, arm_px : arm_px + 160] = ARM
    warp = cv2.getRotationMatrix2D((320, 240), roll_deg, 1) + np.c_[np.zeros((2, 2)), shift_px]
    image = cv2.warpAffine(image, warp, (640, 480), borderMode=cv2.BORDER_REPLICATE) * light
    return (
        (image + np.random.default_rng(arm_px).normal(0, 3, image.shape)).clip(0, 255).astype("u1")
    )


def test_the_shift_is_measured_whatever_the_light_and_the_arm_do():
    rng, first = np.random.default_rng(0), View(photo())
    for size_px in (0, 0, 0, 0, 5, 12, 40, 120):
        angle = rng.uniform(0, 2 * np.pi)
        light = np.linspace(rng.uniform(0.4, 1.2, 3), rng.uniform(0.4, 1.2, 3), 640)
        shift = size_px * np.array([np.cos(angle), np.sin(angle)])
        later = photo(shift, arm_px=rng.integers(80, 400), light=light)
        assert first.moved_px(View(later)) == pytest.approx(size_px, abs=1)
    assert first.moved_px(View(photo(roll_deg=3))) > 5


def test_an_arm_that_moves_over_a_bare_table_is_no_moved_camera():
    bare = np.full_like(TABLE, 150)
    assert View(photo(table=bare)).moved_px(View(photo(arm_px=90, table=bare))) == 0
    assert View(bare.astype("u1")).moved_px(View(photo())) == 0


@pytest.mark.skipif(not FOOTAGE.exists(), reason="the footage is not here")
def test_a_hand_at_work_in_real_footage_is_no_moved_camera_but_a_shift_is():
    first, *later = (frame.image for frame in islice(read_frames(FOOTAGE), 0, 100, 20))
    for image in later:
        assert View(first).moved_px(View(image)) == 0
        assert View(first).moved_px(View(np.roll(image, 15, 1))) == pytest.approx(15, abs=2)


def test_a_view_that_follows_the_tool_is_refused_and_one_knock_is_not(tmp_path):
    steps, path = np.arange(8), tmp_path / "0.npz"
    arrays = {**dict.fromkeys(REQUIRED, steps), "tool_pose": np.outer(0.02 * steps, np.eye(7)[0])}
    episode = Episode(arrays, {"teleoperated": True})
    write_video(video_path(path), [photo((20 * (n > 3), 0), arm_px=30 * n) for n in steps], 10)
    check_fixed(episode, path)
    write_video(video_path(path), [photo((20 * n, 0), arm_px=300 - 20 * n) for n in steps], 10)
    with pytest.raises(UserError, match="wrist camera"):
        check_fixed(episode, path)
