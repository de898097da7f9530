"""Implicit Q-learning (Kostrikov, Nair and Levine, 2021), which never values an untried action."""

import copy
import math

import torch
from torch import Tensor, nn

from rl_robot.learners.bc import OfflineLearner, Spaces
from rl_robot.nets.step import Follower

LOG_STD = (-5.0, 2.0)


class ImplicitQ(OfflineLearner):
    """V takes an expectile of the smaller target Q, and Q regresses on reward + discount x V'.

    The actor is a Gaussian, fitted to the data's actions with weights exp(temperature x (Q - V)).
    """

    needs_rewards = True

    def __init__(
        self,
        spaces: Spaces,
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
        critic = spaces.network(spaces.features + spaces.actions, 1, 2)
        target = copy.deepcopy(critic).requires_grad_(False)
        value = spaces.network(spaces.features, 1, 1)
        self._spread = nn.ParameterList([torch.zeros(spaces.actions)])
        super().__init__(spaces, lr, critic=critic, target=target, value=value, spread=self._spread)
        self._follow = Follower(target, critic, tau)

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
        log_std = LOG_STD[0] + (LOG_STD[1] - LOG_STD[0]) * self._spread[0].sigmoid()
        missed = (action - nets["actor"](features).squeeze(0).tanh()) * (-log_std).exp()
        surprise = (missed.square() / 2 + (log_std + math.log(2 * math.pi) / 2)).sum(-1)
        return {
            "critic_loss": (nets["critic"](pair).squeeze(-1) - wanted).square().mean(1).sum(),
            "value_loss": (side * advantage.square()).mean(),
            "actor_loss": (weight * surprise).mean(),
        }

    def _update(self, *columns: Tensor) -> dict[str, Tensor]:
        losses = super()._update(*columns)
        self._follow()
        return losses
