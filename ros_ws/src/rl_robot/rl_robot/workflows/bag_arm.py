"""The arm in a bag: which model it is, and what its rows say of its tool and its gripper."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import RobotConfig
from rl_robot.data.formats.bag_streams import Row
from rl_robot.data.formats.bag_topics import arm_prefixes, gripper_joint
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.models import GRIPPER_CLOSED_RAD, MODELS

OTHER_ARMS = re.compile(r"iiwa|lbr|[jm][12][ns][467]s[23]00")
"""KUKA's and Kinova's Gen2, which number their joints as a Gen3 does, after such a prefix."""
LIMIT_SLACK_RAD = 0.1
GRIPPER_MOVED, GRIPPER_STILL = 0.03, 0.005
"""Changes in the opening: one that is more than noise, and one a step that is less than motion."""


class BagArm:
    def __init__(self, robot: RobotConfig, names: Sequence[str]) -> None:
        """`names` are all the joints in the arm's topic."""
        self.robot = _fitted(robot, names)
        self._kinematics = Kinematics(self.robot)
        self.joints = self._kinematics.names

    def sensed(self, rows: Sequence[Row]) -> dict[str, Array]:
        kinematics = self._kinematics
        joints = [kinematics.home]
        for row in rows:
            joints.append(kinematics.nearest_turn(row.position, joints[-1]))
        return {
            "joint_position": np.array(joints[1:]),
            "joint_effort": np.array([row.effort for row in rows]),
            "tool_pose": np.array([kinematics.forward(angles).tool_pose for angles in joints[1:]]),
            "gripper": _opening(np.array([row.gripper_rad for row in rows])),
        }

    def actions(self, rows: Sequence[Row], sensed: dict[str, Array]) -> Array:
        """What was commanded, or else what was reached."""
        poses = sensed["tool_pose"].copy()
        for index, row in enumerate(rows[1:], 1):
            if row.target is not None:
                poses[index] = self._kinematics.forward(row.target).tool_pose
        return np.column_stack([poses, _gripper_goals(sensed["gripper"])])

    def check_limits(self, joints: Array) -> None:
        """Many arms have a `joint_1`, and our kinematics would misplace another's tool."""
        kinematics, model = self._kinematics, self.robot.model
        angles = np.angle(np.exp(1j * joints))
        beyond = np.maximum(kinematics.lower - angles, angles - kinematics.upper) > LIMIT_SLACK_RAD
        beyond |= ~kinematics.continuous & (np.abs(joints) > 2 * np.pi + LIMIT_SLACK_RAD)
        for index in np.flatnonzero(beyond.mean(axis=0) > 0.1):
            raise UserError(
                f"{kinematics.names[index]} is at "
                f"{joints[beyond[:, index], index][0]:.2f} rad, which a {model} cannot reach; "
                "it is another arm (see robot.model), or its angles are not radians"
            )


def guess_model(names: Sequence[str], fingers: Sequence[str]) -> dict[str, str]:
    """The model, where the joints tell it: without their grippers, the two 6-DoF arms are alike."""
    if len(prefixes := arm_prefixes(names)) != 1:
        return {}
    if f"{prefixes[0]}joint_7" in names:
        return {"model": "gen3"}
    if not (gripper := gripper_joint(fingers, "")):
        return {}
    return {
        "model": "gen3_lite" if gripper.endswith(MODELS["gen3_lite"].gripper_joint) else "gen3_6dof"
    }


def _fitted(robot: RobotConfig, names: Sequence[str]) -> RobotConfig:
    prefixes = arm_prefixes(names)
    if robot.joint_prefix not in prefixes:
        if len(prefixes) > 1 or robot.joint_prefix:
            raise UserError(f"give robot.joint_prefix= one of: {', '.join(map(repr, prefixes))}")
        robot = replace(robot, joint_prefix=prefixes[0])
    if OTHER_ARMS.search(robot.joint_prefix):
        raise UserError(f"{robot.joint_prefix}joint_1 is not a joint of {', '.join(MODELS)}")
    count = 6 + (f"{robot.joint_prefix}joint_7" in names)
    if robot.model not in (fits := [k for k, arm in MODELS.items() if len(arm.home_deg) == count]):
        raise UserError(f"its arm has {count} joints; give robot.model={' or '.join(fits)}")
    return robot


def _opening(closed_rad: Array) -> Array:
    """A row that has no reading takes its neighbours'. With none at all, the gripper is open."""
    if not (known := np.flatnonzero(np.isfinite(closed_rad))).size:
        return np.ones(len(closed_rad))
    filled = np.interp(np.arange(len(closed_rad)), known, closed_rad[known])
    return np.asarray(np.clip(1 - filled / GRIPPER_CLOSED_RAD, 0, 1))


def _gripper_goals(opening: Array) -> Array:
    """Fingers that closed and stopped are holding something, and must be told to go on closing."""
    goals, anchor, closing = opening.copy(), opening[0], False
    for index in range(1, len(opening)):
        if abs(opening[index] - anchor) > GRIPPER_MOVED:
            closing, anchor = opening[index] < anchor, opening[index]
        if closing and abs(opening[index] - opening[index - 1]) < GRIPPER_STILL:
            goals[index] = 0
    return goals
