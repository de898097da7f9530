"""How a video's pixels relate to those of the robot's camera."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.plane import TablePlane, camera_matrix
from rl_robot.data.types import Array, Image
from rl_robot.vision.landmarks import Landmarks

Size = tuple[int, int]
"""Width and height."""
MATCHED_PX = 420
"""Pictures are matched at this size, the root of their area."""
AGREE_PX = 2.0
LEAST_SAME, LEAST_ELSEWHERE = 8, 20
"""The features that must agree, to show that it is the same camera, or where another stands."""
SAME_PLACE_M = 0.02


@dataclass(frozen=True)
class Viewpoint:
    """Two maps of (N, 2) pixels. From `elsewhere`, they hold only for points on the table."""

    to_robot: Callable[[Array], Array]
    to_video: Callable[[Array], Array]
    size: Size
    """Of the robot's pictures."""
    elsewhere: bool = False
    features: Array | None = None
    """The robot's pixels from which a view from elsewhere was worked out."""

    def warp(self, image: Image, around: Image | None = None) -> Image:
        """As the robot's camera would show it. What the video leaves out is from `around`."""
        where, scale = self._sampling
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        warped = cv2.remap(small, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        shown = cv2.inRange(where, (-1, -1), small.shape[1::-1])  # type: ignore[call-overload]
        if not shown.all():
            rest = np.median(small[::8, ::8], axis=(0, 1)) if around is None else around[shown == 0]
            warped[shown == 0] = rest
        return np.asarray(warped)

    def covers(self, pixels: Array) -> bool:
        """Whether the features surround these pixels, so that they lie on the same surface."""
        if self.features is None:
            return True
        hull = cv2.convexHull(self.features.astype(np.float32))
        return all(cv2.pointPolygonTest(hull, pixel, False) >= 0 for pixel in pixels.tolist())

    @cached_property
    def _sampling(self) -> tuple[Array, float]:
        """Where to sample a frame that has first been shrunk, so that fine detail cannot alias."""
        middle = self.to_video(np.array(self.size) / 2 + np.array([[0, 0], [1, 0], [0, 1]]))
        scale = min(1.0, float(abs(np.linalg.det(middle[1:] - middle[0])) ** -0.5))
        grid = np.indices(self.size, float).T
        where = (self.to_video(grid.reshape(-1, 2)).reshape(grid.shape) + 0.5) * scale - 0.5
        return np.ascontiguousarray(where, np.float32), scale


def size_of(image: Image) -> Size:
    return image.shape[1], image.shape[0]


def whole_view(video: Size, size: Size) -> Viewpoint:
    """The robot's camera, at another resolution."""
    return _by_matrix(_scaling(video, size), size)


def calibrated(video: CalibrationConfig, robot: CalibrationConfig, plane_m: float) -> Viewpoint:
    def carry(source: CalibrationConfig, to: CalibrationConfig) -> Callable[[Array], Array]:
        plane = TablePlane(source, plane_m, blank(source))
        return lambda pixels: pixels_of(to, np.insert(plane.project(pixels), 2, plane_m, axis=1))

    maps = carry(video, robot), carry(robot, video)
    apart_m = np.linalg.norm((np.array(video.pose) - np.array(robot.pose))[:3])
    return Viewpoint(*maps, size_of(blank(robot)), bool(apart_m > SAME_PLACE_M))


def register(image: Image, picture: Image) -> Viewpoint | None:
    """From the features that a frame shares with a `picture` from the robot's camera.

    The simplest view that explains them wins: the whole picture, a crop, or the table's plane.
    """
    source, target, agree_px = _matches(image, picture)
    if len(source) < LEAST_SAME:
        return None
    size, whole = size_of(picture), _scaling(size_of(image), size_of(picture))
    similar = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=agree_px)[0]
    plane = cv2.findHomography(source, target, cv2.USAC_MAGSAC, agree_px)[0]
    crop = whole if similar is None else np.vstack([similar, [0, 0, 1]])
    views = [whole, crop if _is_crop(crop, size_of(image), size) else whole]
    views.append(whole if plane is None else plane)
    agreeing = [np.linalg.norm(_mapped(view, source) - target, axis=1) < agree_px for view in views]
    most = max(map(np.sum, agreeing))
    for view, agree in zip(views[:2], agreeing, strict=False):
        if agree.sum() >= max(LEAST_SAME, 0.85 * (most - 2)):
            return _by_matrix(view, size)
    if agreeing[2].sum() < LEAST_ELSEWHERE:
        return None
    return _by_matrix(views[2], size, features=target[agreeing[2]])


def pixels_of(calibration: CalibrationConfig, points: Array) -> Array:
    """(N, 3) in the base frame to (N, 2)."""
    pose = np.array(calibration.pose)
    seen = Rotation.from_quat(pose[3:]).inv().apply(points - pose[:3])
    seen[:, 2] = np.maximum(seen[:, 2], 1e-3)
    if not any(calibration.distortion or []):
        return np.asarray(_mapped(camera_matrix(calibration), seen[:, :2] / seen[:, 2:]))
    lens = camera_matrix(calibration), np.array(calibration.distortion)
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), *lens)[0].reshape(-1, 2)


def blank(calibration: CalibrationConfig) -> Image:
    width, height = calibration.image_size or (1, 1)
    return np.zeros((height, width, 3), np.uint8)


def _matches(image: Image, picture: Image) -> tuple[Array, Array, float]:
    """The pixels of the features in each, and how near they must be in the second to agree."""
    sift = cv2.SIFT.create(1500, contrastThreshold=0.02, enable_precise_upscale=True)
    marks, scales = [], [MATCHED_PX / np.sqrt(one[..., 0].size) for one in (image, picture)]
    for one, scale in zip((image, picture), scales, strict=True):
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        grey = cv2.resize(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY), None, None, scale, scale, method)
        marks.append(Landmarks(sift, grey))
    source, target = (
        (points.astype(float) + 0.5) / scale - 0.5
        for points, scale in zip(marks[0].shared(marks[1], 0.8), scales, strict=True)
    )
    pairs = dict(zip(map(tuple, target), source, strict=True))  # one for each place
    return np.reshape([*pairs.values()], (-1, 2)), np.reshape([*pairs], (-1, 2)), AGREE_PX / scale


def _is_crop(matrix: Array, video: Size, size: Size) -> bool:
    """Whether its sides run along the picture's, and it lies within it or shares its centre."""
    tilt_deg = np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0]))
    corners = _mapped(matrix, np.array([[0, 0], video])) / size - 0.5
    placed = np.abs(corners).max() < 0.53 or np.abs(corners.mean(axis=0)).max() < 0.02
    return bool(placed and abs((tilt_deg + 45) % 90 - 45) < 1)


def _scaling(video: Size, size: Size) -> Array:
    x, y = np.divide(size, video)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _by_matrix(matrix: Array, size: Size, features: Array | None = None) -> Viewpoint:
    return Viewpoint(
        lambda pixels: _mapped(matrix, pixels),
        lambda pixels: _mapped(np.linalg.inv(matrix), pixels),
        size,
        features is not None,
        features,
    )


def _mapped(matrix: Array, pixels: Array) -> Array:
    points = pixels @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(points[:, :2] / points[:, 2:])
