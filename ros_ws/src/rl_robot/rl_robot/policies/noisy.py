"""Exploration for an agent that has none of its own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.agent import Agent, load_agent
from rl_robot.policies.drift import Drift


class Noisy(Agent):
    """Carries another agent's weights whole, and adds noise to what that one does."""

    packed: Tensor

    def __init__(self, spaces: Spaces, size: int, std: float) -> None:
        super().__init__(spaces, size=size, std=std)
        self.register_buffer("packed", torch.zeros(size, dtype=torch.uint8))
        self._std, self._inner = std, list[Agent]()

    @classmethod
    def around(cls, weights: bytes, std: float) -> bytes:
        noisy = cls(load_agent(weights).spaces, len(weights), std)
        noisy.packed.numpy()[:] = np.frombuffer(weights, np.uint8)
        return noisy.to_weights()

    def begin(self, asks: Sequence[Ask]) -> None:
        self._inner = self._inner or [load_agent(self.packed.numpy().tobytes())]  # type: ignore[list-item]
        self._inner[0].begin(asks)
        self._drift = Drift(asks, self.spaces.low.size)

    def act(self, observations: Array) -> dict[str, Array]:
        columns, (_, low, high) = self._inner[0].act(observations), self.spaces
        noise = self._drift.bounded(self._std) * (high - low) / 2
        return columns | {"action": (columns["action"] + noise).clip(low, high)}
