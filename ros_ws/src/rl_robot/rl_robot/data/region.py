"""Where on the table an episode's object may start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_robot.data.plane import TablePlane
from rl_robot.data.types import Array


class Region(NamedTuple):
    """A disc on the table, about the point under a pixel."""

    x_px: float
    y_px: float
    radius_m: float

    @classmethod
    def around(cls, pixels: Array, plane: TablePlane, margin_m: float) -> "Region":
        x_px, y_px = ((pixels.min(axis=0) + pixels.max(axis=0)) / 2).tolist()
        return cls(
            x_px, y_px, float(cls(x_px, y_px, 0)._distance_m(pixels, plane).max()) + margin_m
        )

    def problem(self, pixel: Sequence[float], plane: TablePlane) -> str:
        outside_m = float(self._distance_m(np.array(pixel[:2]), plane)) - self.radius_m
        if outside_m <= 0:
            return ""
        return (
            f"the object is {np.ceil(100 * outside_m):.0f} cm outside the region where it may start"
        )

    def circle_px(self, plane: TablePlane) -> list[float]:
        """x, y and radius of a circle in the image that lies within the disc."""
        pixel_m = self._distance_m(np.array(self[:2]) + np.eye(2), plane).max()
        return [self.x_px, self.y_px, float(self.radius_m / pixel_m)]

    def _distance_m(self, pixels: Array, plane: TablePlane) -> Array:
        offsets = plane.project(pixels) - plane.project(np.array(self[:2]))
        return np.asarray(np.linalg.norm(offsets, axis=-1))
