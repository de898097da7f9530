from pathlib import Path

import cv2
import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.types import Box
from rl_robot.sim.world import World
from rl_robot.vision.selection import select_box
from rl_robot.vision.video import read_frames

CARD = Path(__file__).parents[2] / "../shared/data/card-video/human_video_without_mask.mp4"
WOOD, LAMINATE = (170, 140, 100), (150, 150, 152)


def table(colour=WOOD):
    """Unevenly lit, with a pool of light in the middle."""
    y, x = np.indices((480, 640))
    light = 0.8 + x / 3000 + 0.2 * np.exp(-((x - 320) ** 2 + (y - 240) ** 2) / 70**2)
    return light[..., None] * colour


def photograph(scene):
    noise = np.random.default_rng(0).normal(0, 3, scene.shape)
    return (cv2.GaussianBlur(scene, (0, 0), 0.7) + noise).clip(0, 255).astype(np.uint8)


def surface(kind, colour, width, height):
    y, x = np.indices((height, width))
    if kind == "shaded":
        return (1 - 0.5 * x / width - 0.2 * (y > height / 3))[..., None] * colour
    if kind == "textured":
        return np.random.default_rng(1).integers(0, 256, (30, 30, 3))[y // 6, x // 6]
    if kind == "marked":
        spot = np.hypot(x - width / 2, y - height / 2) < height / 5
        return np.where(spot[..., None], 255 - np.array(colour), colour)
    return np.array(colour)


def overlap(a, b):
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    shared = max(width, 0) * max(height, 0)
    return shared / (a.width * a.height + b.width * b.height - shared)


@pytest.mark.parametrize("width", [20, 60, 150])
@pytest.mark.parametrize(
    ("kind", "colour", "ground"),
    [
        ("plain", (105, 105, 105), LAMINATE),
        ("plain", (235, 235, 235), LAMINATE),
        ("plain", (25, 25, 28), WOOD),
        ("shaded", (200, 50, 40), WOOD),
        ("marked", (40, 70, 190), WOOD),
        ("textured", None, WOOD),
    ],
)
def test_a_click_anywhere_on_an_object_gives_its_box(kind, colour, ground, width):
    scene, box = table(ground), Box(280, 200, width, width * 3 // 4)
    scene[box.y : box.y + box.height, box.x : box.x + width] = surface(kind, colour, *box[2:])
    image = photograph(scene)
    for share in (0.15, 0.5):
        click = round(box.x + share * width), round(box.y + share * box.height)
        assert overlap(select_box(image, click), box) > 0.75


def test_a_neighbour_of_the_same_colour_is_left_out():
    scene = table()
    scene[200:240, 280:320] = scene[200:240, 335:375] = (200, 50, 40)
    assert overlap(select_box(photograph(scene), (300, 220)), Box(280, 200, 40, 40)) > 0.8


def test_the_simulated_cube_is_selected_from_any_face():
    world = World(compose([]))
    image, box = world.frame().image, world.camera.object_box()
    for u, v in [(0.5, 0.2), (0.3, 0.7), (0.8, 0.6)]:
        click = round(box.x + u * box.width), round(box.y + v * box.height)
        assert overlap(select_box(image, click), box) > 0.8
        assert select_box(image, click) == select_box(image.copy(), click)


@pytest.mark.skipif(not CARD.exists(), reason="the card clip is absent")
@pytest.mark.parametrize("click", [(225, 200), (241, 206), (258, 206)])
def test_a_real_card_is_told_from_the_box_that_it_lies_on(click):
    image = next(read_frames(CARD)).image
    assert overlap(select_box(image, click), Box(212, 192, 58, 28)) > 0.7  # model-labelled


def test_a_box_is_clipped_to_the_image():
    image = photograph(table())
    assert select_box(image, [10, 20, 30, 40]) == (10, 20, 30, 40)
    assert select_box(image, [-5, 460, 30, 40]) == (0, 460, 25, 20)


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ((320, 240), "nothing at 320,240 stands out"),
        ((639, 479), "nothing at"),
        ((640, 10), "outside the 640x480 image"),
        ((700, 10, 30, 30), "outside the 640x480 image"),
        ((10, 10, -30, 30), "too small"),
        ((1, 2, 3), "X,Y,W,H"),
    ],
)
def test_a_selection_of_nothing_names_the_cause(region, cause):
    with pytest.raises(UserError, match=cause):
        select_box(photograph(table()), region)
