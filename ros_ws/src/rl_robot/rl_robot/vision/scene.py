"""A frame beside the empty scene, which tells the table from whatever covers the object."""

from dataclasses import dataclass

import cv2
import numpy as np

from rl_robot.data.types import Array

_SUM = np.ones(3, np.float32)
_NOISE = 9.0
"""The colour distance, in grey levels, within which a pixel counts as unchanged."""


@dataclass(frozen=True)
class Scene:
    """`gain` brings `image` to the exposure of the reference, which `background` has already."""

    image: Array
    background: Array
    gain: float

    def sample(self, where: Array) -> tuple[Array, Array, Array]:
        """At positions (H, W, 2): the colours, the background's, and the chance that they agree."""
        now, empty = (
            cv2.remap(source, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
            for source in (self.image, self.background)
        )
        now = cv2.convertScaleAbs(now, alpha=self.gain)
        change = np.square(cv2.absdiff(now, empty), dtype=np.float32) @ _SUM
        return now, empty, 1 / (1 + np.square(change / (3 * _NOISE**2)))


def brightness(image: Array) -> Array:
    """A sparse grid of brightnesses, for `exposure_gain`."""
    grid = cv2.resize(image, (17, 13), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.ravel(grid @ _SUM + 1)


def exposure_gain(image: Array, wanted: Array) -> float:
    """The factor that gives most of the image the `wanted` brightness."""
    ratios = wanted / brightness(image)
    ratios.sort()
    return min(max(float(ratios[len(ratios) // 2]), 1 / 3), 3.0)


def erase(image: Array, outline: Array) -> Array:
    """A copy with the convex hull of the points (N, 2) painted in the colour around it."""
    hull = cv2.convexHull(outline.round().astype(np.int32))
    hole, rim = np.zeros((2, *image.shape[:2]), np.uint8)
    cv2.polylines(rim, [hull], True, 1, 9)
    cv2.polylines(hole, [hull], True, 1, 4)
    cv2.fillConvexPoly(hole, hull, 1)
    erased = image.copy()
    erased[hole > 0] = np.median(image[rim > hole], axis=0) if (rim > hole).any() else 0
    return erased
