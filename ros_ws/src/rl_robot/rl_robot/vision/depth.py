"""Adds the object's depth to its track."""

from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.types import Array, Box, Frame, Image, Track

NO_DEPTH = "the camera gives no depth on the object, which may be covered, too near or too shiny"
_SQUARE = np.mgrid[-1:1:11j, -1:1:11j].reshape(2, -1).T
_DISC = 0.3 * _SQUARE[np.hypot(*_SQUARE.T) <= 1]
"""Where depth is read, in sizes of the box: well inside the outline, where sensors smear it."""
_LEAST_SHARE = 0.15
_ALIKE = 0.25
"""The distance between two `_tints` within which they may be of one surface."""
_FAR_QUANTILE = 0.85
_SPREAD_M = 0.012
"""How far in front of the farthest readings the object's own may lie, once its relief is out."""
_RELIEF_M = 0.04
_SLACK_M = 0.015
_STALE_FRAMES = 3


class ObjectTracker(Protocol):
    reference: Image
    box: Box

    def locate(self, image: Image) -> Track: ...
    def update(self, image: Image) -> Track: ...


class DepthTracker:
    """A tracker of frames. Those that have no depth pass through.

    Whatever covers the object is nearer than it. So a reading counts only if its pixel has one of
    the object's colours, it is among the farthest, and the object could have come that near.
    The first frame gives the surface's relief, so that losing a part of it causes no shift.
    """

    def __init__(self, tracker: ObjectTracker, config: Config) -> None:
        self._tracker, box = tracker, tracker.box
        self._step_m = config.safety.tool_speed_m_s / config.robot.rate_hz
        self._offsets = _DISC * min(box.width, box.height)
        centre = np.array(box[:2]) + np.array(box[2:]) / 2
        self._palette = _tints(_sample(tracker.reference, centre + self._offsets))
        self._forget()

    def locate(self, frame: Frame) -> Track:
        self._forget()
        return self._with_depth(self._tracker.locate(frame.image), frame)

    def update(self, frame: Frame) -> Track:
        return self._with_depth(self._tracker.update(frame.image), frame)

    def _forget(self) -> None:
        self._relief_m = np.zeros(len(_DISC))
        self._first_m = self._depth_m = self._reach_m = 0.0
        self._held = 0

    def _with_depth(self, track: Track, frame: Frame) -> Track:
        """An object whose depth has gone stale counts as not visible."""
        if frame.depth_mm is None:
            return track
        if frame.depth_mm.shape != frame.image.shape[:2]:
            sizes = ["x".join(map(str, a.shape[1::-1])) for a in (frame.depth_mm, frame.image)]
            raise UserError(f"depth is {sizes[0]} and colour {sizes[1]}; it must be aligned depth")
        depth_m = self._measure(track, frame.image, frame.depth_mm) if track.visible else 0.0
        self._held += 1
        if not depth_m:
            self._reach_m += self._step_m
        elif depth_m >= self._depth_m - self._reach_m - self._step_m - _SLACK_M:
            self._depth_m, self._reach_m, self._held = depth_m, 0.0, 0
        stale = self._depth_m > 0 and self._held > _STALE_FRAMES
        return track._replace(visible=track.visible and not stale, depth_m=self._depth_m)

    def _measure(self, track: Track, image: Image, depth_mm: Array) -> float:
        """0 if too little of the object has a reading."""
        scale = self._first_m / self._depth_m if self._depth_m else 1.0
        pixels = np.array(track[:2]) + scale * self._offsets
        readings_m = _sample(depth_mm, pixels) / 1000
        alike = cdist(_tints(_sample(image, pixels)), self._palette).min(axis=1) < _ALIKE
        own, level_m = alike & (readings_m > 0), readings_m - self._relief_m
        if own.any():
            far_m = np.quantile(level_m[own], _FAR_QUANTILE)
            own &= abs(level_m - far_m) < (_SPREAD_M if self._first_m else _RELIEF_M)
        if own.mean() < _LEAST_SHARE:
            return 0.0
        depth_m = float(np.median(level_m[own]))
        if not self._first_m:
            self._first_m, self._relief_m = depth_m, np.where(own, readings_m - depth_m, 0)
        return depth_m


def _sample(image: Array, pixels: Array) -> Array:
    x, y = np.clip(pixels.astype(int), 0, np.array(image.shape[1::-1]) - 1).T
    return np.asarray(image[y, x])


def _tints(colours: Array) -> Array:
    """Log colours in which brightness counts for little, since shadows and exposure change it."""
    logs = np.log(colours + 16.0)
    return np.asarray(logs - 0.8 * logs.mean(axis=1, keepdims=True))
