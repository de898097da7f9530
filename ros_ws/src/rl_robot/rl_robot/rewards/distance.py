"""The per-frame distance, which needs the episode to keep the demonstration's timing."""

import numpy as np
from scipy.spatial.distance import cdist

from rl_robot.data.types import Array
from rl_robot.rewards.base import Matcher


class Distance(Matcher):
    """Step t is matched to step t. The shorter path waits at its end for the longer."""

    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        cost = cdist(path, target)
        plan, steps = np.zeros_like(cost), np.arange(max(cost.shape))
        plan[np.minimum(steps, len(path) - 1), np.minimum(steps, len(target) - 1)] = 1 / len(steps)
        return plan, cost
