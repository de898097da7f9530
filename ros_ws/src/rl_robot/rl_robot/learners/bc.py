"""Behaviour cloning, and what the learners from stored data share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rl_robot.data.replay import Batch
from rl_robot.nets.step import Adam, Graphed


class Shapes(NamedTuple):
    """An offline learner's first argument. Actions run from -1 to 1, but noise may pass that."""

    features: int
    actions: int
    network: Callable[[int, int, int], nn.Module]
    """Makes one for so many inputs, outputs and members."""
    device: torch.device


class OfflineLearner(nn.Module, ABC):
    """One Adam step on the sum of some losses. The policy is the tanh of `nets["actor"]`."""

    needs_rewards = False

    def __init__(self, shapes: Shapes, lr: float, **others: nn.Module) -> None:
        if lr <= 0:
            raise ValueError("lr must be above 0")
        super().__init__()
        actor = shapes.network(shapes.features, shapes.actions, 1)
        self.nets = nn.ModuleDict({"actor": actor, **others}).to(shapes.device)
        self._device = shapes.device
        trained = [parameter for parameter in self.nets.parameters() if parameter.requires_grad]
        self.adam, self._step = Adam(trained, lr), Graphed(self._update)

    @abstractmethod
    def losses(
        self, features: Tensor, action: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> dict[str, Tensor]: ...

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        return self._step(*(torch.from_numpy(column).to(self._device) for column in batch))

    def _update(self, *columns: Tensor) -> dict[str, Tensor]:
        return self.adam.descend_sum(self.losses(*columns))

    def policy(self) -> nn.Module:
        return self.nets["actor"]


class BehaviourCloning(OfflineLearner):
    def losses(
        self, features: Tensor, action: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> dict[str, Tensor]:
        mean = self.nets["actor"](features).squeeze(0).tanh()
        return {"actor_loss": nn.functional.mse_loss(mean, action)}
