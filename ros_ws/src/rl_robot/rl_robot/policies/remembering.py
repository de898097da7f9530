"""An agent that acts on a window of its latest observations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.nets.transformer import Transformer
from rl_robot.policies.agent import Agent
from rl_robot.policies.drift import Drift

MAX_INPUT = 10.0
"""In deviations: a feature that hardly varied in training must not swamp the others."""


class Remembering(Agent):
    """A Gaussian about a tanh mean, in [-1, 1]. Its noise keeps `correlation` of itself a step.

    Exploring, it also gives each `sample` as it was before any clipping, and its `log_prob`.
    """

    def __init__(self, spaces: Spaces, correlation: float = 0.0, **sizes: int) -> None:
        super().__init__(spaces, correlation=correlation, **sizes)
        if not 0 <= correlation <= 1:
            raise ValueError("correlation must be from 0 to 1")
        self.net = Transformer(spaces.shape, spaces.low.size, **sizes)
        self.log_std = nn.Parameter(torch.zeros(spaces.low.size))
        self._kept = correlation

    def begin(self, asks: Sequence[Ask]) -> None:
        self._exploring = np.array([[ask.explore] for ask in asks])
        self._drift, self._tokens = Drift(asks, self.spaces.low.size, self._kept), list[Tensor]()

    @torch.inference_mode()
    def act(self, observations: Array) -> dict[str, Array]:
        self._tokens = [*self._tokens, self.net.embed(self.inputs(observations))]
        del self._tokens[: -self.net.window]
        each = torch.arange(len(observations), device=self.mean.device)
        last = torch.full_like(each, len(self._tokens) - 1)
        mean = self.net(torch.stack(self._tokens, 1), each, last).tanh().cpu().numpy()
        if not self._exploring.any():
            return {"action": self.actions(mean)}
        noise, log_std = self._drift.step() * self._exploring, self.log_std.detach().cpu().numpy()
        sample = (mean + np.exp(log_std) * noise).astype(np.float32)
        log_prob = -(noise**2 / 2 + log_std).sum(1).astype(np.float32)
        return {"action": self.actions(sample), "sample": sample, "log_prob": log_prob}

    def inputs(self, observations: Array) -> Tensor:
        return super().inputs(observations).clamp(-MAX_INPUT, MAX_INPUT)

    def log_prob(self, outputs: Tensor, samples: Tensor) -> Tensor:
        """Of samples, given what `net` gave. Like `act`, it leaves out the constant."""
        noise = (samples - outputs.tanh()) / self.log_std.exp()
        return -(noise.square() / 2 + self.log_std).sum(1)
