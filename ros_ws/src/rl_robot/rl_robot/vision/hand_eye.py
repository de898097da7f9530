"""Where a fixed camera stands, from views of a marker that the tool carries.

The corner c of the marker appears at  project(camera^-1 . tool . mount . side c).  The camera, the
mount and the side are fitted together, by reprojection error. The arm's motion gives the scale,
so a marker printed a little small does no harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.plane import camera_matrix, undistort
from rl_robot.data.types import Array
from rl_robot.vision.marker import CORNERS

UNKNOWNS = 13
"""Six of the camera, six of the mount, and the side. The next one is the focal length."""
SEARCHED_TURNS, STARTS = 3000, 3
NOISE_PX = 0.2
"""Corners are never taken to be better than this, however well they fit."""
OUTLIER_MEDIANS = 4.0
MAX_OUTLIER_SHARE = 0.25
LAST_VIEWS = 3
MIN_VIEWS, FOLDS = 10, 5
MAX_DOUBT_M, MAX_DOUBT_DEG = 0.005, 0.5
MAX_FOCAL_ERROR = 0.02


class View(NamedTuple):
    tool_pose: Array
    corners_px: Array


@dataclass(frozen=True)
class Model:
    camera: Array
    """(4, 4): the optical frame in the base."""
    mount: Array
    """(4, 4): the marker in the tool's frame."""
    side_m: float
    matrix: Array

    def corners_m(self, tools: Array) -> Array:
        """(n, 4, 3) in the optical frame, for (n, 4, 4) tool poses."""
        marker = np.linalg.inv(self.camera) @ tools @ self.mount
        return self.side_m * CORNERS @ marker[:, :3, :3].mT + marker[:, None, :3, 3]

    def pixels(self, tools: Array) -> Array:
        points = self.corners_m(tools) @ self.matrix.T
        return points[..., :2] / np.maximum(points[..., 2:], 1e-3)

    def moved(self, step: Array) -> "Model":
        side, focal = np.exp(np.append(step, 0)[12:14])
        camera, mount = self.camera @ _motion(step[:6]), self.mount @ _motion(step[6:12])
        return Model(camera, mount, self.side_m * side, self.matrix * [focal, focal, 1])

    def information(self, tools: Array, unknowns: int = UNKNOWNS) -> Array:
        """(n, unknowns, unknowns): what each view would tell, with corners good to a pixel."""
        pixels, small = self.pixels(tools), 1e-6
        slopes = [self.moved(step).pixels(tools) - pixels for step in small * np.eye(unknowns)]
        jacobian = np.stack(slopes, axis=-1).reshape(len(tools), 8, unknowns) / small
        return jacobian.mT @ jacobian


@dataclass(frozen=True)
class Solution:
    model: Model
    views: int
    outliers: int
    held_out_mm: float
    """Root mean square, from where a corner should be to the line of sight it was seen on."""
    reprojection_px: float
    doubt_m: float
    doubt_deg: float
    """The standard errors of the camera's position and orientation."""


def to_matrix(pose: Array) -> Array:
    """(..., 7) to (..., 4, 4)."""
    return _transform(Rotation.from_quat(pose[..., 3:]).as_matrix(), pose[..., :3])


def to_pose(matrix: Array) -> Array:
    return np.array([*matrix[:3, 3], *Rotation.from_matrix(matrix[:3, :3]).as_quat(canonical=True)])


def estimate(
    views: Sequence[View], lens: CalibrationConfig, side_m: float, start: Model | None = None
) -> Model:
    """The best fit, however poor, which outliers do not sway. `start` is an earlier one."""
    tools, pixels = _arrays(views, lens)
    starts = [start] if start else _starts(tools, pixels, camera_matrix(lens), side_m)
    # With few views the side is held, since it trades against distance.
    unknowns = UNKNOWNS - (len(views) < MIN_VIEWS)
    fits = [_refine(model, tools, pixels, unknowns, "soft_l1") for model in starts]
    best = min(fits, key=lambda model: float(np.median(_errors_px(model, tools, pixels))))
    return _refine(best, tools, pixels, unknowns, "cauchy")


def solve(
    views: Sequence[View], lens: CalibrationConfig, side_m: float, max_error_mm: float
) -> Solution:
    """Raises UserError, saying what to do, unless the fit can be trusted."""
    if len(views) < MIN_VIEWS:
        raise UserError(
            f"the marker was seen from {len(views)} poses, and {MIN_VIEWS} are needed; "
            "aim the camera at more of the workspace, or print a larger marker"
        )
    model, (tools, pixels) = estimate(views, lens, side_m), _arrays(views, lens)
    errors = _errors_px(model, tools, pixels)
    kept = errors < OUTLIER_MEDIANS * max(float(np.median(errors)), NOISE_PX)
    # If the last views all disagree, the rest may tell where the camera no longer is.
    if (~kept).mean() > MAX_OUTLIER_SHARE or not kept[-LAST_VIEWS:].any():
        raise UserError(
            f"{(~kept).sum()} of {len(views)} views disagree with the rest, so the marker slipped "
            "or the camera moved; fix both firmly and calibrate again"
        )
    tools, pixels = tools[kept], pixels[kept]
    model = _refine(model, tools, pixels)
    held_out_mm = _held_out_mm(model, tools, pixels)
    if not held_out_mm <= max_error_mm:
        raise UserError(
            f"the held-out error is {held_out_mm:.1f} mm, above calibrate.max_error_mm="
            f"{max_error_mm:g}; check that the marker is flat and cannot slip, that the camera "
            "cannot move, and that the intrinsics and robot.model are right"
        )
    doubts = _doubts(model, tools, pixels)
    doubt_m, doubt_deg = np.linalg.norm(doubts[:3]), np.degrees(np.linalg.norm(doubts[3:6]))
    if not (doubt_m <= MAX_DOUBT_M and doubt_deg <= MAX_DOUBT_DEG):
        raise UserError(
            f"the poses are too alike to place the camera (in doubt by {1000 * doubt_m:.0f} mm "
            f"and {doubt_deg:.1f} degrees); give the arm more room in the camera's view, or raise "
            "calibrate.tilt_deg or calibrate.poses"
        )
    _check_focal_length(model, tools, pixels)
    error_px = _rms(_errors_px(model, tools, pixels))
    counts = int(kept.sum()), int((~kept).sum())
    return Solution(model, *counts, held_out_mm, error_px, float(doubt_m), float(doubt_deg))


def _check_focal_length(model: Model, tools: Array, pixels: Array) -> None:
    """A wrong one moves the camera along its axis, and leaves little error to show for it."""
    freed = _refine(model, tools, pixels, UNKNOWNS + 1)
    stated, found = model.matrix[0, 0], freed.matrix[0, 0]
    doubt = _doubts(freed, tools, pixels, UNKNOWNS + 1)[-1]
    if abs(np.log(found / stated)) > max(MAX_FOCAL_ERROR, 5 * doubt):
        raise UserError(
            f"the views show a focal length of {found:.0f} px, and the intrinsics say "
            f"{stated:.0f}; measure them with --board and --intrinsics"
        )


def _starts(tools: Array, pixels: Array, matrix: Array, side_m: float) -> list[Model]:
    """Rough models, from the markers' centres: a square's two possible poses share their centre.

    Given the camera's orientation, its position and the mount's are linear, so that is searched.
    """
    poses = [
        cv2.solvePnPGeneric(side_m * CORNERS, seen, matrix, np.zeros(4), flags=cv2.SOLVEPNP_IPPE)
        for seen in np.ascontiguousarray(pixels)
    ]
    centres = np.array([pose[2][0].ravel() for pose in poses])
    turns = Rotation.random(SEARCHED_TURNS, 0).as_matrix()
    targets = (centres @ turns.mT - tools[:, :3, 3]).reshape(len(turns), -1)
    linear = np.hstack([tools[:, :3, :3].reshape(-1, 3), np.tile(-np.eye(3), (len(tools), 1))])
    shifts = targets @ np.linalg.pinv(linear, rcond=1e-3).T
    misses = np.linalg.norm((shifts @ linear.T - targets).reshape(len(turns), -1, 3), axis=-1)
    models = []
    for index in np.argsort(np.median(misses, axis=1))[:STARTS]:
        camera = _transform(turns[index], shifts[index, 3:])
        # Each view offers two orientations of the mount. The true ones agree; the others scatter.
        offered = np.array([
            tool[:3, :3].T @ turns[index] @ cv2.Rodrigues(turn)[0]
            for tool, pose in zip(tools, poses, strict=True)
            for turn in pose[1]
        ])  # fmt: skip
        apart = np.linalg.norm(offered[:, None] - offered, axis=(2, 3))
        mount = _transform(offered[np.quantile(apart, 0.35, axis=1).argmin()], shifts[index, :3])
        models.append(Model(camera, mount, side_m, matrix))
    return models


def _refine(
    model: Model, tools: Array, pixels: Array, unknowns: int = UNKNOWNS, loss: str = "linear"
) -> Model:
    def moved(step: Array) -> Model:
        return model.moved(step if unknowns >= UNKNOWNS else np.append(step, 0))

    def residuals(step: Array) -> Array:
        return (moved(step).pixels(tools) - pixels).ravel()

    fit = least_squares(residuals, np.zeros(unknowns), loss=loss, x_scale=0.1, max_nfev=60)
    return moved(fit.x)


def _held_out_mm(model: Model, tools: Array, pixels: Array) -> float:
    misses_m = []
    for fold in range(FOLDS):
        out = np.arange(len(tools)) % FOLDS == fold
        points = _refine(model, tools[~out], pixels[~out]).corners_m(tools[out])
        rays = np.insert(pixels[out], 2, 1, axis=-1) @ np.linalg.inv(model.matrix).T
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        misses_m.append(np.linalg.norm(np.cross(points, rays), axis=-1))
    return 1000 * _rms(np.concatenate(misses_m))


def _doubts(model: Model, tools: Array, pixels: Array, unknowns: int = UNKNOWNS) -> Array:
    information = model.information(tools, unknowns).sum(0) + np.eye(unknowns) * 1e-2
    noise_px = max(NOISE_PX, _rms(_errors_px(model, tools, pixels)))
    return noise_px * np.sqrt(np.abs(np.diag(np.linalg.inv(information))))


def _errors_px(model: Model, tools: Array, pixels: Array) -> Array:
    return np.linalg.norm(model.pixels(tools) - pixels, axis=(1, 2)) / 2


def _arrays(views: Sequence[View], lens: CalibrationConfig) -> tuple[Array, Array]:
    poses, corners = map(np.array, zip(*views, strict=True))
    return to_matrix(poses), undistort(lens, corners)


def _motion(step: Array) -> Array:
    return _transform(cv2.Rodrigues(step[3:])[0], step[:3])


def _transform(turn: Array, shift: Array) -> Array:
    matrix = np.zeros((*shift.shape[:-1], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = turn, shift, 1
    return matrix


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
