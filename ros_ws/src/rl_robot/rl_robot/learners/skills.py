"""The actor-critic, learning skills from a reward that is worked out afresh for each batch."""

import numpy as np
import torch
from torch import Tensor

from rl_robot.data.replay import Batch
from rl_robot.data.types import Array
from rl_robot.learners.actor_critic import OffPolicy
from rl_robot.learners.intrinsic import Intrinsic, Reached
from rl_robot.nets.step import Adam
from rl_robot.policies.skilled import Skilled

ACTOR_EVERY = 2


class SkillLearner(OffPolicy):
    """A batch's features are an observation and then a code. Its own rewards are not learned from.

    A value is a discounted *mean* of rewards, in which a terminal state lasts for ever. So a
    constant added to the reward makes ending an episode neither better nor worse.
    """

    def __init__(self, agent: Skilled, reward: Intrinsic, lr: float, tau: float) -> None:
        hidden, successors = agent.settings["hidden"], agent.settings["directions"]
        super().__init__(agent.actor, hidden, lr, lr, tau, successors=successors)
        self.agent, self.reward, self.reward_adam = agent, reward, Adam(reward.parameters(), lr)

    def update(self, batch: Batch, index: int, rng: np.random.Generator) -> dict[str, Tensor]:
        start, reached = self._read(batch.features), self._read(batch.following)
        action, discount = self._tensor(batch.action), self._tensor(batch.discount)[:, None]
        reward, loss = self.reward.pay(reached, rng)
        metrics = {"intrinsic_reward": reward.mean()}
        metrics["intrinsic_loss"] = self.reward_adam.descend(loss)
        columns = [start.states, start.codes, action, (1 - discount) * reward[:, None], discount]
        no_noise = torch.zeros_like(action)
        rows = torch.cat([*columns, reached.states, reached.codes, no_noise, no_noise], 1)
        metrics["critic_loss"] = self._critic_step(rows)
        if index % ACTOR_EVERY == 0:
            self._actor_step(rows)
        return metrics

    @torch.no_grad()
    def favour(self, recent: Batch) -> None:
        """Makes the agent's usual skill the one that the task's own rewards speak for."""
        agent, rewards = self.agent, self._tensor(recent.reward)
        code = self.reward.best_code(self._read(recent.following), rewards)
        if not self._successors:
            agent.usual.copy_(code.argmax())
        elif rewards.max() > rewards.min() and code.any():
            agent.codes[0] = code

    def _read(self, features: Array) -> Reached:
        agent = self.agent
        observations, codes = self._tensor(features).tensor_split([len(agent.mean)], 1)
        return Reached(observations, (observations - agent.mean) / agent.scale, codes)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.agent.mean.device)
