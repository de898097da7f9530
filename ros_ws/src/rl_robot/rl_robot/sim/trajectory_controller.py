"""A stand-in for ros2_control's joint trajectory controller, with Kinova's settings."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import PPoly

from rl_robot.data.joints import Trajectory
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics


def wrapped(angles: Array) -> Array:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


class TrajectoryController:
    """Like the real one, it checks neither limits nor NaN, and holds the last point for ever."""

    def __init__(self, kinematics: Kinematics, distro: str) -> None:
        self._kinematics, self._distro = kinematics, distro
        self.hold(kinematics.home)

    def hold(self, joints: Array) -> None:
        self._spline: PPoly | None = None
        self._final, self._start_ns, self._length_s = joints.copy(), 0, 0.0

    def rejection(self, trajectory: Trajectory, start_ns: int, now_ns: int) -> str:
        """Why the real controller would refuse a trajectory that starts at `start_ns`, or ""."""
        times, names = trajectory.times_ns, self._kinematics.names
        shape = (len(times), len(names))
        if sorted(trajectory.names) != sorted(names):
            return f"its joints are not exactly {', '.join(names)}"
        if not times:
            return "it has no points"
        if trajectory.positions.shape != shape or trajectory.velocities.shape not in (
            shape,
            (len(times), 0),
        ):
            return "a point's arrays do not match its joints"
        if any(later <= earlier for earlier, later in pairwise(times)):
            return "its times do not increase"
        if start_ns + times[-1] < now_ns:
            return "it ends in the past"
        if self._distro != "humble" and (abs(trajectory.velocities[-1]) > 1e-7).any():
            return "it ends with a velocity"
        return ""

    def follow(self, trajectory: Trajectory, start_ns: int, joints: Array, speeds: Array) -> None:
        """Replaces the running trajectory. The first segment starts at the *measured* state."""
        order = [trajectory.names.index(name) for name in self._kinematics.names]
        points = trajectory.positions[:, order]
        if self._distro == "humble":  # it knows only the wrapped reading, and takes no short way
            points = points + (joints - wrapped(joints))
        else:
            points = points + (self._kinematics.nearest_turn(points[0], joints) - points[0])
        times = np.array([0, *trajectory.times_ns]) / 1e9
        times[0] = min(0.0, times[1] - 1e-9)  # a point at time zero is a jump
        points = np.concatenate([joints[None], points])
        spans = (times[1:] - times[:-1])[:, None]
        slopes = (points[1:] - points[:-1]) / spans
        terms = [slopes]
        if trajectory.velocities.size:  # SciPy's own Hermite spline raises on a NaN
            ends = np.concatenate([speeds[None], trajectory.velocities[:, order]])
            bend = (ends[:-1] + ends[1:] - 2 * slopes) / spans
            terms = [bend / spans, (slopes - ends[:-1]) / spans - bend, ends[:-1]]
        self._spline = PPoly.construct_fast(np.array([*terms, points[:-1]]), times)
        self._final, self._start_ns, self._length_s = points[-1], start_ns, times[-1]

    def sample(self, times_ns: Array) -> tuple[Array, Array]:
        """The commanded positions and velocities, each (times, joints)."""
        times = (times_ns - self._start_ns) / 1e9
        if self._spline is None:
            positions = np.tile(self._final, (len(times), 1))
            return positions, np.zeros_like(positions)
        clipped = times.clip(0, self._length_s)
        return self._spline(clipped), self._spline(clipped, 1) * (clipped == times)[:, None]
