"""The one gate through which every motion passes: readings in, checked driver commands out."""

from dataclasses import dataclass, replace

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.data.episode import CONTACT
from rl_robot.data.joints import JointReading, Trajectory
from rl_robot.data.types import Action
from rl_robot.robot.envelope import Envelope
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.models import GRIPPER_CLOSED_RAD
from rl_robot.robot.status import ArmStatus, Mode

GRIPPER_DEADBAND = 0.02
HOME_TOLERANCE_RAD = 0.01
OUTSIDE_TOLERANCE = 0.02
"""An arm found further than this outside a bound (metres or radians) is not moved at all."""


@dataclass(frozen=True)
class DriverCommand:
    trajectory: Trajectory
    gripper_rad: float | None
    """None while the gripper's goal is unchanged."""


class ArmController:
    """A stop latches: until `release`, every command holds the arm and the gripper still."""

    def __init__(self, config: Config) -> None:
        self.kinematics = kinematics = Kinematics(config.robot)
        self.envelope = Envelope(kinematics, config)
        self._safety = safety = config.safety
        self._period_ns = config.period_ns
        rated = np.array(kinematics.arm.rated_effort_nm)
        self._effort_min = kinematics.per_joint(
            "safety.effort_min_nm", safety.effort_min_nm, -rated
        )
        self._effort_max = kinematics.per_joint("safety.effort_max_nm", safety.effort_max_nm, rated)
        self._wanted = [*kinematics.names, kinematics.gripper_name]
        self._joints, self._effort = kinematics.home, np.zeros_like(rated)
        self._reported = self._joints
        self._gripper, self._gripper_goal = 1.0, np.nan
        self._rests = np.array([self._joints] * 3)
        self._engaged = False
        self._allowed_effort = (self._effort_min, self._effort_max)
        self.stamp_ns = -1
        self.stop_reason = ""

    def read(self, reading: JointReading) -> None:
        """Takes the driver's report. Raises ValueError, naming the cause, if it is unusable."""
        index = {name: i for i, name in enumerate(reading.names[: len(reading.position)])}
        if missing := [name for name in self._wanted if name not in index]:
            raise ValueError(f"the joint states lack {', '.join(missing)}")
        order = [index[name] for name in self._wanted]
        position = np.asarray(reading.position)[order]
        if not np.isfinite(position).all():
            raise ValueError("the joint states are not finite")
        self._reported = position[:-1]
        self._joints = self.kinematics.nearest_turn(self._reported, self._joints)
        self._gripper = min(1.0, max(0.0, 1 - float(position[-1]) / GRIPPER_CLOSED_RAD))
        has_effort = len(reading.effort) == len(reading.position)
        effort = np.asarray(reading.effort)[order[:-1]] if has_effort else 0 * self._effort
        self._effort = np.where(np.isnan(effort), 0, effort)
        self.stamp_ns = reading.stamp_ns
        if self._engaged:
            self._check_contact()

    def status(self) -> ArmStatus:
        pose = self.kinematics.forward(self._joints).tool_pose
        goal = self._gripper if np.isnan(self._gripper_goal) else self._gripper_goal
        home = np.abs(self._joints - self.kinematics.home).max() < HOME_TOLERANCE_RAD
        return ArmStatus(
            self.stamp_ns,
            self._joints,
            self._effort,
            pose,
            self._gripper,
            bool(home),
            self.stop_reason,
            np.array([*(self.envelope.rest.tool_pose if self._engaged else pose), goal]),
        )

    def command(self, mode: Mode, action: Action) -> DriverCommand:
        """One period of motion. Call it only after a reading."""
        if not self._engaged:
            self._engage()
        norm = np.linalg.norm(action.tool_pose[3:].clip(-1e6, 1e6))
        if not np.isfinite(action.vector()).all():
            self.stop("a command was not finite")
        elif mode is Mode.MOVE and not 0.5 < norm < 2:
            self.stop("a command's orientation was not a unit quaternion")
        gripper_rad = None
        if self.stop_reason or mode is Mode.HOLD:
            trajectory = self.envelope.stop()
        else:
            gripper_rad = self._gripper_change(min(1.0, max(0.0, action.gripper)))
            if mode is Mode.HOME:
                trajectory = self.envelope.toward_joints(self.kinematics.home)
            else:
                pose = np.concatenate([action.tool_pose[:3], action.tool_pose[3:] / norm])
                trajectory = self.envelope.toward_pose(pose)
        self._rests = np.array([*self._rests[1:], self.envelope.rest.joints])
        return DriverCommand(self._as_reported(trajectory), gripper_rad)

    def halt(self) -> Trajectory:
        """Brakes from now on. After a contact it stands where it is, and so stops pressing."""
        self.disengage()
        target = self._joints
        if not self.stop_reason.startswith(CONTACT):
            braking = target + (self._rests[2] - self._rests[1]) / 2
            target = np.clip(braking, *np.sort([target, self._rests[2]], axis=0))
        still = np.zeros((1, len(target)))
        trajectory = Trajectory(self.kinematics.names, (self._period_ns,), target[None], still)
        return self._as_reported(trajectory)

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def release(self) -> None:
        """Clears a stop. The next motion starts where the arm is, never from an older target."""
        self.stop_reason = ""
        self.disengage()

    def disengage(self) -> None:
        """Notes that commands have ceased and the arm is at rest, and may be moved by others."""
        self._engaged, self._gripper_goal = False, np.nan

    @property
    def engaged(self) -> bool:
        return self._engaged

    def _engage(self) -> None:
        self._engaged = True
        self.envelope.start_at(self._joints)
        self._rests = np.array([self._joints] * 3)
        # An arm stopped by contact is still pressed, and must be able to back away.
        slack = 0.05 * (self._effort_max - self._effort_min)
        pressed = np.where(np.isfinite(self._effort), self._effort, 0)
        self._allowed_effort = (
            np.minimum(self._effort_min, pressed - slack),
            np.maximum(self._effort_max, pressed + slack),
        )
        if breach := self.envelope.workspace.breach(self.envelope.rest, OUTSIDE_TOLERANCE):
            self.stop(f"the arm stands past {breach}; move it inside the workspace")

    def _check_contact(self) -> None:
        low, high = self._allowed_effort
        # The spline stays between its last three rest points, so no clock is needed here.
        error = np.maximum(self._rests.min(0) - self._joints, self._joints - self._rests.max(0))
        if (excess := np.maximum(low - self._effort, self._effort - high)).max() > 0:
            name, effort = self._wanted[excess.argmax()], self._effort[excess.argmax()]
            self.stop(f"{CONTACT}: unexpected effort of {effort:.1f} Nm on {name}")
        elif error.max() > self._safety.tracking_error_rad:
            name = self._wanted[error.argmax()]
            self.stop(f"{CONTACT}: {name} is {error.max():.2f} rad from its command")

    def _gripper_change(self, opening: float) -> float | None:
        at_end = opening in (0.0, 1.0) and opening != self._gripper_goal
        if abs(opening - self._gripper_goal) < GRIPPER_DEADBAND and not at_end:
            return None
        self._gripper_goal = opening
        return (1 - opening) * GRIPPER_CLOSED_RAD

    def _as_reported(self, trajectory: Trajectory) -> Trajectory:
        """Targets within half a turn of the wrapped readings, as Humble's controller needs."""
        return replace(trajectory, positions=trajectory.positions + (self._reported - self._joints))
