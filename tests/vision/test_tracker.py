import math

import cv2
import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.types import Box, Image, Track
from rl_robot.vision.overlay import annotate
from rl_robot.vision.tracker import Tracker

Colour = tuple[int, int, int]
RED, GREY, BLACK, WHITE = (200, 50, 40), (110, 110, 110), (25, 25, 28), (235, 235, 235)
WOOD, LAMINATE = (170, 140, 100), (150, 150, 152)
BOX = Box(85, 110, 30, 20)
FINE = 4


def block(x: float, y: float, deg: float = 0, colour: Colour = RED, size: tuple = BOX[2:]) -> tuple:
    return (x, y), size, deg, colour


def picture(*blocks: tuple, table: Colour = WOOD, gain: float = 1, seed: int = 0) -> Image:
    """Blocks on a table, drawn large and shrunk so that their edges fall between pixels."""
    image = np.empty((240 * FINE, 320 * FINE, 3), np.uint8)
    cv2.rectangle(image, (0, 0), image.shape[1::-1], table, cv2.FILLED)
    for centre, size, deg, colour in blocks:
        corners = cv2.boxPoints((centre, np.subtract(size, 1 / FINE), deg)) * FINE - 0.5
        cv2.fillConvexPoly(image, corners.round().astype(np.int32), colour)
    small = cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(seed).integers(-5, 6, small.shape)
    return (small * gain + noise).clip(0, 255).astype(np.uint8)


def assert_at(track: Track, x: float, y: float, deg: float = 0, within_px: float = 1) -> None:
    assert track.visible
    assert math.dist(track[:2], (x, y)) < within_px
    assert math.degrees(track.angle_rad) == pytest.approx(deg, abs=3)


@pytest.fixture
def tracker() -> Tracker:
    return Tracker(picture(block(100, 120)), BOX)


@pytest.mark.parametrize(
    ("colour", "table"), [(RED, WOOD), (GREY, LAMINATE), (BLACK, WOOD), (WHITE, LAMINATE)]
)
def test_follows_a_plain_object_of_any_colour(colour: Colour, table: Colour) -> None:
    tracker = Tracker(picture(block(100, 120, 0, colour), table=table), BOX)
    for step in range(1, 9):
        pose = 100 + 11.7 * step, 120 - 3.3 * step, 4 * step
        assert_at(tracker.update(picture(block(*pose, colour), table=table, seed=step)), *pose)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_angle_is_clockwise_and_unwrapped(tracker: Tracker, sign: int) -> None:
    for deg in range(0, 220 * sign, 10 * sign):
        assert_at(tracker.update(picture(block(100, 120, deg))), 100, 120, deg)


def test_a_large_object_is_followed_in_the_full_images_pixels() -> None:
    tracker = Tracker(picture(block(150, 120, size=(120, 90))), Box(90, 75, 120, 90))
    assert_at(tracker.update(picture(block(171, 113, 5, size=(120, 90)))), 171, 113, 5)
    assert np.abs(tracker.points.mean(0) - (171, 113)).max() < 5


def test_a_loose_box_does_not_tie_the_track_to_the_table() -> None:
    tracker = Tracker(picture(block(100, 120)), Box(79, 105, 42, 30))
    assert_at(tracker.update(picture(block(110, 125))), 110, 125)


def test_partial_cover_does_not_shift_the_centre(tracker: Tracker) -> None:
    for edge in range(84, 103, 2):
        finger = block(edge - 20, 120, 0, BLACK, (40, 60))
        assert_at(tracker.update(picture(block(100, 120), finger, seed=edge)), 100, 120)
    assert tracker.points[:, 0].min() > 100


@pytest.mark.parametrize("colour", [RED, GREY])
def test_an_occluder_that_passes_over_is_not_followed(colour: Colour) -> None:
    tracker = Tracker(picture(block(100, 120, 0, colour)), BOX)
    for x in range(40, 170, 8):
        gripper = block(x, 120, 0, BLACK, (60, 70)), block(x, 100, 0, WHITE, (30, 40))
        track = tracker.update(picture(block(100, 120, 0, colour), *gripper, seed=x))
        assert math.dist(track[:2], (100, 120)) < 2
        if abs(x - 100) < 15:
            assert not track.visible
            assert tracker.points.shape == (0, 2)
    assert_at(track, 100, 120)


def test_a_lost_object_is_found_again_far_away(tracker: Tracker) -> None:
    assert not tracker.update(picture()).visible
    tracks = [tracker.update(picture(block(250, 60, 15), seed=seed)) for seed in range(3)]
    assert_at(tracks[-1], 250, 60, 15)


@pytest.mark.parametrize("place", [(20, 12), (300, 60), (160, 121), (40, 180), (290, 228)])
def test_the_sweep_for_a_small_lost_object_misses_no_part_of_the_image(place: tuple) -> None:
    tracker = Tracker(picture(block(100, 120, size=(14, 12))), Box(93, 114, 14, 12))
    assert not tracker.update(picture()).visible
    image = picture(block(*place, size=(14, 12)))
    assert_at([tracker.update(image) for _ in range(4)][-1], *place)


def test_an_object_may_leave_the_image_and_return(tracker: Tracker) -> None:
    tracks = [tracker.update(picture(block(x, 120))) for x in range(100, -40, -10)]
    assert not tracks[-1].visible
    tracks = [tracker.update(picture(block(x, 120))) for x in range(-30, 41, 10)]
    assert_at(tracks[-1], 40, 120)


def test_a_twin_is_not_taken_for_the_hidden_object_even_in_shadow() -> None:
    tracker = Tracker(picture(block(100, 120), block(100, 146)), BOX)
    shaded_twin = block(100, 146, 0, (140, 35, 28))
    for _ in range(3):
        assert not tracker.update(picture(shaded_twin, block(100, 115, 0, BLACK, (50, 36)))).visible


def test_a_larger_thing_of_the_same_colour_is_not_taken_for_the_object(tracker: Tracker) -> None:
    arm = block(200, 60, 0, RED, (50, 150))
    assert not any(tracker.update(picture(arm, seed=seed)).visible for seed in range(5))
    assert not tracker.locate(picture(arm)).visible


def test_exposure_drift_leaves_a_grey_object_in_place() -> None:
    tracker = Tracker(picture(block(100, 120, 0, GREY), table=LAMINATE), BOX)
    for gain in (0.9, 0.7, 0.55, 1.2, 1.5):
        image = picture(block(100, 120, 0, GREY), table=LAMINATE, gain=gain)
        assert_at(tracker.update(image), 100, 120)


def test_a_round_trip_leaves_no_drift(tracker: Tracker) -> None:
    for step, phase in enumerate(np.linspace(0, 2 * math.tau, 40)):
        pose = 100 + 25 * math.sin(phase), 100 + 20 * math.cos(phase), 20 * math.sin(phase)
        track = tracker.update(cv2.blur(picture(block(*pose), seed=step), (1 + step % 2 * 4, 1)))
    assert_at(track, 100, 120, within_px=0.4)


@pytest.mark.parametrize("pose", [(130, 100, 20), (40, 200, -22), (290, 30, 0)])
def test_locate_finds_the_moved_and_turned_object(tracker: Tracker, pose: tuple) -> None:
    assert_at(tracker.locate(picture(block(*pose), block(200, 150, 0, RED, (8, 50)))), *pose)


def test_locate_says_when_the_object_is_absent_and_updates_keep_looking(tracker: Tracker) -> None:
    assert not tracker.locate(picture()).visible
    assert_at(tracker.update(picture(block(220, 80))), 220, 80)


def test_what_follows_locate_depends_on_nothing_before_it(tracker: Tracker) -> None:
    used = Tracker(picture(block(100, 120)), BOX)
    used.locate(picture(block(200, 50, 10), block(120, 100, 0, BLACK)))
    for image in (picture(block(208, 55, 18)), picture(), picture()):
        used.update(image)
    for start in (picture(block(120, 100, -10)), picture()):
        assert used.locate(start) == tracker.locate(start)
        for image in (picture(block(126, 103, -14)), picture(), picture(block(30, 40))):
            assert used.update(image) == tracker.update(image)


@pytest.mark.parametrize("box", [Box(0, 0, 320, 240), Box(0, 0, 8, 8), Box(0, 232, 320, 8)])
@pytest.mark.parametrize("image", [np.zeros((240, 320, 3), np.uint8), picture()])
def test_a_box_around_nothing_still_gives_finite_tracks(box: Box, image: Image) -> None:
    tracker = Tracker(image, box)
    assert np.isfinite([tracker.update(image), tracker.locate(image), tracker.update(image)]).all()


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        (Box(300, 10, 30, 30), "outside the 320x240 image"),
        (Box(-1, 10, 30, 30), "outside"),
        (Box(10, 10, 3, 30), "too small"),
        (Box(10, 10, 30, -30), "too small"),
    ],
)
def test_a_bad_box_is_refused(box: Box, cause: str) -> None:
    with pytest.raises(UserError, match=cause):
        Tracker(picture(), box)


def test_an_image_of_another_size_is_refused(tracker: Tracker) -> None:
    for method in (tracker.update, tracker.locate):
        with pytest.raises(UserError, match=r"320x100.*320x240"):
            method(picture()[:100])


def test_the_overlay_is_a_copy_that_tells_lost_from_seen(tracker: Tracker) -> None:
    image = picture(block(100, 120))
    track = tracker.update(image)
    seen = annotate(image, track, tracker.points)
    assert np.array_equal(image, picture(block(100, 120)))
    assert not np.array_equal(seen, image)
    assert not np.array_equal(seen, annotate(image, track._replace(visible=False), tracker.points))
