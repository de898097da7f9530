"""Carries the marker from pose to pose and solves for the camera, on any `Hardware`."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig, Config
from rl_robot.control.hardware import Fault, Hardware
from rl_robot.control.retreat import Retreat
from rl_robot.data.types import Action, Array, Image
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.vision.hand_eye import View, solve, to_pose
from rl_robot.vision.marker import Marker
from rl_robot.workflows.calibration_poses import PosePlanner, arrived
from rl_robot.workflows.stages import Progress

OPEN, CLOSED = 1.0, 0.0
TASK = "poses"
CLOSING_S = 2.0
FRAMES, MAX_FRAMES = 3, 12
STILL_SHARE = 0.01
"""Of the marker's size in the image: how far a corner may move over those frames."""
STILL_RAD = 0.002
MAX_SIDE_ERROR = 0.05

_log = logging.getLogger(__name__)


class Survey:
    """`fresh_image` waits for a frame no older than the status whose stamp it is given."""

    def __init__(
        self,
        config: Config,
        lens: CalibrationConfig,
        hardware: Hardware,
        fresh_image: Callable[[int], Image],
    ) -> None:
        self._config, self._lens = config, lens
        self._hardware, self._fresh_image = hardware, fresh_image
        self._marker, self._planner = Marker(config.calibrate), PosePlanner(config)
        self._opening = OPEN

    def present(self, status: ArmStatus) -> None:
        """Goes home with the gripper open, and rises to leave room for the card."""
        Retreat(self._config, self._hardware).run(status)
        self._status = self._hardware.command(Mode.HOLD, Action(status.tool_pose, OPEN))
        self._move(self._planner.lifted(self._status.tool_pose))

    def grip(self, status: ArmStatus) -> ArmStatus:
        """Closes the gripper where the arm stands. No later command opens it."""
        self._status, self._opening = status, CLOSED
        for _ in range(round(CLOSING_S * self._config.robot.rate_hz)):
            self._step(Mode.MOVE, status.tool_pose)
        self._step(Mode.HOLD, status.tool_pose)
        return self._status

    def collect(self, status: ArmStatus, progress: Progress) -> None:
        """After a `Fault`, calling it again keeps the views and takes a new pose."""
        self._status, planner, wanted = status, self._planner, self._config.calibrate.poses
        self._move(planner.lifted(status.tool_pose))
        progress(TASK, len(planner.views), wanted, "turning until the camera sees the marker")
        while (pose := planner.next_pose(self._status.joint_position, self._lens)) is not None:
            self._move(pose)
            planner.note(view := self._look())
            if view is not None:
                progress(TASK, len(planner.views), wanted, "")
        if not planner.views:
            raise UserError(
                f"the camera never saw the marker ({self._marker.name}); it must be well lit and "
                f"in view with the tool {planner.clearance_m:.2f} m above the table "
                "(calibrate.clearance_m), and its printed side must be able to face the camera"
            )

    def result(self) -> dict[str, Any]:
        settings = self._config.calibrate
        fit = solve(self._planner.views, self._lens, settings.marker_m, settings.max_error_mm)
        if abs(fit.model.side_m / settings.marker_m - 1) > MAX_SIDE_ERROR:
            _log.warning(
                f"the marker measures {1000 * fit.model.side_m:.0f} mm, not "
                f"{1000 * settings.marker_m:g}; the measured size was used"
            )
        return {
            "calibration": asdict(replace(self._lens, pose=to_pose(fit.model.camera).tolist())),
            "held_out_error_mm": fit.held_out_mm,
            "reprojection_error_px": fit.reprojection_px,
            "position_doubt_m": fit.doubt_m,
            "rotation_doubt_deg": fit.doubt_deg,
            "poses": fit.views,
            "outliers": fit.outliers,
            "marker_in_tool": to_pose(fit.model.mount).tolist(),
            "marker_m": float(fit.model.side_m),
        }

    def _move(self, pose: Array) -> None:
        """Ends holding, so that the arm node expects no command while the next is planned."""
        if not self._config.lockstep:
            self._hardware.begin_attempt(0)
        for _ in range(self._planner.max_steps):
            self._step(Mode.MOVE, pose)
            if arrived(pose, self._status.executed):
                break
        self._step(Mode.MOVE, pose)
        for _ in range(max(2, round(self._config.calibrate.settle_s * self._config.robot.rate_hz))):
            self._step(Mode.HOLD, pose)

    def _look(self) -> View | None:
        """The mean of a few frames, once both the arm and its image stand still."""
        corners: deque[Array] = deque(maxlen=FRAMES)
        states: deque[ArmStatus] = deque(maxlen=FRAMES)
        misses = 0
        for _ in range(MAX_FRAMES):
            self._step(Mode.HOLD, self._status.tool_pose)
            check_size(self._lens, image := self._fresh_image(self._status.stamp_ns))
            if (found := self._marker.find(image)) is None:
                if (misses := misses + 1) == FRAMES:
                    break
                continue
            corners.append(found)
            states.append(self._status)
            if (
                len(corners) == FRAMES
                and np.ptp(corners, axis=0).max() < STILL_SHARE * np.ptp(found, axis=0).max()
                and np.ptp([state.joint_position for state in states], axis=0).max() < STILL_RAD
            ):
                return View(np.array(states[FRAMES // 2].tool_pose), np.mean(corners, axis=0))
        return None

    def _step(self, mode: Mode, pose: Array) -> None:
        self._status = self._hardware.command(mode, Action(pose, self._opening))
        if self._status.stop_reason:
            raise Fault(self._status.stop_reason)


def check_size(lens: CalibrationConfig, image: Image) -> None:
    if lens.image_size != [image.shape[1], image.shape[0]]:
        width, height = np.array(lens.image_size)
        raise UserError(
            f"the intrinsics are for {width}x{height}, but the camera gives "
            f"{image.shape[1]}x{image.shape[0]}; they hold at one resolution only"
        )
