"""How far a camera's view has moved between two images, judged by the background."""

import cv2
import numpy as np

from rl_robot.data.types import Array, Image
from rl_robot.vision.landmarks import Landmarks

MUST_BE_FIXED = "The tracked camera must be fixed; give this one under camera.extra to record it"
WIDTH_PX = 320
MOVED_PX = 1.5
"""At that width. It is a third of a degree, for a camera that sees 70 degrees."""
_CELL_PX = 20
_LEAST_CELLS = 8
_LEAST_SPREAD = 0.25
"""The share of the image that moved points must enclose. An arm or an object fills less."""
_RATIO = 0.75
_MOTIONS = 3
"""The arm and the object may each have more landmarks than the background has."""


class View:
    """An image's landmarks. They are found in local contrast, which lighting leaves alone."""

    def __init__(self, image: Image) -> None:
        self._scale = scale = WIDTH_PX / image.shape[1]
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        logs = np.log(small + np.float32(8))
        contrast = np.clip(128 + 200 * (logs - cv2.blur(logs, (31, 31))), 0, 255).astype(np.uint8)
        self._marks, self._area = Landmarks(cv2.SIFT.create(1000, 3, 0.03), contrast), small.size

    def moved_px(self, other: "View") -> float:
        """The background's typical shift, in the image's own pixels. 0 unless it clearly moved.

        The background is the most widely spread set of landmarks that move, or stay, together.
        """
        if min(len(self._marks), len(other._marks)) < _LEAST_CELLS:
            return 0.0
        then, now = self._marks.shared(other._marks, _RATIO)
        shift = np.linalg.norm(now - then, axis=1)
        moved = np.flatnonzero(shift > MOVED_PX)
        least = max(_LEAST_SPREAD * self._area, _spread(then[shift <= MOVED_PX]))
        for _ in range(_MOTIONS):
            if _spread(then[moved]) <= least:
                break
            inliers = cv2.findHomography(then[moved], now[moved], cv2.RANSAC, 2.0)[1]
            agreed = moved[np.flatnonzero(inliers)]
            if _spread(then[agreed]) > least:
                return float(np.median(shift[agreed])) / self._scale
            moved = np.setdiff1d(moved, agreed)
        return 0.0


def _spread(points: Array) -> float:
    """The area that they enclose, unless they are few enough to be there by chance."""
    if len(np.unique(points // _CELL_PX, axis=0)) < _LEAST_CELLS:
        return 0.0
    return cv2.contourArea(cv2.convexHull(points))
