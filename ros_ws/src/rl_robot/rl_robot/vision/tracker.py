"""Follows one object from a box around it, and says when it cannot see it."""

import math

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Box, Image, Track
from rl_robot.vision.appearance import Appearance
from rl_robot.vision.edges import Edges, Fit
from rl_robot.vision.scene import Scene, brightness, erase, exposure_gain
from rl_robot.vision.silhouette import Silhouette

MIN_BOX_PX = 8
_LARGEST_PX = 48
"""Frames are halved until the object is no larger, so its size does not set the cost."""
_CELLS, _SWEEP_CELLS = 12, 5
"""Samples across the object: in any search, and in the sweeps that go on while it stays lost."""
_KEEP, _FIND = 0.22, 0.45
"""The confidence needed to go on following the object, and to take it up anew."""
_DOUBTS_PER_SEARCH = 4
"""A weak match may be a false one, so after this many the image is searched for a better."""
_TURNS_RAD = (0.0, -0.3, 0.3, -0.6, 0.6)
"""The turns since the last known pose that a search tries; the edge fit bridges the gaps."""


class Tracker:
    """A coarse search for the silhouette, then a fit of points on its edges, in every frame.

    Both compare with the reference alone. The pose is an affine map, which covers a flat object
    turning before an oblique camera; the track is where it takes the box's centre, and its turn.
    """

    _background: Array
    _pose: Array
    _velocity: Array
    _doubts: int

    def __init__(self, reference: Image, box: Box) -> None:
        _check(box, reference)
        self.reference, self.box, self._shape = reference, box, reference.shape
        size_px = math.sqrt(box.width * box.height)
        self._shrink = 1
        while size_px > _LARGEST_PX * self._shrink and min(box[2:]) >= 24 * self._shrink:
            self._shrink *= 2
        self._size_px = size_px / self._shrink
        image = self._shrunk(reference)
        centre = (np.array(box[:2]) + np.array(box[2:]) / 2) / self._shrink - 0.5
        appearance = Appearance(image, Box(*(round(side / self._shrink) for side in box)))
        self._brightness = brightness(image)
        self._first_background = erase(image, np.argwhere(appearance.parts >= 0)[:, ::-1])
        self._first_pose = np.c_[np.eye(2), centre]
        self._forget()
        scene = Scene(image, self._background, 1.0)
        self._silhouette = Silhouette(appearance, centre, self._size_px, _CELLS)
        self._sweep = Silhouette(appearance, centre, self._size_px, _SWEEP_CELLS)
        self._edges = Edges(appearance, scene, centre, self._size_px)
        self._full_score = max(self._silhouette.near(scene, self._pose)[1], 0.05)
        self._accept(self._edges.fit(scene, self._pose))
        self._pose = self._first_pose

    @property
    def points(self) -> Array:
        """(N, 2): the points matched in the last image, in pixels. Empty while it is lost."""
        return (self._points + 0.5) * self._shrink

    def locate(self, image: Image) -> Track:
        """Forgets every earlier image, and seeks the object in the whole of this one."""
        self._forget()
        scene = self._scene(image)
        fit = self._search(scene, self._silhouette.anywhere(scene, self._pose, 3), _TURNS_RAD[:3])
        if fit:
            outline = self._edges.points @ fit.pose[:, :2].T + fit.pose[:, 2]
            self._background = erase(cv2.convertScaleAbs(scene.image, alpha=scene.gain), outline)
        return self._accept(fit)

    def update(self, image: Image) -> Track:
        """Follows the object into the next frame, or looks for it if it is lost."""
        scene = self._scene(image)
        expected = self._pose.copy()
        expected[:, 2] += 0.5 * self._velocity
        confidence, near = self._try(scene, expected)
        surprise = min(math.dist(near.pose[:, 2], expected[:, 2]) / self._size_px, 1)
        fit = near if confidence > _KEEP + surprise * (_FIND - _KEEP) else None
        self._doubts = 0 if fit and confidence > _FIND else self._doubts + 1
        if not fit or self._doubts % _DOUBTS_PER_SEARCH == _DOUBTS_PER_SEARCH - 1:
            turn = _TURNS_RAD[self._doubts % len(_TURNS_RAD)]
            if fit or len(self._points):
                places = self._silhouette.anywhere(scene, self._pose, 1)
            else:
                places = self._sweep.anywhere(scene, self._pose, 1, self._doubts)
            fit = self._search(scene, places, (turn,), max(_FIND, confidence + _KEEP)) or fit
        if fit and not len(self._points):  # the first turn that passes need not be the best
            places = [(np.c_[self._pose[:, :2], fit.pose[:, 2]], math.inf)]
            fit = self._search(scene, places, _TURNS_RAD) or fit
        followed = fit is near and len(self._points) > 0
        self._velocity = near.pose[:, 2] - self._pose[:, 2] if followed else np.zeros(2)
        return self._accept(fit)

    def _forget(self) -> None:
        self._background, self._pose = self._first_background, self._first_pose
        self._velocity, self._angle_rad, self._doubts = np.zeros(2), 0.0, 0

    def _try(self, scene: Scene, pose: Array) -> tuple[float, Fit]:
        """The fit near a pose, with a confidence that is 1 on the reference."""
        pose, score = self._silhouette.near(scene, pose)
        if score < _KEEP**2 * self._full_score and not len(self._points):
            return 0.0, Fit(pose, self._points, 0.0)  # no fit could make up for it
        fit = self._edges.fit(scene, pose)
        if abs(fit.pose - pose)[:, :2].max() * self._size_px > 1:
            fit = self._edges.fit(scene, fit.pose)
        return math.sqrt(max(score, 0) / self._full_score * fit.support), fit

    def _search(
        self,
        scene: Scene,
        places: list[tuple[Array, float]],
        turns_rad: tuple[float, ...],
        least: float = _FIND,
    ) -> Fit | None:
        """The best fit near any of the scored places, if its confidence is above `least`."""
        best = None
        for pose, score in places:
            if score < 0.6 * least * self._full_score:
                break
            for turn in turns_rad:
                confidence, fit = self._try(scene, _turned(pose, turn))
                if confidence > least:
                    best, least = fit, confidence
        return best and self._edges.fit(scene, best.pose)

    def _accept(self, fit: Fit | None) -> Track:
        self._points = fit.points if fit else np.empty((0, 2))
        if fit:
            self._pose = fit.pose
            (a, b), (c, d) = fit.pose[:, :2]
            self._angle_rad += math.remainder(math.atan2(c - b, a + d) - self._angle_rad, math.tau)
        x, y = (self._pose[:, 2] + 0.5) * self._shrink
        return Track(float(x), float(y), self._angle_rad, fit is not None)

    def _scene(self, image: Image) -> Scene:
        if image.shape != self._shape:
            now, then = (f"{shape[1]}x{shape[0]}" for shape in (image.shape, self._shape))
            raise UserError(f"the image is {now}, but the object was chosen in one of {then}")
        small = self._shrunk(image)
        return Scene(small, self._background, exposure_gain(small, self._brightness))

    def _shrunk(self, image: Array) -> Array:
        for _ in range(self._shrink.bit_length() - 1):
            height, width = (side // 2 for side in image.shape[:2])
            even = image[: 2 * height, : 2 * width]
            image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(image)


def _turned(pose: Array, angle_rad: float) -> Array:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return pose @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _check(box: Box, image: Image) -> None:
    height, width = image.shape[:2]
    name = f"the box {','.join(map(str, box))}"
    if min(box.width, box.height) < MIN_BOX_PX:
        raise UserError(f"{name} is too small: each side needs {MIN_BOX_PX} pixels or more")
    if min(box.x, box.y) < 0 or box.x + box.width > width or box.y + box.height > height:
        raise UserError(f"{name} reaches outside the {width}x{height} image")
