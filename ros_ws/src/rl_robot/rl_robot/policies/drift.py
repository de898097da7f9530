"""Noise that is correlated in time. White noise would leave a robot where it is."""

from collections.abc import Sequence

import numpy as np

from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array


class Drift:
    """Standard normal, from each episode's own stream. A step keeps `correlation` of the last."""

    def __init__(self, asks: Sequence[Ask], actions: int, correlation: float = 0.9) -> None:
        self.rngs = [generator(ask.seed, "noise") for ask in asks]
        self._actions, self._kept = actions, correlation
        self._noise = self._draw()

    def step(self) -> Array:
        """(episodes, actions)."""
        self._noise = self._kept * self._noise + np.sqrt(1 - self._kept**2) * self._draw()
        return self._noise

    def bounded(self, std: float) -> Array:
        """A step, for an agent's outputs, which are from -1 to 1."""
        return (std * self.step()).clip(-1, 1).astype(np.float32)

    def _draw(self) -> Array:
        return np.array([rng.standard_normal(self._actions) for rng in self.rngs])
