"""`camera.rescore`, with masks taken by colour in place of SAM 2's."""

import math
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CameraConfig, Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import RESCORED, Demonstration
from rl_robot.data.episode import video_path
from rl_robot.data.types import Box
from rl_robot.rewards.base import score
from rl_robot.rewards.distance import Distance
from rl_robot.vision.retrack import retrack
from rl_robot.vision.video import write_video
from rl_robot.workflows import rescoring
from rl_robot.workflows.demos import read_demonstration
from tests.rewards.toy import toy_demo, toy_episode, track_of

CONFIG = Config(camera=CameraConfig(rescore=True))
BOX = Box(80, 107, 40, 26)


class ByColour:
    def begin(self, image, _):
        return image[..., 0] > 128

    follow = begin

    def forget_last(self):
        pass


def frame(x, y, angle_rad=0.0, size=BOX[2:]):
    image = np.zeros((240, 320, 3), np.uint8)
    corners = cv2.boxPoints(((x - 0.5, y - 0.5), size, math.degrees(angle_rad)))
    return cv2.fillConvexPoly(image, (16 * corners).astype(np.int32), (255, 0, 0), shift=4)


def lost_after_start(rows):
    live = track_of(np.zeros(rows))
    live[1:, 3] = 0
    return live


@pytest.mark.parametrize("seed", range(4))
def test_cover_does_not_push_the_centre_aside(seed):
    rng = np.random.default_rng(seed)
    truth = [100, 120, 0] + np.linspace(0, 1, 9)[:, None] * rng.uniform(-1, 1, 3) * [60, 60, 0.9]
    images = [frame(*pose) for pose in truth]
    for image, (x, y, _) in zip(images[1:], truth[1:].astype(int), strict=True):
        image[: y + 3, x - 4 : x + 14] = 0
    track = retrack(ByColour(), images, lost_after_start(9), BOX, 2)
    assert track[:, 3].all()
    np.testing.assert_allclose(track[:, :2], truth[:, :2], atol=1)
    np.testing.assert_allclose(track[:, 2], truth[:, 2], atol=math.radians(3))


@pytest.mark.parametrize("size", [(90, 90), (8, 8)])
def test_a_mask_of_something_else_is_not_followed(size):
    images = [frame(100, 120), frame(120, 120, size=size)]
    assert retrack(ByColour(), images, lost_after_start(2), BOX, 1)[1].tolist() == [
        100,
        120,
        0,
        0,
        0,
    ]
    live = track_of([0, 0.1])
    np.testing.assert_array_equal(retrack(ByColour(), images, live, BOX, 1), live)


def test_a_twin_that_lay_there_is_not_taken_for_the_hidden_object():
    twin = frame(100, 160)[..., ::-1]  # too blue for a mask, until the light changes
    track = retrack(
        ByColour(), [frame(100, 120) + twin, frame(100, 160)], lost_after_start(2), BOX, 1
    )
    assert track[1].tolist() == [100, 120, 0, 0, 0]


def test_the_track_begins_at_the_first_sighting():
    live = lost_after_start(3)[[1, 0, 1]]
    images = [frame(200, 50), frame(100, 120), frame(110, 120)]
    track = retrack(ByColour(), images, live, BOX, 3)
    np.testing.assert_allclose(track[:, [0, 3]], [[100, 0], [100, 1], [110, 1]], atol=0.5)


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """A recording of two demonstrations, whose live tracks see half of the true motion."""
    monkeypatch.setattr(rescoring, "_segmenter", lambda device: ByColour())
    source = toy_demo(12).source
    truth, live = source["object_track"], track_of(np.linspace(-0.5, 0.5, 13).clip(0))
    for index in range(2):
        path = Dataset(tmp_path).path(index)
        toy_episode(live).with_arrays(**{**source, "object_track": live}).save(path)
        write_video(video_path(path), [frame(*row[:3], size=(20, 20)) for row in truth], 10)
    return tmp_path


def judged(episode, demo, root):
    with rescoring.with_video(episode, CONFIG, Mock(), root) as filmed:
        return score(rescoring.rescored(filmed, demo, CONFIG), demo, Distance())


def test_episode_and_demonstrations_are_judged_by_their_videos(shown):
    demo = Demonstration(read_demonstration(shown, CONFIG, rescore=True).arrays, CONFIG)
    assert demo.rescored.size_m == pytest.approx(2 * demo.size_m, rel=0.02)
    live = lost_after_start(13)
    episode = toy_episode(live).with_arrays(stamp=demo.source["stamp"]).with_meta(index=1)
    scored = judged(episode, demo, shown)
    assert scored.total_reward > 0.97
    assert scored.meta == {**episode.meta, "success": True}
    np.testing.assert_array_equal(scored["object_track"], live)
    np.testing.assert_array_equal(scored["observation"], episode["observation"])


def test_an_episode_that_lost_its_video_is_judged_live_against_live(shown, caplog):
    demo = Demonstration(read_demonstration(shown, CONFIG, rescore=True).arrays, CONFIG)
    scored = judged(toy_episode(demo.source["object_track"]).with_meta(index=7), demo, shown)
    assert scored.total_reward == pytest.approx(1) and RESCORED not in scored.arrays
    assert "scoring by the live track" in caplog.text


def test_a_demonstration_without_its_video_is_refused(shown):
    video_path(Dataset(shown).path(1)).unlink()
    with pytest.raises(UserError, match=r"needs 13 frames in .*000001\.mp4"):
        read_demonstration(shown, CONFIG, rescore=True)


def test_a_resumed_episode_with_no_frames_to_film_is_judged_live(shown):
    demo = Demonstration(read_demonstration(shown, CONFIG, rescore=True).arrays, CONFIG)
    stages = Mock(**{"finish.side_effect": UserError("there are no frames")})
    episode = toy_episode(demo.source["object_track"])
    with rescoring.with_video(episode, CONFIG, stages, shown) as filmed:
        assert RESCORED not in rescoring.rescored(filmed, demo, CONFIG).arrays
