"""The simulated camera: rendering, noise, holes in depth, and delay."""

from collections import deque
from itertools import product

import cv2
import mujoco
import numpy as np
from dm_control import mjcf
from dm_control.mujoco import Camera as Renderer

from rl_robot.config.errors import UserError
from rl_robot.config.schema import SimConfig
from rl_robot.data.types import Array, Box, Image

DEPTH_NOISE_PER_M = 0.006
"""A stereo camera's error grows with the range squared: this is its deviation at 1 m."""
DEPTH_RANGE_M = (0.2, 3.0)
STEP_M = 0.02
"""The far side of a larger step is in a shadow, where one of the two lenses cannot see it."""
SHADOW_SHARE = 0.01
"""Of the image's width."""
HOLE_SHARE = 0.04
BLOCKS_ACROSS = 80
"""Stereo matching works on blocks, so neighbouring pixels share their errors and holes."""


def plain_renderer(physics: mjcf.Physics, width: int, height: int, camera: str | int) -> Renderer:
    """Without the effects that cost a software renderer most of its time."""
    renderer = Renderer(physics, height, width, camera, max_geom=physics.model.ngeom + 100)
    for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
        renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
    return renderer


class Camera:
    def __init__(self, physics: mjcf.Physics, sim: SimConfig, delay_frames: int) -> None:
        self._physics, self._has_depth = physics, sim.depth
        width, height = sim.image_size
        self._renderer = plain_renderer(physics, width, height, "camera")
        # Drawing fresh noise costs more than rendering, so each frame takes a random window.
        self._values = width * height * 3
        noise = np.random.default_rng(0).standard_normal(2 * self._values, np.float32)
        noise = np.round(noise * sim.pixel_noise)
        # OpenCV adds and subtracts bytes three times as fast as it adds signed ones to them.
        self._noise = np.clip([noise, -noise], 0, 127).astype(np.uint8)
        self._delayed: deque[tuple[Image, Array | None]] = deque(maxlen=delay_frames + 1)
        self.reset(np.random.default_rng(0))

    def reset(self, rng: np.random.Generator) -> None:
        self._rng, self._depth_rng = rng, rng.spawn(1)[0]
        self._delayed.clear()

    def capture(self) -> tuple[Image, Array | None]:
        """The image, and with `sim.depth` its depth in millimetres."""
        image = cv2.flip(self._renderer.render()[::-1], 0)
        start = self._rng.integers(self._values)
        up, down = self._noise[:, start : start + self._values].reshape(2, *image.shape)
        noisy = np.asarray(cv2.subtract(cv2.add(image, up, image), down, image), np.uint8)
        self._delayed.append((noisy, self._depth_mm() if self._has_depth else None))
        return self._delayed[0]

    def _depth_mm(self) -> Array:
        true_m, rng = np.ascontiguousarray(self._renderer.render(depth=True)), self._depth_rng
        height, width = true_m.shape
        blocks = (BLOCKS_ACROSS * height // width, BLOCKS_ACROSS)
        error, chance = (
            cv2.resize(draw(blocks, np.float32), (width, height), interpolation=cv2.INTER_NEAREST)
            for draw in (rng.standard_normal, rng.random)
        )
        shadow = np.ones((1, round(SHADOW_SHARE * width) + 1), np.uint8)
        valid = (true_m - cv2.erode(true_m, shadow, anchor=(0, 0)) < STEP_M) & (chance > HOLE_SHARE)
        valid &= (true_m > DEPTH_RANGE_M[0]) & (true_m < DEPTH_RANGE_M[1])
        read_m = (true_m + DEPTH_NOISE_PER_M * true_m**2 * error) * valid
        return np.asarray(np.round(1000 * read_m), np.uint16)

    def object_box(self) -> Box:
        """The box that a user would draw around the object, in the demonstration's first frame."""
        model, data = self._physics.model.ptr, self._physics.data.ptr
        own = model.geom_bodyid == model.body("object").id
        centres, halves = np.hsplit(model.geom_aabb[own], 2)
        local = centres[:, None] + halves[:, None] * list(product((-1, 1), repeat=3))
        corners = data.geom_xpos[own, None] + local @ data.geom_xmat[own].reshape(-1, 3, 3).mT
        projected = np.insert(corners.reshape(-1, 3), 3, 1, axis=1) @ self._renderer.matrix.T
        pixels = np.round(projected[:, :2] / projected[:, 2:]).astype(np.int32)
        if ((pixels < 0) | (pixels >= [self._renderer.width, self._renderer.height])).any():
            raise UserError("the task's object starts out of the camera's view; move its start_m")
        return Box(*cv2.boundingRect(pixels))
