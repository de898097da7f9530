"""The coarse search: where the object's silhouette best explains a region."""

import cv2
import numpy as np

from rl_robot.data.types import Array
from rl_robot.vision.appearance import PARTS, Appearance
from rl_robot.vision.scene import Scene

_BAND_CELLS = 8000
_BACKGROUND_COST = 0.6
_SPILL_COST = 0.3


class Silhouette:
    """Scores placements of the object from 1, when wholly in view, down to below 0.

    A pixel under the silhouette scores if it looks like its part, and costs if it shows the
    background. One that is neither is an occluder and is free, so cover does not push the best
    placement aside. Poses are affine maps (2, 3) to the image, from pixels about `centre`.
    """

    def __init__(self, appearance: Appearance, centre: Array, size_px: float, cells: int) -> None:
        """The object is `cells` samples across."""
        self._appearance, self._cells = appearance, cells
        self._cell_px = max(size_px / cells, 1.0)
        extent = abs(np.argwhere(appearance.parts >= 0)[:, ::-1] - centre).max(0)
        self._half = np.ceil(extent / self._cell_px).astype(int) + 2
        parts = (appearance.parts[..., None] == np.arange(PARTS)).astype(np.float32)
        parts = cv2.GaussianBlur(parts, (0, 0), self._cell_px / 3)
        where = self._grid(self._half) + centre.astype(np.float32)
        inside = cv2.remap(parts, where[..., 0], where[..., 1], cv2.INTER_LINEAR)
        solid = (inside.sum(-1) > 0.1).astype(np.float32)
        rim = cv2.dilate(solid, np.ones((3, 3))) - solid
        spill = rim[..., None] * inside.sum((0, 1)) / max(rim.sum(), 1)
        self._kernel = (inside - _SPILL_COST * spill) / inside.sum()
        self._reach = np.full(2, np.ceil(max(0.8 * size_px, 16) / self._cell_px), int)
        self._window = self._grid(self._half + self._reach)
        self._detour = 0.15 * np.hypot(*self._grid(self._reach).T).T / size_px

    def near(self, scene: Scene, pose: Array) -> tuple[Array, float]:
        """The best shift of `pose` within about the object's size, and its score."""
        scores = self._scores(scene, cv2.transform(self._window, pose))
        smooth = scores - self._detour
        row, column = np.unravel_index(smooth.argmax(), scores.shape)
        shifted = pose.copy()
        shifted[:, 2] += pose[:, :2] @ ((column, row) - self._reach) * self._cell_px
        return shifted, float(scores[row, column])

    def anywhere(
        self, scene: Scene, pose: Array, count: int, band: int | None = None
    ) -> list[tuple[Array, float]]:
        """The best `count` separate placements in the whole image, and their scores.

        Given `band`, an image of many cells is cut into bands, which successive numbers go round.
        Their count is a power of two, so that no band always meets the same of five turns.
        """
        height, width = scene.image.shape[:2]
        middle = np.c_[pose[:, :2], [width / 2, height / 2]]
        corner = abs(np.linalg.inv(pose[:, :2])) @ middle[:, 2]
        half = np.ceil(corner / self._cell_px)
        if band is not None:
            bands = 1 << int(4 * half.prod() / _BAND_CELLS).bit_length()
            half[1] = np.ceil(half[1] / bands)
            middle[:, 2] += pose[:, 1] * self._cell_px * half[1] * (band % bands * 2 + 1 - bands)
        where = cv2.transform(self._grid(half + self._half), middle)
        scores = self._scores(scene, where)
        centres = where[self._half[1] : -self._half[1], self._half[0] : -self._half[0]]
        scores *= cv2.inRange(centres, np.zeros(2), np.array([width, height], float)) > 0
        found = []
        for _ in range(count):
            _, score, _, (column, row) = cv2.minMaxLoc(scores)
            found.append((np.c_[pose[:, :2], centres[row, column]], score))
            cv2.circle(scores, (column, row), self._cells * 2 // 3, -1, cv2.FILLED)
        return found

    def _grid(self, half: Array) -> Array:
        x, y = (np.arange(-n, n + 1, dtype=np.float32) * np.float32(self._cell_px) for n in half)
        return cv2.merge(np.meshgrid(x, y))

    def _scores(self, scene: Scene, where: Array) -> Array:
        colours, empty, unchanged = scene.sample(where)
        like, background = self._appearance.likeness(colours), cv2.merge(PARTS * [unchanged])
        # What looked like the object before it came here is a look-alike, in any light.
        fresh = np.maximum(like - self._appearance.likeness(empty), 0)
        evidence = fresh - background * (0.9 * fresh + _BACKGROUND_COST * (1 - like))
        return cv2.matchTemplate(evidence, self._kernel, cv2.TM_CCORR)
