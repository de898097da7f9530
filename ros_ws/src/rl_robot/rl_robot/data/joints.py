"""What passes between the arm's controller and a driver, real or simulated."""

from collections.abc import Sequence
from dataclasses import dataclass

from rl_robot.data.types import Array


@dataclass(frozen=True)
class JointReading:
    """A driver's report: any order of joints, with others among them, and perhaps no efforts."""

    stamp_ns: int
    names: Sequence[str]
    position: Sequence[float]
    effort: Sequence[float]
    velocity: Sequence[float] = ()


@dataclass(frozen=True)
class Trajectory:
    """Points for the trajectory controller, timed from receipt. Arrays are (points, joints)."""

    names: Sequence[str]
    times_ns: Sequence[int]
    positions: Array
    velocities: Array
