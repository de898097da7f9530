"""From pixels to metres on the table."""

from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.types import Array, Box

UNCALIBRATED_VIEW_M = 0.5
"""Without a calibration, the image is taken to show this much of the table from top to bottom."""
DISTORTION_LENGTHS = (4, 5, 8, 12, 14)


def camera_matrix(calibration: CalibrationConfig) -> Array:
    fx, fy, cx, cy = np.array(calibration.intrinsics)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def undistort(calibration: CalibrationConfig, pixels: Array) -> Array:
    """(..., 2): where a lens with no distortion would have put these pixels."""
    distortion = calibration.distortion or []
    if not any(distortion):
        return pixels
    if len(distortion) not in DISTORTION_LENGTHS:
        raise UserError(
            f"camera.calibration.distortion has {len(distortion)} values, and needs one of "
            f"{DISTORTION_LENGTHS}"
        )
    matrix, points = camera_matrix(calibration), np.array(pixels, float).reshape(-1, 1, 2)
    # The default of five steps leaves pixels of error in a wide lens's corners.
    iterate: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 4, then 5
    steps = (cv2.TERM_CRITERIA_COUNT, 40, 0.0)
    ideal = iterate(points, matrix, np.array(distortion), R=np.eye(3), P=matrix, criteria=steps)
    return np.asarray(ideal).reshape(pixels.shape)


class TablePlane:
    """A homography. Calibrated, it gives x and y in the base frame."""

    def __init__(self, calibration: CalibrationConfig, height_m: float, image: Array) -> None:
        size, intrinsics, pose = calibration.image_size, calibration.intrinsics, calibration.pose
        self.calibrated = size is not None or intrinsics is not None or pose is not None
        self._lens = calibration if self.calibrated else CalibrationConfig()
        if not self.calibrated:
            scale = UNCALIBRATED_VIEW_M / image.shape[0]
            self._matrix = np.diag([scale, scale, 1.0])
            return
        if size is None or intrinsics is None or pose is None or not any(pose[3:]):
            raise UserError("camera.calibration needs all of image_size, intrinsics and pose")
        if size != [image.shape[1], image.shape[0]]:
            raise UserError(
                f"the camera was calibrated at {size[0]}x{size[1]}, "
                f"but the demonstration is {image.shape[1]}x{image.shape[0]}"
            )
        rays = Rotation.from_quat(pose[3:]).as_matrix() @ np.linalg.inv(camera_matrix(calibration))
        self._rays, self._camera_m = rays, np.array(pose[:3]) - [0, 0, height_m]
        drop = height_m - pose[2]
        corners = [[x, y, 1] for x in (0, size[0]) for y in (0, size[1])]
        if not np.any(corners @ rays[2] * drop > 0):
            raise UserError(
                "by camera.calibration.pose the camera does not look at the table; "
                "it takes the optical frame (z forward, y down) as xyz, then quaternion xyzw"
            )
        self._matrix = np.array([[drop, 0, pose[0]], [0, drop, pose[1]], [0, 0, 1]]) @ rays

    def project(self, pixels: Array) -> Array:
        """(..., 2) to (..., 2). What is above the table lands where its line of sight does."""
        points = undistort(self._lens, pixels) @ self._matrix[:, :2].T + self._matrix[:, 2]
        return np.asarray(points[..., :2] / points[..., 2:])

    def radius_m(self, box: Box) -> float:
        """Half the width on the table of the object in this box."""
        ends = np.array([[box.x, box.y], [box.x + box.width, box.y]], float)
        ends[:, 1] += box.height / 2
        return float(np.linalg.norm(np.diff(self.project(ends), axis=0))) / 2

    def back_project(self, pixels: Array, depth_m: Array) -> Array:
        """(..., 2) and (...) to (..., 3): x, y and the height over the plane. Needs calibration."""
        rays = undistort(self._lens, pixels) @ self._rays[:, :2].T + self._rays[:, 2]
        return np.asarray(self._camera_m + rays * np.asarray(depth_m)[..., None])
