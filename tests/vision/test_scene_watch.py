import cv2
import numpy as np

from rl_robot.data.types import Box, Track
from rl_robot.vision.scene_watch import MOVED, STRANGE, SceneWatch

RNG = np.random.default_rng(0)
TABLE = cv2.resize(RNG.uniform(90, 170, (12, 16, 3)), (320, 240), interpolation=cv2.INTER_NEAREST)


def scene(x=100, hand=False, gain=1.0, shift=0):
    image = np.roll(TABLE, shift, axis=1)
    image[100:124, x : x + 24] = (200, 40, 30)
    if hand:
        image[130:170, 200:320] = (225, 170, 140)
    noisy = np.clip(gain * image + RNG.normal(0, 3, image.shape), 0, 255).astype(np.uint8)
    return noisy, Track(x + 12, 112, 0, True)


def settled(watch, **how):
    watch.problem(*scene(**how))
    return watch.problem(*scene(**how))


def watching():
    return SceneWatch(scene()[0], Box(100, 100, 24, 24))


def test_a_moved_object_new_exposure_and_a_settling_camera_do_not_delay_the_start():
    assert settled(watching(), x=150, gain=0.75, shift=1) == ""


def test_a_still_hand_delays_the_start_until_it_leaves_or_is_accepted():
    watch = watching()
    assert settled(watch, hand=True) == STRANGE
    assert settled(watch) == ""
    assert settled(watch, hand=True) == STRANGE
    assert watch.problem(*scene(hand=True), accept=True) == ""
    assert settled(watch, hand=True) == ""


def test_a_moved_camera_holds_the_start_until_it_is_put_back():
    watch = watching()
    assert settled(watch, shift=4).startswith(f"{MOVED}, by 4 pixels")
    assert settled(watch) == ""


def test_accepting_something_else_does_not_accept_a_moved_camera():
    watch = watching()
    assert settled(watch, hand=True) == STRANGE
    for _ in range(3):
        assert watch.problem(*scene(shift=4), accept=True).startswith(MOVED)
    assert watch.problem(*scene(shift=4)).startswith(MOVED)
    assert watch.problem(*scene(shift=4), accept=True) == ""


def test_a_sliding_or_hidden_object_delays_the_start():
    watch = watching()
    assert "not still" in watch.problem(*scene(x=104))
    image, track = scene(x=104)
    assert "not in sight" in watch.problem(image, track._replace(visible=False))
