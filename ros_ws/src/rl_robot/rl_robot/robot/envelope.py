"""Turns any sequence of targets into motion that keeps within the limits.

Each period moves a *rest point*, where the arm will stand if nothing else is ever sent. The arm
follows the quadratic B-spline of the rest points: its speed is their first difference and its
acceleration their second. Every trajectory ends at its rest point two periods later, so the arm
stops by itself, inside the workspace, when commands cease.

Such a stop takes one period from any speed, so the acceleration limits do not bind it. Nor do they
bind the same stop when it is asked for, or when no step is left that keeps inside the bounds.
"""

import math

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.data.joints import Trajectory
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics, Posture, tool_error
from rl_robot.robot.workspace import CURVE_MARGIN_M, Workspace

HEADROOM = 0.95
"""Steps are planned with the Jacobian at this share of each limit, then checked exactly."""
REACH_M = 1.4
"""No part of the arm or its tool is further than this from a joint."""
CURVE_SAMPLES = np.array([[9, 1], [4, 4], [1, 9], [0, 16], [0, 24]]) / 32
"""Shares of the last step undone and the next one done, at points along a trajectory."""


class Envelope:
    def __init__(self, kinematics: Kinematics, config: Config) -> None:
        self._kinematics, self._config = kinematics, config
        self.workspace = Workspace(kinematics, config.safety)
        self._period_ns = config.period_ns
        safety, period_s, speed = config.safety, config.period_ns / 1e9, config.robot.speed
        # The most that one step, and the change from one step to the next, may hold of the
        # tool's shift, the tool's turn, and any joint's turn.
        self._max_step = (speed * period_s) * np.array(
            [safety.tool_speed_m_s, safety.turn_speed_rad_s, kinematics.arm.joint_speed_rad_s]
        )
        self._max_change = (speed * period_s**2) * np.array(
            [safety.tool_acceleration_m_s2, *[safety.joint_acceleration_rad_s2] * 2]
        )
        self.start_at(kinematics.home)

    def describe(self) -> str:
        """What the operator confirms before the first motion."""
        safety, speed = self._config.safety, self._config.robot.speed
        return (
            f"the arm will keep its tool between {safety.workspace_min_m} and "
            f"{safety.workspace_max_m} m, above a table at {safety.table_height_m} m, "
            f"at up to {speed * safety.tool_speed_m_s:.2g} m/s"
        )

    def start_at(self, joints: Array) -> None:
        """Takes the arm to be standing at `joints`."""
        self.rest = self._kinematics.forward(joints.copy())
        self._margins = self.workspace.margins(self.rest)
        self._step = np.zeros(6 + len(joints))

    @property
    def moving(self) -> bool:
        return bool(self._step.any())

    def toward_pose(self, pose: Array) -> Trajectory:
        """One step towards a finite pose with a unit quaternion."""
        error = tool_error(pose, self.rest.tool_pose)
        error[:3] = self.workspace.clip(pose[:3], self.rest) - self.rest.tool_pose[:3]
        error[:3] *= self._share(_length(error[:3]), 0)
        error[3:] *= self._share(_length(error[3:]), 1)
        return self._advance(self._kinematics.solve(self.rest, error))

    def toward_joints(self, joints: Array) -> Trajectory:
        error = joints - self.rest.joints
        return self._advance(error * self._share(np.abs(error).max(), 2))

    def stop(self) -> Trajectory:
        """Comes to the rest point within one period, as the last trajectory already would."""
        return self._take(self.rest, np.zeros_like(self._step))

    def _share(self, distance: float, kind: int) -> float:
        """How much of a distance one step may cover and still brake in time."""
        change = HEADROOM * self._max_change[kind]
        if distance <= change:
            return min(1.0, self._max_step[kind] / max(distance, 1e-12))
        braking = math.sqrt(2 * change * distance + change**2 / 4) - change / 2
        return float(min(braking, self._max_step[kind]) / distance)

    def _advance(self, wanted: Array) -> Trajectory:
        wanted = wanted * self._fit(wanted, self._max_step)
        last = self._step[6:]
        for share in (1.0, 0.5, 0.2, 0.0):
            change = share * wanted - last
            joint_step = last + change * self._fit(change, self._max_change)
            posture = self._kinematics.forward(self.rest.joints + joint_step)
            step = np.concatenate([tool_error(posture.tool_pose, self.rest.tool_pose), joint_step])
            margins = self.workspace.margins(posture)
            # Written so that a NaN fails. An arm found outside may come in, but go no further out.
            if (
                (margins >= np.minimum(self._margins, 0)).all()
                and (_sizes(step) <= self._max_step).all()
                and (_sizes(step - self._step) <= self._max_change).all()
                and self._curve_inside(joint_step, margins)
            ):
                self._margins = margins
                return self._take(posture, step)
        return self.stop()

    def _curve_inside(self, joint_step: Array, margins: Array) -> bool:
        """A long step near a bound can bow past it, though both of its ends are inside."""
        steps = np.array([-self._step[6:], joint_step])
        bow_m = REACH_M * np.abs(steps).sum(axis=1).max() ** 2 / 8
        if bow_m < CURVE_MARGIN_M / 2 + min(margins.min(), self._margins.min()):
            return True
        allowed = np.minimum(self._margins, 0) - CURVE_MARGIN_M / 2
        postures = map(self._kinematics.forward, self.rest.joints + CURVE_SAMPLES @ steps)
        return all(np.all(self.workspace.margins(posture) >= allowed) for posture in postures)

    def _fit(self, joint_step: Array, limits: Array) -> float:
        sizes = _sizes(np.concatenate([self.rest.jacobian @ joint_step, joint_step]))
        return min(1.0, float((HEADROOM * limits / np.maximum(sizes, 1e-12)).min()))

    def _take(self, rest: Posture, step: Array) -> Trajectory:
        self.rest, self._step = rest, step
        return Trajectory(
            self._kinematics.names,
            (self._period_ns, 2 * self._period_ns),
            np.array([rest.joints - step[6:] / 2, rest.joints]),
            np.array([step[6:] * 1e9 / self._period_ns, np.zeros_like(rest.joints)]),
        )


def _sizes(step: Array) -> Array:
    return np.array([_length(step[:3]), _length(step[3:6]), np.abs(step[6:]).max()])


def _length(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))
