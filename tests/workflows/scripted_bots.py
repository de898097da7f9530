"""Scripted episodes of point_bot, so that a planner's failure is not that of the skills."""

from pathlib import Path

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.data.dataset import Dataset
from rl_robot.data.stepping import Ask
from rl_robot.sim.point_bot import GOAL, PointBot
from rl_robot.workflows.rollouts import play_together

OVER = ((70, 105), (105, 105), GOAL)
BLOCK = ((87, 75),)


class Waypoints:
    def __init__(self, *points):
        self._points = np.array(points)

    def begin(self, asks):
        self._rng, self._next = np.random.default_rng(asks[0].seed), np.zeros(len(asks), int)

    def act(self, observations):
        away = self._points[self._next] - observations
        self._next += (abs(away).max(1) < 6) & (self._next < len(self._points) - 1)
        steps = 2.5 * away / abs(away).max(1, keepdims=True).clip(2.5)
        return {"action": (steps + self._rng.normal(0, 0.8, steps.shape)).clip(-3, 3)}


def scripted(root: Path, successes: int = 30, violations: int = 100) -> Path:
    """Some go over the block to the goal, and the others into it from anywhere."""
    config, episodes = compose(["task=point_bot"]), []
    for points, count, steps in ((OVER, successes, 65), (BLOCK, violations, 40)):
        if asks := [Ask(n, anywhere=points is BLOCK, steps=steps) for n in range(count)]:
            episodes += play_together([PointBot() for _ in asks], Waypoints(*points), asks, config)
    for index, episode in enumerate(episodes):
        Dataset(root).commit(episode.with_meta(index=index))
    return root
