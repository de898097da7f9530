"""Optimal transport between two paths, with a metric cost and a sense of order."""

import numpy as np
import ot
from scipy.spatial.distance import cdist

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array
from rl_robot.rewards.base import Matcher

MAX_POINTS = 64
"""Longer paths are averaged down to this, which bounds both the work and the tracker's jitter."""
REST_LENGTH = 0.2
"""Time counts as this much travel over a whole path, so that one at rest still has mass."""


class OptimalTransport(Matcher):
    """A path's mass lies where its object travels, and `end_share` of it where it is left.

    Mass spread evenly over time would make a pause cost as much as it does frame by frame.
    The cost of a pair is their distance, plus `time_weight` times the square of the time
    between them, in lengths of the demonstration. That term is the sense of order.
    """

    def __init__(self, end_share: float, time_weight: float) -> None:
        if not 0 <= end_share <= 1 or time_weight < 0:
            raise UserError("reward.end_share must be from 0 to 1, and time_weight 0 or more")
        self._end_share, self._time_weight = end_share, time_weight

    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        rows, mass, poses, times = self._measure(path)
        columns, target_mass, target_poses, target_times = self._measure(target)
        gap = np.subtract.outer(times, target_times) / len(target)
        cost = cdist(poses, target_poses) + self._time_weight * gap**2
        plan = ot.emd(mass, target_mass, cost) / np.outer(np.bincount(rows), np.bincount(columns))
        return plan[rows][:, columns], cost[rows][:, columns]

    def _measure(self, path: Array) -> tuple[Array, Array, Array, Array]:
        """Each step's point; then each point's mass, pose and time in steps."""
        point = np.arange(len(path)) * min(len(path), MAX_POINTS) // len(path)
        _, first, count = np.unique(point, return_index=True, return_counts=True)
        poses = np.add.reduceat(path, first) / count[:, None]
        travel = np.linalg.norm(np.diff(poses, axis=0, prepend=0), axis=1)
        mass = travel + REST_LENGTH / len(poses)
        mass *= (1 - self._end_share) / mass.sum()
        mass[-1] += self._end_share
        return point, mass, poses, first + count
