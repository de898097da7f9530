"""The fine fit: points on the object's edges, each sought along its normal."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rl_robot.data.types import Array
from rl_robot.vision.appearance import Appearance
from rl_robot.vision.scene import Scene

_POINTS_OF_A_KIND = 48
_STEPS = np.arange(-6, 7, dtype=np.float32)
_FAINT = 12.0
"""The contrast, in grey levels, at which an edge gets half its weight."""
_SIGMAS_PX = (2.0, 1.1, 0.7)
_INERTIA = np.array([0.3, 0.3, 0.5, 10.0, 6.0, 6.0])
_RIGIDITY = np.array([0.0, 0.0, 0.0, 0.2, 0.3, 0.3])
"""Priors, in points' worth, on shift (2), turn, scale and shear (2): against change, and against
departure from the reference's shape."""
_PRIORS = np.diag(_INERTIA + _RIGIDITY)
_INNER_WORTH = 0.2
"""The weight of an inner edge. On a solid that turns these slide across it, unlike its outline."""
_SPILL_COST = 0.7
_SUM = np.ones(3, np.float32)


class Fit(NamedTuple):
    pose: Array
    points: Array
    support: float


class _Candidates(NamedTuple):
    """The edges that cross each point's normal. Arrays are (N, 9), apart from `spill` (N,)."""

    offsets_px: Array
    weights: Array
    covered: Array
    """The chance that this is an outline with something other than background beyond it."""
    spill: Array
    """The chance that the object's colours go on past the outline, as they do on a large decoy."""


class Edges:
    """Points on the outline and on inner edges. They stay those of the reference: nothing drifts.

    A match needs the object's colour on its inner side, so a covered point finds none. On the
    outline it counts for more with background beyond it, as an occluder's edge has none.
    """

    def __init__(self, appearance: Appearance, scene: Scene, centre: Array, size_px: float) -> None:
        self._appearance, self._radius_px = appearance, size_px / 2
        mask = (appearance.parts >= 0).astype(np.uint8)
        outline, inner = _outline(mask), _inner_edges(scene.image, mask)
        points, normals = (np.concatenate(pair) for pair in zip(outline, inner, strict=True))
        self._on_outline = (np.arange(len(points)) < len(outline[0]))[:, None]
        self._worth = np.where(self._on_outline, 1, _INNER_WORTH).astype(np.float32)
        self._place(points - centre, normals)
        pose = np.c_[np.eye(2), centre]
        like = appearance.likeness(scene.sample(cv2.transform(self._lines, pose))[0])
        self._sides = like[:, 4].argmax(-1), like[:, 8].argmax(-1)
        # Snapping each point to the edge that it finds makes the reference fit exactly.
        offsets, weights, _, _ = self._measure(scene, pose)
        best = np.arange(len(points)), (weights * np.exp(-(offsets**2) / 4)).argmax(1)
        found = (weights[best] > 0.05) & (abs(offsets[best]) < 2.5)
        self._place(self.points + normals * (offsets[best] * found)[:, None], normals)
        offsets, weights, _, self._first_spill = self._measure(scene, pose)
        chances = self._explain(offsets, weights, _SIGMAS_PX[-1])
        self._full_support = max((chances * self._worth).sum(), 1.0)

    def fit(self, scene: Scene, pose: Array) -> Fit:
        """Refines a pose that is within about 3 px. `support` is 1 with every point matched."""
        offsets, weights, covered, spill = self._measure(scene, pose)
        (a, b), (c, d) = pose[:, :2].T @ pose[:, :2]
        strain = np.array(
            [0, 0, 0, math.log(a * d - b * c), (a - d) * 2 / (a + d), 4 * b / (a + d)]
        )
        pull = -_RIGIDITY * strain * self._radius_px / 4
        step, moved = np.zeros(6), np.zeros((len(offsets), 1), np.float32)
        for sigma in _SIGMAS_PX:
            errors = offsets - moved
            chances = self._explain(errors, weights, sigma)
            # Cover can only move an outline inwards.
            shares = chances * self._worth * (1 - covered * (0.6 - 0.6 * errors).clip(0.5, 0.97))
            matched = shares.sum(1)
            normal = (self._jacobian.T * matched) @ self._jacobian + _PRIORS
            step = np.linalg.solve(normal, (shares * offsets).sum(1) @ self._jacobian + pull)
            moved = (self._jacobian @ step).astype(np.float32)[:, None]
        turn, scale, stretch, shear = step[2:] / self._radius_px
        cos, sin = math.cos(turn), math.sin(turn)
        change = [
            [cos + scale + stretch, shear - sin, step[0]],
            [shear + sin, cos + scale - stretch, step[1]],
            [0, 0, 1],
        ]
        pose = pose @ np.array(change)
        points = self.points[chances.sum(1) > 0.3] @ pose[:, :2].T + pose[:, 2]
        spilt = (spill - self._first_spill).clip(0) @ covered[:, -2]
        support = (chances * self._worth).sum() - _SPILL_COST * spilt
        return Fit(pose, points, max(float(support / self._full_support), 0))

    def _place(self, points: Array, normals: Array) -> None:
        self.points = points
        self._lines = (points[:, None] + normals[:, None] * _STEPS[:, None]).astype(np.float32)
        (x, y), (u, v) = points.T / self._radius_px, normals.T
        self._jacobian = np.c_[u, v, v * x - u * y, u * x + v * y, u * x - v * y, u * y + v * x]

    def _measure(self, scene: Scene, pose: Array) -> _Candidates:
        colours, _, background = scene.sample(cv2.transform(self._lines, pose))
        like, rows = self._appearance.likeness(colours), np.arange(len(colours))
        slope = np.sqrt(
            np.square(cv2.absdiff(colours[:, 2:], colours[:, :-2]), dtype=np.float32) @ _SUM
        )
        before, here, after = slope[:, :-2], slope[:, 1:-1], slope[:, 2:]
        peak = (here > before) & (here >= after)
        shift = (after - before) / np.maximum(4 * here - 2 * (before + after), 1e-3)
        inner = like[rows, :-4, self._sides[0]] * (1 - 0.7 * background[:, :-4])
        outer = np.where(
            self._on_outline, 0.6 + 0.4 * background[:, 4:], like[rows, 4:, self._sides[1]]
        )
        contrast = here * here
        weights = peak * inner * outer * contrast / (contrast + 3 * _FAINT**2)
        covered = self._on_outline * (1 - background[:, 4:])
        spill = like[:, -2].max(-1)
        return _Candidates(_STEPS[2:-2] + shift * peak, weights, covered, spill)

    @staticmethod
    def _explain(errors: Array, weights: Array, sigma_px: float) -> Array:
        """The chance that each candidate is its point's edge; the point may also have none."""
        odds = weights * np.exp(errors * errors * (-0.5 / sigma_px**2))
        return np.asarray(odds / (odds.sum(1, keepdims=True) + 0.3))


def _outline(mask: Array) -> tuple[Array, Array]:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    smooth = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5)
    return _with_normals(np.concatenate(contours)[:, 0], -smooth[..., None])


def _inner_edges(image: Array, mask: Array) -> tuple[Array, Array]:
    smooth = cv2.GaussianBlur(image, (0, 0), 0.8)
    edges = cv2.Canny(smooth, 30, 45, L2gradient=True) * cv2.erode(mask, np.ones((5, 5)))
    return _with_normals(np.argwhere(edges)[:, ::-1], smooth.astype(np.float32))


def _with_normals(pixels: Array, image: Array) -> tuple[Array, Array]:
    """An even choice of the pixels (N, 2), and the gradients' directions in their best channel."""
    count = min(len(pixels), _POINTS_OF_A_KIND)
    x, y = pixels[np.linspace(0, len(pixels), count, endpoint=False, dtype=int)].T
    down, right = (slope[y, x] for slope in np.gradient(image, axis=(0, 1)))
    best = np.arange(count), np.hypot(down, right).argmax(1)
    angles = np.arctan2(down[best], right[best])
    return np.c_[x, y].astype(float), np.c_[np.cos(angles), np.sin(angles)]
