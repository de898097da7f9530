"""Forward and inverse kinematics of one arm, on its MuJoCo model."""

from dataclasses import dataclass

import mujoco
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.resources import resource
from rl_robot.config.schema import RobotConfig
from rl_robot.data.types import Array
from rl_robot.robot.models import MODELS

DAMPING = 0.01
"""Bounds the joint motion for a tool motion near a singularity, to 1 / (2 DAMPING) times it."""
POSTURE_GAIN = 0.05
_DAMPER = DAMPING**2 * np.eye(6)


@dataclass(frozen=True)
class Posture:
    """The arm at one set of joint angles. Everything is in the base frame."""

    joints: Array
    tool_pose: Array
    flange: Array
    """(3, 4): the flange's rotation, then its position."""
    link_origins: Array
    jacobian: Array
    """(6, joints): the tool's linear, then angular, velocity."""


def tool_error(target: Array, pose: Array) -> Array:
    """`poses.difference` for one pair of unit poses, ten times faster."""
    inverse, turn, error = np.empty(4), np.empty(4), np.empty(6)
    mujoco.mju_negQuat(inverse, pose[[6, 3, 4, 5]])
    mujoco.mju_mulQuat(turn, target[[6, 3, 4, 5]], inverse)
    mujoco.mju_quat2Vel(error[3:], turn, 1.0)
    error[:3] = target[:3] - pose[:3]
    return error


class Kinematics:
    def __init__(self, robot: RobotConfig) -> None:
        self.arm = MODELS[robot.model]
        self._model = mujoco.MjModel.from_xml_path(str(resource("sim", f"{robot.model}.xml")))
        self._data = mujoco.MjData(self._model)
        self._flange = self._model.site("flange").id
        self.names = [robot.joint_prefix + self._model.joint(i).name for i in range(self._model.nq)]
        self.gripper_name = robot.joint_prefix + self.arm.gripper_joint
        self.continuous = ~self._model.jnt_limited.astype(bool)
        self.lower = np.where(self.continuous, -np.inf, self._model.jnt_range[:, 0])
        self.upper = np.where(self.continuous, np.inf, self._model.jnt_range[:, 1])
        self.tool_offset_m = np.array(robot.tool_offset_m or [0, 0, self.arm.tool_offset_m])
        self.fingertip_m = robot.fingertip_m or max(self.arm.fingertip_m, self.tool_offset_m[2])
        self.home = np.radians(self.per_joint("robot.home_deg", robot.home_deg, self.arm.home_deg))

    def per_joint(self, key: str, values: list[float] | None, default: object) -> Array:
        """A setting that has one value for each joint, or its default."""
        if values is not None and len(values) != len(self.names):
            raise UserError(f"{key} has {len(values)} values for {len(self.names)} joints")
        return np.array(default if values is None else values, dtype=float)

    def nearest_turn(self, joints: Array, reference: Array) -> Array:
        """`joints`, with whole turns added to the continuous ones to lie nearest `reference`."""
        return joints + self.continuous * np.rint((reference - joints) / (2 * np.pi)) * 2 * np.pi

    def forward(self, joints: Array) -> Posture:
        model, data = self._model, self._data
        data.qpos[:] = joints
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        flange, quaternion = np.empty((3, 4)), np.empty(4)
        flange[:, :3] = data.site_xmat[self._flange].reshape(3, 3)
        flange[:, 3] = data.site_xpos[self._flange]
        position = flange[:, :3] @ self.tool_offset_m + flange[:, 3]
        mujoco.mju_mat2Quat(quaternion, data.site_xmat[self._flange])
        jacobian = np.empty((6, model.nv))
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], position, model.nbody - 1)
        pose = np.concatenate([position, quaternion[[1, 2, 3, 0]]])
        return Posture(joints, pose, flange, data.xpos[2:].copy(), jacobian)

    def solve(self, start: Posture, motion: Array) -> Array:
        """The joint change that moves the tool by a small shift and rotation vector (6,).

        Damped least squares from `start`, so the result stays on its branch. A spare joint is
        drawn towards home in proportion to the motion, so a tool at rest leaves the arm at rest.
        """
        pull = POSTURE_GAIN * min(1.0, 100 * np.abs(motion).max()) * (self.home - start.joints)
        if len(pull) == len(motion):
            pull[:] = 0
        change = pull + _least_squares(start.jacobian, motion - start.jacobian @ pull)
        reached = self.forward(start.joints + change)
        remaining = motion - tool_error(reached.tool_pose, start.tool_pose)
        return change + _least_squares(reached.jacobian, remaining)

    def reach(self, posture: Posture, pose: Array, steps: int = 20) -> tuple[Posture, float]:
        """The posture that small steps towards a tool pose lead to, and the largest error left."""
        for _ in range(steps):
            error = tool_error(pose, posture.tool_pose)
            if (size := float(np.abs(error).max())) < 1e-4:
                break
            change = self.solve(posture, error * min(1, 0.05 / size))
            posture = self.forward(posture.joints + change)
        return posture, size


def _least_squares(jacobian: Array, motion: Array) -> Array:
    return jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPER, motion)
