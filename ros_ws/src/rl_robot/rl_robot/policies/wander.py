"""Play: actions that are noise, and that change slowly enough to get somewhere."""

from collections.abc import Sequence

import numpy as np

from rl_robot.config.schema import SteeringConfig
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.agent import Agent


class Wander(Agent):
    def __init__(self, spaces: Spaces, correlation: float = 0.8, std: float = 0.7) -> None:
        super().__init__(spaces, correlation=correlation, std=std)
        self._kept, self._std = correlation, std

    def begin(self, asks: Sequence[Ask]) -> None:
        self._rngs = [generator(ask.seed, "noise") for ask in asks]
        self._noise = self._draw()

    def act(self, observations: Array) -> dict[str, Array]:
        self._noise = self._kept * self._noise + np.sqrt(1 - self._kept**2) * self._draw()
        return {"action": self.actions(self._std * self._noise)}

    def _draw(self) -> Array:
        return np.array([rng.standard_normal(self.spaces.low.shape) for rng in self._rngs])


def player(spaces: Spaces, steering: SteeringConfig, demo: Demonstration | None) -> Agent:
    return Wander(spaces)
