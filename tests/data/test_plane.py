from dataclasses import replace

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.plane import TablePlane
from rl_robot.sim.scene import nominal_calibration
from rl_robot.sim.world import World
from tests.sim.worlds import nominal

IMAGE = np.zeros((240, 320, 3), np.uint8)


@pytest.mark.parametrize("size", [[320, 240], [640, 360]], ids=str)
@pytest.mark.parametrize("height_m", [0.0, 0.08])
def test_a_rendered_tile_is_found_where_it_lies(size: list[int], height_m: float) -> None:
    world = World(nominal(f"sim.image_size={size}", "sim.pixel_noise=0", "sim.object_rgb=[0,1,0]"))
    named = world.physics.named
    named.model.geom_size["object"] = 0.015, 0.015, 1e-4
    for place in ([0.45, -0.06], [0.56, 0.12], [0.55, -0.12]):
        named.data.qpos["object"][:3] = *place, height_m + 2e-4
        world.physics.forward()
        image = world.frame().image
        pixels = np.argwhere((image[..., 1] > 60) & (image[..., 0] < 10))[:, ::-1]
        plane = TablePlane(nominal_calibration(size), height_m, image)
        np.testing.assert_allclose(plane.project(pixels.mean(axis=0)), place, atol=1e-3)


def test_without_a_calibration_the_image_is_half_a_metre_high() -> None:
    plane = TablePlane(CalibrationConfig(), 0, IMAGE)
    assert not plane.calibrated
    np.testing.assert_allclose(
        plane.project(np.array([[[0, 0], [120, 240]]])), [[[0, 0], [0.25, 0.5]]]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"intrinsics": None}, "needs all of"),
        ({"pose": [1, 0, 1, 0, 0, 0, 0]}, "needs all of"),
        ({"image_size": [640, 480]}, "calibrated at 640x480.* is 320x240"),
        ({"pose": [0.5, 0, 0, 1, 0, 0, 0]}, "does not look at the table"),
        ({"pose": [0.5, 0, 0.5, 0, 0, 0, 1]}, "does not look at the table"),
    ],
)
def test_a_calibration_that_cannot_be_right_is_refused(change: dict, cause: str) -> None:
    with pytest.raises(UserError, match=cause):
        TablePlane(replace(nominal_calibration([320, 240]), **change), 0, IMAGE)
