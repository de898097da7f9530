"""Rewards that need no task: each pays a skill for the states that it reaches."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_robot.data.types import Array
from rl_robot.nets.mlp import Mlp

LATENT, KL_WEIGHT = 8, 0.5
NEIGHBOURS = 12
SPREAD_RATE = 0.01


class Reached(NamedTuple):
    """A batch of observations, the same standardised, and the codes of the skills behind them."""

    observations: Tensor
    states: Tensor
    codes: Tensor


class Paid(NamedTuple):
    reward: Tensor
    """(B,), with no gradient."""
    loss: Tensor
    """Of the reward's own networks."""


class Intrinsic(nn.Module, ABC):
    """Its `reader` tries to give, from a state, the code of the skill that reached it."""

    def __init__(self, states: int, codes: int, hidden: int) -> None:
        super().__init__()
        self.reader = Mlp([states, hidden, hidden, codes])

    @abstractmethod
    def pay(self, reached: Reached, rng: np.random.Generator) -> Paid: ...

    @abstractmethod
    def best_code(self, reached: Reached, rewards: Tensor) -> Tensor:
        """The one that should earn most of the task's own reward."""


class Diayn(Intrinsic):
    """log q(z|s) + log K, where q is a classifier of the K skills."""

    def pay(self, reached: Reached, rng: np.random.Generator) -> Paid:
        logits, skills = self.reader(reached.states)[0], reached.codes.argmax(1)
        surprise = functional.cross_entropy(logits, skills, reduction="none")
        return Paid(math.log(logits.shape[1]) - surprise.detach(), surprise.mean())

    def best_code(self, reached: Reached, rewards: Tensor) -> Tensor:
        means = (rewards @ reached.codes / reached.codes.sum(0)).nan_to_num(-math.inf)
        return functional.one_hot(means.argmax(), len(means)).float()


class Smm(Diayn):
    """log p*(s) - log p(s|z) + log q(z|s) + log K, with a weight on each of the first two.

    The prior p* is min(1, 1 / distance to the goal), or flat if there is none. The squared error
    of a VAE that is given z stands for -log p(s|z).
    """

    goal: Tensor

    def __init__(
        self,
        states: int,
        codes: int,
        hidden: int,
        goal: Array,
        goal_weight: float,
        density_weight: float,
    ) -> None:
        if min(goal_weight, density_weight) < 0:
            raise ValueError("goal_weight and density_weight begin at 0")
        super().__init__(states, codes, hidden)
        self._goal_weight, self._density_weight = goal_weight, density_weight
        self.register_buffer("goal", torch.tensor(goal, dtype=torch.float32), persistent=False)
        self.encoder = Mlp([states + codes, hidden, 2 * LATENT], layer_norm=False)
        self.decoder = Mlp([LATENT + codes, hidden, states], layer_norm=False)

    def pay(self, reached: Reached, rng: np.random.Generator) -> Paid:
        observations, states, codes = reached
        mean, log_std = self.encoder(torch.cat([states, codes], 1))[0].chunk(2, 1)
        noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(mean.device)
        std = log_std.clamp(max=2).exp()
        rebuilt = self.decoder(torch.cat([mean + std * noise, codes], 1))[0]
        error = (rebuilt - states).square().sum(1)
        divergence = ((mean.square() + std.square() - 1) / 2 - log_std.clamp(max=2)).sum(1)
        distance = (observations[:, : len(self.goal)] - self.goal).norm(dim=1)
        told, prior = super().pay(reached, rng), -distance.clamp(min=1).log()
        reward = self._goal_weight * prior + self._density_weight * error.detach() + told.reward
        return Paid(reward, told.loss + (error + KL_WEIGHT * divergence).mean())


class Aps(Intrinsic):
    """w . phi(s) + log(1 + distance to the nearest neighbours), among features phi of length 1.

    The distance is in units of its running mean.
    """

    spread: Tensor

    def __init__(self, states: int, codes: int, hidden: int) -> None:
        super().__init__(states, codes, hidden)
        self.register_buffer("spread", torch.zeros(()))

    def pay(self, reached: Reached, rng: np.random.Generator) -> Paid:
        features = self._features(reached)
        aligned = (features * reached.codes).sum(1)
        with torch.no_grad():
            count = min(NEIGHBOURS + 1, len(features))
            cosines = (features @ features.T).topk(count).values[:, 1:]  # the first is itself
            distance = (2 - 2 * cosines).clamp(min=0).sqrt().mean(1)
            self.spread.lerp_(distance.mean(), torch.where(self.spread > 0, SPREAD_RATE, 1.0))
            reward = aligned + (distance / (self.spread + 1e-8)).log1p()
        return Paid(reward, -aligned.mean())

    def best_code(self, reached: Reached, rewards: Tensor) -> Tensor:
        """By least squares, about the means, so that a constant added to rewards does nothing."""
        features = self._features(reached)
        features = features - features.mean(0)
        ridge = 1e-3 * len(features) * torch.eye(features.shape[1], device=features.device)
        moments = features.T @ (rewards - rewards.mean())
        fitted = torch.linalg.solve(features.T @ features + ridge, moments)
        return functional.normalize(fitted, dim=0)

    def _features(self, reached: Reached) -> Tensor:
        return functional.normalize(self.reader(reached.states)[0], dim=1)
