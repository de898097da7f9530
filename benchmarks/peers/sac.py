"""Stable-Baselines3's SAC as a learner: `config_dir=benchmarks/peers learner=sac`."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger

from rl_robot.learners.base import Experience, Problem
from rl_robot.policies.residual import Actor


class Spaces(gymnasium.Env):
    """The shapes alone. It is never stepped, since episodes arrive whole."""

    def __init__(self, problem: Problem) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (problem.features,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (problem.axes,))


def fill(model: Any, experience: Experience) -> None:
    """Adds an episode to a model's own replay buffer."""
    features, action, reward, discount = (column[:, None] for column in experience)
    for row in range(1, len(features)):
        transition = features[row - 1], features[row], action[row], reward[row], 1 - discount[row]
        model.replay_buffer.add(*transition, [{}])


class Sac:
    """Its networks, buffer and `train` are the library's. Its actor is copied out to act."""

    def __init__(
        self,
        problem: Problem,
        hidden: int,
        warm_up_episodes: int,
        updates_per_step: int,
        **settings: Any,
    ) -> None:
        self.model = SAC(
            "MlpPolicy",
            Spaces(problem),
            policy_kwargs={"net_arch": [hidden, hidden]},
            device=problem.device,
            **settings,
        )
        self.model.set_logger(Logger(None, []))
        sizes = [problem.features, hidden, hidden, 2 * problem.axes]
        self._actor = Actor(sizes, layer_norm=False, axes=problem.axes).requires_grad_(False)
        self._warm_up, self._updates = warm_up_episodes, updates_per_step * problem.steps
        self._episodes = 0

    def remember(self, experience: Experience) -> None:
        self._episodes += 1
        fill(self.model, experience)

    def learn(self, rng: np.random.Generator) -> Mapping[str, float]:
        if self._episodes < self._warm_up:
            return {}
        self.model.set_random_seed(int(rng.integers(2**31)))
        self.model.train(self._updates, self.model.batch_size)
        logged = self.model.logger.name_to_value
        return {name: float(logged[f"train/{name}"]) for name in ("critic_loss", "actor_loss")}

    def policy(self) -> Actor:
        theirs = self.model.actor
        layers = [[theirs.latent_pi[0]], [theirs.latent_pi[2]], [theirs.mu, theirs.log_std]]
        with torch.no_grad():
            for index, heads in enumerate(layers):
                self._actor.weights[index].copy_(torch.cat([head.weight for head in heads]).T)
                self._actor.biases[index].copy_(torch.cat([head.bias for head in heads]))
        return self._actor

    def state_dict(self) -> dict[str, Any]:
        return {"parameters": self.model.get_parameters(), "entropy": self.model.log_ent_coef}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state["parameters"])
        if state["entropy"] is not None:
            self.model.log_ent_coef.data.copy_(state["entropy"])
