"""Dynamic time warping: the cheapest matching that keeps both paths in order."""

import numpy as np
from scipy.spatial.distance import cdist

from rl_robot.data.types import Array
from rl_robot.rewards.base import Matcher


class TimeWarp(Matcher):
    """Each step of the demonstration has equal mass, shared by the steps matched to it.

    So a step has one reward however often the warp visits it, and lingering earns no more.
    """

    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        cost = cdist(path, target)
        least = _least_costs(cost)
        plan, (i, j) = np.zeros_like(cost), cost.shape
        while i and j:
            plan[i - 1, j - 1] = 1
            i, j = min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=least.item)
        return plan / (plan.sum(axis=0) * len(target)), cost


def _least_costs(cost: Array) -> Array:
    """(T+1, M+1): the cost of the best warp of the first i steps onto the first j.

    A run along a row costs a difference of cumulative sums, so each row is one running minimum.
    """
    least = np.full(np.add(cost.shape, 1), np.inf)
    least[0, 0] = 0
    for i, (row, summed) in enumerate(zip(cost, cost.cumsum(axis=1), strict=True)):
        entering = np.minimum(least[i, :-1], least[i, 1:]) + row
        least[i + 1, 1:] = summed + np.minimum.accumulate(entering - summed)
    return least
