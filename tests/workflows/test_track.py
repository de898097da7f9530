import json
import math
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.vision.video import read_frames, write_video
from rl_robot.workflows.track import track_video

CARD = Path(__file__).parents[2] / "../shared/data/card-video/human_video_without_mask.mp4"
BOX = "10,30,24,20"


@pytest.fixture
def video(tmp_path: Path) -> Path:
    """A block that moves 3 pixels a frame to the right."""
    images = np.full((14, 96, 128, 3), 150, np.uint8)
    for index, image in enumerate(images):
        image[30:50, 10 + 3 * index : 34 + 3 * index] = 40, 70, 190
    write_video(tmp_path / "block.mp4", images, 20)
    return tmp_path / "block.mp4"


def test_every_frame_is_reported_as_json(video: Path) -> None:
    advance = Mock()
    result = json.loads(json.dumps(track_video(video, BOX, None, advance)))
    assert result["frames"] == advance.call_count == 14
    assert result["visible"] == [True] * 14
    np.testing.assert_allclose(result["centre"], [[22 + 3 * i, 40] for i in range(14)], atol=1)
    np.testing.assert_allclose(result["angle_deg"], np.zeros(14), atol=3)


def test_a_click_finds_the_same_object(video: Path) -> None:
    assert math.dist(track_video(video, "15,35", None, Mock())["centre"][-1], (61, 40)) < 1.5


def test_the_overlay_keeps_the_timing_and_the_result(video: Path, tmp_path: Path) -> None:
    overlay = tmp_path / "overlay.mp4"
    assert track_video(video, BOX, overlay, Mock()) == track_video(video, BOX, None, Mock())
    assert [f.stamp_ns for f in read_frames(overlay)] == [f.stamp_ns for f in read_frames(video)]


def test_the_overlay_never_replaces_the_video(video: Path) -> None:
    with pytest.raises(UserError, match="would replace"):
        track_video(video, BOX, video, Mock())


def test_an_overlay_is_not_written_under_another_formats_name(video: Path, tmp_path: Path) -> None:
    with pytest.raises(UserError, match=r"must end in \.mp4"):
        track_video(video, BOX, tmp_path / "overlay.gif", Mock())


@pytest.mark.skipif(not CARD.exists(), reason="the card clip is absent")
def test_a_real_card_is_followed_into_a_hand() -> None:
    result = track_video(CARD, "212,192,58,28", None, Mock())
    assert all(result["visible"])
    assert math.dist(result["centre"][-1], (227, 131)) < 6
    # Model-labelled: the card tilts about 15 degrees anticlockwise, and ends nearly level.
    assert -20 < min(result["angle_deg"]) < -10
    assert abs(result["angle_deg"][-1]) < 6
