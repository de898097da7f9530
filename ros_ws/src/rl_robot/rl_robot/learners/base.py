"""What the training loop asks of a learner of residuals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from rl_robot.data.types import Array
from rl_robot.policies.residual import Actor


@dataclass(frozen=True)
class Problem:
    """A learner's first argument."""

    features: int
    limit: Array
    """(7,): `residual.limit`. The axes above zero are free."""
    steps: int
    device: torch.device

    @property
    def axes(self) -> int:
        return int(np.count_nonzero(self.limit))


class Experience(NamedTuple):
    """One episode of T+1 rows. `action` is the residual on the free axes, from -1 to 1."""

    features: Array
    action: Array
    reward: Array
    discount: Array


class Learner(Protocol):
    def remember(self, experience: Experience) -> None:
        """Takes one episode. After a restart all are given again, in order."""

    def learn(self, rng: np.random.Generator) -> Mapping[str, float]:
        """Makes the updates due after one episode, with no randomness but that of `rng`."""

    def policy(self) -> Actor: ...

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values: all that `remember` does not rebuild."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
