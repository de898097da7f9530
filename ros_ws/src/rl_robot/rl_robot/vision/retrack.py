"""A second track of a finished clip, from SAM 2's masks."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.optimize import least_squares

from rl_robot.data.types import VISIBLE, Array, Box, Image
from rl_robot.vision.segmenter import Segmenter

_LEAST_AREA, _MOST_OUTSIDE, _MOST_LOG_SCALE = 0.3, 0.1, 0.5
"""A mask is the object if it has this share of the shape's area, and keeps within it."""
_CLEAN = 0.03
"""A mask with more than this share outside the shape is not remembered."""
_LOOK_ALIKE = 0.6
"""A mask is of something that lay there at the start, if so much of its outline was an edge."""
_POINTS = 120
_SLACK = 0.015
"""How far a mask's edge strays from the object's, in sizes of the object."""
_INERTIA, _RIGIDITY = np.array([2.0, 2.0, 5.0, 40.0]), 15.0
"""Priors against a change in x and y (in sizes), turn and log scale, and against any scale."""


def retrack(
    segmenter: Segmenter, images: Iterable[Image], live: Array, box: Box, stride: int
) -> Array:
    """Rows of `object_track` for the frames of the `live` one, of the object chosen by `box`.

    Both agree at the first sighting. SAM 2 then sees every `stride`th frame and the last. The live
    track gives the depth, the motion between those frames, and any pose that the masks have lost.
    """
    track, shape, before = live.copy(), None, 0
    for row, (seen, image) in enumerate(zip(live, images, strict=True)):
        if shape is None and seen[VISIBLE]:
            segmenter.begin(image, _around(seen, box))
            # A mask from a box is a little unlike those from memory, so the shape is one of those.
            mask = segmenter.follow(image, seen[:2])
            shape, before = Shape(image, mask, seen[:3]) if mask.any() else None, row
        elif shape is not None and row in (before + stride, len(live) - 1):
            agreed = not shape.visible or math.dist(shape.pose[:2], live[before, :2]) < box.width
            hint = (seen if seen[VISIBLE] and agreed else shape.pose)[:3]
            if not shape.fit(segmenter.follow(image, hint[:2]), hint):
                segmenter.forget_last()
            if not shape.visible:
                shape.pose[:3] = hint
            track[row, :3] = shape.pose[:3]
            track[row, VISIBLE] = shape.visible or (seen[VISIBLE] and agreed)
            _fill(track[before : row + 1], live[before : row + 1])
            before = row
    return track


def _fill(track: Array, live: Array) -> None:
    """The rows between the first and the last, in place."""
    if track[[0, -1], VISIBLE].all():
        guide = live[:, :3] * live[:, VISIBLE].all()
        offsets = np.linspace(track[0, :3] - guide[0], track[-1, :3] - guide[-1], len(track))
        track[:, :3], track[:, VISIBLE] = guide + offsets, True
        return
    for row in range(1, len(track) - 1):
        if not live[row, VISIBLE]:
            track[row, :3] = track[row - 1, :3]


class Shape:
    """The first mask, moved, turned and scaled to hold each later one.

    A mask's centroid would slide away from whatever covers the object. Here the outline counts
    where it lies on the first mask's, and is free to cut across the inside.
    """

    def __init__(self, image: Image, mask: Array, pose: Array) -> None:
        self.pose, self.visible = np.r_[pose, 0.0], True
        """x, y, turn and log scale."""
        self._first, self._size_px = self.pose.copy(), math.sqrt(mask.sum())
        padded = np.pad(mask, 1)
        self._outside_px = np.where(
            padded, 0.5 - distance_transform_edt(padded), distance_transform_edt(~padded) - 0.5
        )
        self._centroid = _pixels(mask).mean(axis=0)
        steps = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((5, 5))).max(axis=-1)
        x, y = _outline(mask).T
        self._other_edges = (steps > 0.6 * np.median(steps[y, x])) & (
            self._outside_px[1:-1, 1:-1] > 4
        )

    def fit(self, mask: Array, hint: Array) -> bool:
        """Whether the mask shows much of the object and nothing else. `hint` is a pose to try."""
        pixels, self.visible = _pixels(mask), False
        if len(pixels) < _LEAST_AREA * (self._size_px * math.exp(self.pose[3])) ** 2:
            return False
        outline = _outline(mask)
        if self._other_edges[outline[:, 1], outline[:, 0]].mean() > _LOOK_ALIKE:
            return False
        unit, slack_px = np.r_[2 * [self._size_px], 1, 1], max(_SLACK * self._size_px, 0.7)
        expected = np.r_[hint, self.pose[3]]

        def errors(pose: Array) -> Array:
            beyond = (self._beyond_px(outline + 0.5, pose) + 0.5) / slack_px
            cost = np.where(beyond > 0, np.log1p(beyond**2), beyond**2 / (1 + beyond**2))
            change = (pose - expected) * _INERTIA / unit
            return np.r_[np.sign(beyond) * np.sqrt(cost), change, _RIGIDITY * pose[3]]

        starts = [expected]
        for turn in hint[2] + np.array([-0.2, 0.2]):
            arm = (self._centroid - self._first[:2]) @ _rotation(turn - self._first[2]).T
            starts.append(np.r_[pixels.mean(axis=0) - arm, turn, self.pose[3]])
        fits = [least_squares(errors, at, x_scale=unit, ftol=1e-3, max_nfev=30) for at in starts]
        pose = min(fits, key=lambda fit: fit.cost).x
        outside = np.mean(self._beyond_px(pixels, pose) > 3 * slack_px)
        if outside < _MOST_OUTSIDE and abs(pose[3]) < _MOST_LOG_SCALE:
            self.pose, self.visible = pose, True
        return bool(self.visible and outside < _CLEAN)

    def _beyond_px(self, points: Array, pose: Array) -> Array:
        """How far outside the shape at `pose` each point lies; negative inside it."""
        back = (points - pose[:2]) @ _rotation(pose[2] - self._first[2]) * math.exp(-pose[3])
        rows_columns = (back + self._first[:2] + 0.5).T[::-1]
        found = map_coordinates(self._outside_px, rows_columns, order=1, mode="nearest")
        return np.asarray(found * math.exp(pose[3]))


def _pixels(mask: Array) -> Array:
    return np.asarray(np.argwhere(mask)[:, ::-1] + 0.5)


def _outline(mask: Array) -> Array:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate(contours)[:, 0]
    return np.asarray(points[np.linspace(0, len(points) - 1, _POINTS).astype(int)])


def _rotation(angle_rad: float) -> Array:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[cos, -sin], [sin, cos]])


def _around(row: Array, box: Box) -> Box:
    size = abs(_rotation(row[2])) @ box[2:]
    return Box(*np.r_[row[:2] - size / 2, size].round().astype(int).tolist())
