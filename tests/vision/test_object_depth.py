"""The object's depth, on drawn frames whose truth is known."""

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.types import Box, Frame, Track
from rl_robot.vision.depth import DepthTracker
from rl_robot.vision.encodings import decode_depth
from rl_robot.vision.pairs import Pairs

RED, BLACK = (200, 40, 30), (25, 25, 25)


def frame(depth_m=0.6, covered=0.0, colour=BLACK, gap_m=0.02, holes=0.1, seed=0):
    """A slanted face before a table, and a finger over the share `covered` of its width."""
    rng = np.random.default_rng(seed)
    image, metres = np.full((100, 100, 3), (170, 150, 120), np.uint8), np.full((100, 100), 0.8)
    image[30:70, 30:70], metres[30:70, 30:70] = RED, depth_m + np.linspace(-0.02, 0.02, 40)
    finger = np.s_[:, 30 : 30 + round(40 * covered)]
    image[finger], metres[finger] = colour, depth_m - 0.02 - gap_m
    metres = (metres + rng.normal(0, 0.002, metres.shape)) * (rng.random(metres.shape) >= holes)
    return Frame(image, 0, np.round(1000 * metres).astype(np.uint16))


class Unshakeable:
    """A tracker that sees the object whatever covers it."""

    reference, box = frame().image, Box(30, 30, 40, 40)

    def locate(self, image):
        return Track(50, 50, 0, True)

    update = locate


def following():
    tracker = DepthTracker(Unshakeable(), Config())
    assert tracker.locate(frame()).depth_m == pytest.approx(0.6, abs=0.003)
    return tracker


@pytest.mark.parametrize("colour", [BLACK, RED])
def test_holes_noise_and_a_finger_over_half_of_it_do_not_shift_a_moving_object(colour):
    rng, tracker, depth_m = np.random.default_rng(0), following(), 0.6
    for seed in range(40):
        depth_m += rng.uniform(-0.02, 0.02)
        covered, holes = rng.uniform(0, 0.5), rng.uniform(0, 0.4)
        track = tracker.update(frame(depth_m, covered, colour, holes=holes, seed=seed))
        assert track.visible and track.depth_m == pytest.approx(depth_m, abs=0.004)


@pytest.mark.parametrize(
    "how", [{"covered": 1}, {"covered": 1, "colour": RED, "gap_m": 0.05}, {"holes": 1}]
)
def test_a_covered_object_keeps_its_depth_and_soon_counts_as_hidden(how):
    tracker = following()
    tracks = [tracker.update(frame(**how)) for _ in range(30)]
    assert [track.depth_m for track in tracks] == pytest.approx([0.6] * 30, abs=0.003)
    assert tracks[0].visible and not any(track.visible for track in tracks[4:])
    assert tracker.update(frame()).visible


def test_an_object_may_come_out_of_hiding_much_nearer():
    tracker = following()
    for _ in range(6):
        tracker.update(frame(covered=1))
    assert tracker.update(frame(0.48)).depth_m == pytest.approx(0.48, abs=0.004)


def test_an_object_that_starts_covered_has_no_depth():
    assert following().locate(frame(covered=1)).depth_m == 0


def test_depth_of_another_size_is_refused():
    with pytest.raises(UserError, match="depth is 80x60 and colour 100x100"):
        following().update(frame()._replace(depth_mm=np.ones((60, 80), np.uint16)))


@pytest.mark.parametrize("order", "<>")
def test_millimetres_and_metres_decode_alike_with_padding_and_holes(order):
    padded_mm = np.array([[0, 0, 0, 7], [0, 1234, 600, 7]], f"{order}u2")
    padded_m = np.array([[np.nan, np.inf, -1, 7], [100, 1.234, 0.6, 7]], f"{order}f4")
    for rows, encoding in ((padded_mm, "16UC1"), (padded_m, "32FC1")):
        depth_mm = decode_depth(rows.tobytes(), 2, 3, rows.strides[0], encoding, order == ">")
        assert depth_mm.tolist() == [[0, 0, 0], [0, 1234, 600]]
    with pytest.raises(UserError, match="16UC1"):
        decode_depth(bytes(6), 1, 2, 6, "rgb8", False)


def test_streams_that_lag_and_drop_are_paired_by_stamp():
    rng = np.random.default_rng(0)
    for lag in (-100, -1, 1, 100):
        kept = [[n for n in range(50) if rng.random() < 0.8] for _ in range(2)]
        arrivals = sorted((33 * n + lag * s, s, n) for s in (0, 1) for n in kept[s])
        pairs = Pairs(17)
        found = [pairs.add(s, 33 * n + 3 * s, (s, n)) for _, s, n in arrivals]
        assert [*filter(None, found)] == [((0, n), (1, n)) for n in kept[0] if n in kept[1]]
