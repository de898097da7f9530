"""OWL-ViT and SAM 2 themselves. `make test-models` downloads them; nothing here does."""

import math
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.types import Box
from rl_robot.nets.pretrained import DETECTOR, SEGMENTER
from rl_robot.vision.prompt import _models
from rl_robot.vision.retrack import retrack
from rl_robot.vision.selection import select
from rl_robot.vision.video import read_frames
from rl_robot.workflows.track import track_video
from tests.vision.test_tracker import BLACK, block, picture

CARD = Path(__file__).parents[2] / "../shared/data/card-video/human_video_without_mask.mp4"
HERE = find_spec("transformers") and DETECTOR.local() and SEGMENTER.local()

pytestmark = pytest.mark.skipif(not HERE, reason="no models here: run `make test-models`")
needs_card = pytest.mark.skipif(not CARD.exists(), reason="the card clip is absent")


@needs_card
def test_words_find_the_card_and_not_the_box_under_it():
    result = track_video(CARD, "orange card", None, Mock())
    np.testing.assert_allclose(result["box"], [212, 192, 58, 28], atol=8)
    assert all(result["visible"])
    assert math.dist(result["centre"][-1], (227, 131)) < 6


@needs_card
def test_words_that_fit_two_objects_are_refused_with_both_boxes():
    image = next(read_frames(CARD)).image.copy()
    image[292:332, 100:170] = image[186:226, 206:276]
    with pytest.raises(UserError, match=r"fits 2 objects.*10\d,29\d,.* and 2[01]\d,1[89]\d,"):
        select(image, "orange card")


@pytest.mark.parametrize(("words", "cause"), [("green cube", "nothing"), ("x " * 30, "too long")])
def test_words_that_fit_nothing_are_refused(words, cause):
    with pytest.raises(UserError, match=cause):
        select(picture(block(100, 120)), words)


def test_sam_2_follows_a_partly_covered_object_that_the_live_track_has_lost():
    images = [
        picture(block(100, 120, size=(40, 26))),
        picture(block(118, 112, 12, size=(40, 26)), block(136, 100, 0, BLACK, (20, 40))),
    ]
    live = np.array([[100, 120, 0, 1, 0], [100, 120, 0, 0, 0]], float)
    x, y, angle, visible, _ = retrack(_models()[2], images, live, Box(80, 107, 40, 26), 1)[-1]
    assert visible and math.dist((x, y), (118, 112)) < 1.5
    assert math.degrees(angle) == pytest.approx(12, abs=3)
