"""What a commander says to the arm, and hears back."""

import enum
from dataclasses import dataclass

from rl_robot.data.types import Array


class Mode(enum.IntEnum):
    MOVE = 0
    HOME = 1
    HOLD = 2


@dataclass(frozen=True)
class ArmStatus:
    stamp_ns: int
    joint_position: Array
    joint_effort: Array
    tool_pose: Array
    gripper: float
    at_home: bool
    stop_reason: str
    executed: Array
    """(8,): the last command, after the safety limits; between motions, where the arm is."""
