"""Implicit Q-learning (Kostrikov, Nair and Levine, 2021), which never values an untried action."""

import math

import torch
from torch import Tensor, nn

from rl_robot.learners.bc import OfflineLearner, Shapes
from rl_robot.nets.gaussian import bounded_log_std, surprise
from rl_robot.nets.step import Target

LOG_STD = (-5.0, 2.0)
LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class ImplicitQ(OfflineLearner):
    """V takes an expectile of the smaller target Q, and Q regresses on reward + discount x V'.

    The actor is a Gaussian, fitted to the data's actions with weights exp(temperature x (Q - V)).
    """

    needs_rewards = True

    def __init__(
        self,
        shapes: Shapes,
        lr: float,
        tau: float,
        expectile: float,
        temperature: float,
        max_weight: float,
    ) -> None:
        if not (0 < expectile < 1 and 0 < tau <= 1 and temperature >= 0 and max_weight > 0):
            raise ValueError("expectile and tau must lie between 0 and 1, and the others above 0")
        self._expectile = expectile
        self._temperature, self._max_weight = temperature, max_weight
        critic = shapes.network(shapes.features + shapes.actions, 1, 2)
        target, value = Target(critic, tau), shapes.network(shapes.features, 1, 1)
        spread = nn.ParameterList([torch.zeros(shapes.actions)])
        super().__init__(shapes, lr, critic=critic, target=target, value=value, spread=spread)
        self._follow = target.follow

    def losses(
        self, features: Tensor, action: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> dict[str, Tensor]:
        nets, pair = self.nets, torch.cat([features, action.clamp(-1, 1)], -1)
        with torch.no_grad():
            wanted = reward + discount * nets["value"](following).flatten()
            smaller = nets["target"](pair).amin(0).flatten()
        advantage = smaller - nets["value"](features).flatten()
        side = torch.where(advantage < 0, 1 - self._expectile, self._expectile)
        weight = (self._temperature * advantage.detach()).exp().clamp(max=self._max_weight)
        missed = action - nets["actor"](features).squeeze(0).tanh()
        unlikely = (
            surprise(missed, bounded_log_std(nets.get_parameter("spread.0"), *LOG_STD))
            + LOG_ROOT_2_PI
        )
        return {
            "critic_loss": (nets["critic"](pair).squeeze(-1) - wanted).square().mean(1).sum(),
            "value_loss": (side * advantage.square()).mean(),
            "actor_loss": (weight * unlikely.sum(-1)).mean(),
        }

    def _update(self, *columns: Tensor) -> dict[str, Tensor]:
        losses = super()._update(*columns)
        self._follow()
        return losses
