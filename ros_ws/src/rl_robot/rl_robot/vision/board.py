"""A camera's intrinsics and distortion, from pictures of a ChArUco board."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.types import Array
from rl_robot.vision.video import read_frames

SQUARES = (7, 9)
SQUARE_M = 0.025
PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_STRIDE = 3
MIN_CORNERS = 12
"""More than one row or column holds, so they never lie on a line."""
MIN_VIEWS, MAX_VIEWS = 8, 40
MIN_TILT_DEG = 15.0
MIN_SPAN = 0.6
MAX_ERROR = 0.002
"""Of the focal length, so about 1 px at 640x480."""


def charuco() -> cv2.aruco.CharucoBoard:
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    return cv2.aruco.CharucoBoard(SQUARES, SQUARE_M, 0.72 * SQUARE_M, dictionary)


def lens_from_board(path: Path) -> tuple[CalibrationConfig, float]:
    """From a folder of photos or a video: the lens, and its reprojection error in pixels."""
    board, sizes = charuco(), set()
    detector = cv2.aruco.CharucoDetector(board)
    views: list[tuple[Any, Any]] = []
    for gray in _pictures(path):
        sizes.add((gray.shape[1], gray.shape[0]))
        corners, ids, _, _ = detector.detectBoard(gray)
        if ids is not None and len(ids) >= MIN_CORNERS:
            views.append((np.array(board.getChessboardCorners())[ids.ravel().astype(int)], corners))
    if len(sizes) > 1:
        listed = " and ".join(f"{width}x{height}" for width, height in sorted(sizes))
        raise UserError(f"{path} mixes pictures of {listed}; keep those of the size you will use")
    if len(views) < MIN_VIEWS:
        raise UserError(
            f"the board of 'calibrate --board' is seen in {len(views)} pictures of {path}, and "
            f"{MIN_VIEWS} are needed; add sharp ones in which it is large"
        )
    chosen = np.linspace(0, len(views) - 1, min(len(views), MAX_VIEWS)).round().astype(int)
    points, pixels = zip(*(views[index] for index in chosen), strict=True)
    (size,) = sizes
    # A third radial term fits the board a little better, and runs wild beyond it.
    error_px, matrix, distortion, turns, _ = cv2.calibrateCamera(
        points, pixels, size, np.eye(3), np.zeros(5), flags=cv2.CALIB_FIX_K3
    )
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    if (normals @ normals.T).min() > np.cos(np.radians(2 * MIN_TILT_DEG)):
        raise UserError(f"the board faces one way throughout {path}; tilt it to each side as well")
    if (np.ptp(np.concatenate(pixels).reshape(-1, 2), axis=0) < MIN_SPAN * np.array(size)).any():
        raise UserError(f"the board stays in one part of the image in {path}; cover the edges too")
    if not error_px < MAX_ERROR * matrix[0, 0]:
        raise UserError(
            f"the board in {path} fits no lens: it is off by {error_px:.1f} px; "
            "glue it to something flat, fix the focus, and move it slowly"
        )
    intrinsics = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    return CalibrationConfig(list(size), intrinsics, None, distortion.ravel().tolist()), error_px


def _pictures(path: Path) -> Iterator[Array]:
    if not path.is_dir():
        for frame in islice(read_frames(path), 0, None, VIDEO_STRIDE):
            yield cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
        return
    for file in sorted(path.glob("[!.]*")):
        if file.suffix.lower() in PHOTO_SUFFIXES:
            if (gray := cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)) is None:
                raise UserError(f"cannot read the photo {file}")
            yield gray
