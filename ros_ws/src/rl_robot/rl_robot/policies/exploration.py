"""Noise for the residual while it trains."""

from typing import Protocol

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array


class Explorer(Protocol):
    def noise(self, rng: np.random.Generator, episode: int, steps: int, axes: int) -> Array:
        """(steps, axes), to add to the residual in units of its limits, in one episode."""


class PersistentNoise:
    """Changes little within an episode, since an error in pose does not change at all."""

    def __init__(self, std: float, correlation_episodes: float) -> None:
        if std < 0 or correlation_episodes <= 0:
            raise UserError("explorer.std begins at 0, and correlation_episodes must be above 0")
        self._std, self._correlation_episodes = std, correlation_episodes

    def noise(self, rng: np.random.Generator, episode: int, steps: int, axes: int) -> Array:
        kept = np.exp(-1 / (self._correlation_episodes * steps))
        noise = rng.standard_normal((steps, axes))
        for step in range(1, steps):
            noise[step] = kept * noise[step - 1] + np.sqrt(1 - kept**2) * noise[step]
        return noise * self._std


class OrnsteinUhlenbeck:
    """HuDOR's: half of a slow walk from zero while the learner warms up, and then white noise.

    After the warm-up, every second step takes one step of the walk as well.
    """

    THETA, DT = 0.15, 0.01

    def __init__(self, warm_up_episodes: int, sigma: float, std: float) -> None:
        self._warm_up, self._sigma, self._std = warm_up_episodes, sigma, std

    def noise(self, rng: np.random.Generator, episode: int, steps: int, axes: int) -> Array:
        walk = self._sigma * np.sqrt(self.DT) * rng.standard_normal((steps, axes))
        if episode >= self._warm_up:
            walk[1::2] = 0
            return walk + self._std * rng.standard_normal((steps, axes))
        for step in range(1, steps):
            walk[step] += (1 - self.THETA * self.DT) * walk[step - 1]
        return walk / 2
