"""A deterministic actor and two critics, in the manner of TD3: for residuals and for skills."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_robot.data.replay import Replay
from rl_robot.learners.base import Experience, Problem
from rl_robot.learners.offset_search import OffsetSearch
from rl_robot.nets.mlp import Mlp
from rl_robot.nets.step import Adam, Graphed, Target
from rl_robot.policies.residual import Actor

REPLAY_EPISODES = 300


class OffPolicy(nn.Module):
    """The networks and their updates. A subclass decides what they learn from, and when.

    An update takes rows of a `Batch`'s columns, and then noise for the critics and for the actor.
    With `successors`, a critic gives that many features, and a value is their product with the
    last of its inputs.
    """

    def __init__(
        self,
        actor: Actor,
        hidden: int,
        critic_lr: float,
        actor_lr: float,
        tau: float,
        layer_norm: bool = True,
        pessimistic: bool = False,
        smoothing: float = 0.0,
        anchor: float = 0.0,
        successors: int = 0,
    ) -> None:
        super().__init__()
        self.actor, self._anchor, self._successors = actor, anchor, successors
        self._pessimistic, self._smoothing = pessimistic, smoothing
        features, axes = actor.weights[0].shape[1], actor.axes
        critic = Mlp([features + axes, hidden, hidden, successors or 1], 2, layer_norm)
        self.critic, self.target = critic.to(actor.centre.device), Target(critic, tau)
        self.actor_adam = Adam(actor.parameters(), actor_lr)
        self.critic_adam = Adam(critic.parameters(), critic_lr)
        self._actor_step = Graphed(self._update_actor)
        self._critic_step = Graphed(self._update_critic)
        self._widths = [features, axes, 1, 1, features, axes, axes]

    def _update_critic(self, rows: Tensor) -> Tensor:
        features, action, reward, discount, following, noise, _ = rows.split(self._widths, 1)
        self.target.follow()
        with torch.no_grad():
            chosen = self.actor(following, noise if self._smoothing else None)
            target = reward.addcmul(
                discount, self._pool(self._value(self.target, following, chosen))
            )
        value = self._value(self.critic, features, action)
        return self.critic_adam.descend(functional.mse_loss(value, target.expand_as(value)))

    def _update_actor(self, rows: Tensor) -> Tensor:
        features, *_, noise = rows.split(self._widths, 1)
        action = self.actor(features)
        strayed = torch.linalg.vector_norm(action - self.actor.centre, dim=-1, keepdim=True)
        if self._smoothing:  # the gradient passes straight through the clip
            action = action + ((action + noise).clamp(-1, 1) - action).detach()
        loss = self._anchor * strayed - self._pool(self._value(self.critic, features, action))
        return self.actor_adam.descend(loss.mean())

    def _value(self, critic: Mlp | Target, features: Tensor, action: Tensor) -> Tensor:
        outputs = critic.forward(torch.cat([features, action], -1))
        if not self._successors:
            return outputs
        return (outputs * features[:, -self._successors :]).sum(2, keepdim=True)

    def _pool(self, values: Tensor) -> Tensor:
        return values.amin(0) if self._pessimistic else values.mean(0)

    def policy(self) -> Actor:
        return self.actor


class ActorCritic(OffPolicy):
    """First the search moves the actor's centre, while the critics learn from its episodes.

    Then the actor climbs the critics' mean, less `anchor` times its distance from that centre.
    The distance is not squared, so the actor stays put wherever the critics' slope is less than
    `anchor`, and goes all the way where it is more.
    """

    def __init__(
        self,
        problem: Problem,
        search_episodes: int,
        anchor: float,
        hidden: int,
        batch_size: int,
        updates_per_episode: int,
        critic_lr: float,
        actor_lr: float,
        tau: float,
        lookahead_episodes: float,
        horizon_episodes: float,
        warm_up_episodes: int,
        actor_every: int,
        layer_norm: bool,
        pessimistic: bool,
        smoothing: float,
        reward_scale: float,
    ) -> None:
        if min(actor_every, batch_size) < 1 or updates_per_episode < 0:
            raise ValueError("actor_every and batch_size begin at 1, and updates_per_episode at 0")
        if not (0 < tau <= 1 and min(critic_lr, actor_lr, hidden, horizon_episodes) > 0):
            raise ValueError(
                "tau must be above 0 and at most 1, and the learning rates, hidden and "
                "horizon_episodes above 0"
            )
        if anchor < 0 or reward_scale <= 0:
            raise ValueError("anchor begins at 0, and reward_scale must be above 0")
        self._warm_up, self._actor_every = warm_up_episodes, actor_every
        self._reward_scale, self._episodes = reward_scale, 0
        self._device, self._batch_size = problem.device, batch_size
        self._updates = updates_per_episode
        self._search = OffsetSearch(problem.limit, search_episodes)
        self._replay = Replay(
            REPLAY_EPISODES * problem.steps,
            n_step=max(1, round(lookahead_episodes * problem.steps)),
            discount=math.exp(-1 / (horizon_episodes * problem.steps)),
        )
        actor = Actor([problem.features, hidden, hidden, problem.axes], layer_norm)
        actor.to(self._device).probing.fill_(not self._search.finished)
        super().__init__(
            actor, hidden, critic_lr, actor_lr, tau, layer_norm, pessimistic, smoothing, anchor
        )

    def remember(self, experience: Experience) -> None:
        self._episodes += 1
        self._replay.add(*experience._replace(reward=self._reward_scale * experience.reward))
        if not self._search.finished:
            self._search.add(experience.action[1:].mean(axis=0), experience.reward[1:].sum())

    def learn(self, rng: np.random.Generator) -> Mapping[str, float]:
        if not len(self._replay) or self._episodes < self._warm_up:
            return {}
        searching = bool(self.actor.probing)
        if searching:
            centre, probe = self._search.propose(rng)
            self.actor.centre.copy_(torch.from_numpy(centre).float())
            self.actor.probe.copy_(torch.from_numpy(probe).float())
            self.actor.probing.fill_(not self._search.finished)
        losses: dict[str, Tensor] = {}
        for index, rows in enumerate(self._batches(rng), start=1):
            losses["critic_loss"] = self._critic_step(rows)
            if index % self._actor_every == 0 and not searching:
                losses["actor_loss"] = self._actor_step(rows)
        return {name: loss.item() for name, loss in losses.items()}

    def _batches(self, rng: np.random.Generator) -> Tensor:
        """(updates, batch, columns): all that one episode's updates need, in one transfer."""
        batch = self._replay.sample(rng, self._updates * self._batch_size)
        noise = np.zeros((2, *batch.action.shape), np.float32)
        if self._smoothing:
            noise[:] = self._smoothing * rng.standard_normal(noise.shape).clip(-1, 1)
        rows = torch.from_numpy(np.column_stack([*batch, *noise])).to(self._device)
        return rows.view(self._updates, self._batch_size, rows.shape[1])
