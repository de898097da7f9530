"""Where the arm may be: the part of the safety envelope that does not depend on time."""

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import SafetyConfig
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics, Posture

CURVE_MARGIN_M = 0.002
"""Kept from the box and the table, for the tool's path to bow into between checked postures."""
JOINT_MARGIN_RAD = 0.02
LINK_RADIUS_M = 0.05
BASE_CLEARANCE_M = 0.15
FINGER_HALF_SPAN_M = (0.05, 0.011)
GRIPPER_BODY_M = (
    *((z_m, 0.0375, 0.0375) for z_m in (0.0, 0.05)),
    *((z_m, 0.078, 0.016) for z_m in (0.085, 0.115)),
)
"""Rectangles that hold a 2F-85 between them: along the flange's z, and half of x and of y."""
MIN_SINGULAR_VALUE = 0.03
"""Of the Jacobian. Staying above it keeps the elbow and the wrist on their branches."""


class Workspace:
    def __init__(self, kinematics: Kinematics, safety: SafetyConfig) -> None:
        low, high, table = safety.workspace_min_m, safety.workspace_max_m, safety.table_height_m
        if low is None or high is None or table is None:
            raise UserError(
                "a real arm has no default workspace: give safety.workspace_min_m=[x,y,z], "
                "safety.workspace_max_m=[x,y,z] and safety.table_height_m, in the base frame"
            )
        self._kinematics = kinematics
        self._low = np.array(low) + CURVE_MARGIN_M
        self._high = np.array(high) - CURVE_MARGIN_M
        if np.any(self._low >= self._high):
            raise UserError(f"safety.workspace_min_m {low} is not below workspace_max_m {high}")
        self._floor = table + CURVE_MARGIN_M
        self._names = [
            *(f"the workspace's {side} {axis}" for side in ("lowest", "highest") for axis in "xyz"),
            "the table, with the gripper",
            "the table, with a link",
            "the arm's own base",
            *(f"the limit of {name}" for name in kinematics.names),
            "a singular posture",
        ]

    def margins(self, posture: Posture) -> Array:
        """How far inside each bound the posture is. Negative is outside."""
        tool, joints, kinematics = posture.tool_pose[:3], posture.joints, self._kinematics
        clearances = [
            lowest_gripper_m(kinematics, posture) - self._floor,
            posture.link_origins[2:, 2].min() - LINK_RADIUS_M - self._floor,
            min(np.hypot(*tool[:2]), np.hypot(*posture.flange[:2, 3])) - BASE_CLEARANCE_M,
        ]
        limits = np.minimum(joints - kinematics.lower, kinematics.upper - joints) - JOINT_MARGIN_RAD
        singular = np.linalg.svd(posture.jacobian, compute_uv=False)[-1:] - MIN_SINGULAR_VALUE
        return np.concatenate([tool - self._low, self._high - tool, clearances, limits, singular])

    def breach(self, posture: Posture, tolerance: float = 0.0) -> str:
        """The bound that the posture is furthest past, or "" if it is within them all."""
        margins = self.margins(posture)
        return self._names[margins.argmin()] if margins.min() < -tolerance else ""

    def clip(self, position: Array, posture: Posture) -> Array:
        """The nearest tool position in the box that keeps this posture's gripper off the table."""
        slack = CURVE_MARGIN_M / 2  # so that the tool slides along a wall and does not stick to it
        low = self._low.copy()
        low[2] = max(
            low[2],
            self._floor + posture.tool_pose[2] - lowest_gripper_m(self._kinematics, posture),
        )
        return np.minimum(np.maximum(position, low + slack), self._high - slack)


def lowest_gripper_m(kinematics: Kinematics, posture: Posture) -> float:
    """A gripper that is nearly level reaches the table with its body or knuckles first."""
    x, y, along, height = posture.flange[2].tolist()
    body_m = min(
        along * min(z_m, kinematics.fingertip_m) - abs(x) * x_m - abs(y) * y_m
        for z_m, x_m, y_m in GRIPPER_BODY_M
    )
    return float(min(height + body_m, lowest_fingertip_m(kinematics, posture)))


def lowest_fingertip_m(kinematics: Kinematics, posture: Posture) -> float:
    """The height of the lowest corner of the open fingers, or of the tool point below them."""
    *sideways, along, height = posture.flange[2].tolist()
    corner_m = height + along * kinematics.fingertip_m - np.abs(sideways) @ FINGER_HALF_SPAN_M
    return float(min(corner_m, posture.tool_pose[2]))
