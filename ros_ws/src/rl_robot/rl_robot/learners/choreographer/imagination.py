"""Behaviour that is learned in imagination: the skills, and then a task."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rl_robot.learners.choreographer.model import Metrics, draw, estimator, optimiser
from rl_robot.nets.codebook import Codebook
from rl_robot.nets.mlp import Head
from rl_robot.nets.state_space import State, choose
from rl_robot.nets.step import Target
from rl_robot.policies.choreographer import Choreographer

LAMBDA, ENTROPY = 0.95, 1e-4
VALUE_SCALE = 10.0
"""A critic's output is multiplied by this, since a return sums tens of rewards of order one."""
SATURATED = 1.5
"""An actor that went far past this, before its tanh, could not come back from an early mistake."""
DISTANCES = 1 << 22
"""The most that the search for neighbours holds at once."""


class Dream(NamedTuple):
    """H steps from each start. Gradients flow from the later features to the skill actor."""

    starts: Tensor
    later: Tensor
    skills: Tensor

    def sources(self) -> Tensor:
        """The features that each step began from, detached."""
        return torch.cat([self.starts[None], self.later[:-1].detach()])


def dream(
    agent: Choreographer,
    states: State,
    pick: Callable[[Tensor], Tensor],
    generator: torch.Generator,
) -> Dream:
    """From some of the states. `pick` gives one-hot skills for features."""
    size, dynamics, device = agent.size, agent.model.dynamics, generator.device
    rows = torch.randperm(len(states.h), generator=generator, device=device)[: size.starts]
    state, steps = State(states.h[rows], states.z[rows]), (size.horizon, len(rows))
    normal = torch.randn(*steps, agent.spaces.low.size, generator=generator, device=device)
    features, skills = [state.features()], []
    for for_action, for_z in zip(normal, draw(generator, *steps, *dynamics.shape), strict=True):
        skills.append(pick(known := features[-1].detach()))
        state = dynamics.imagine(state, agent.move(known, skills[-1], for_action), for_z)
        features.append(state.features())
    return Dream(features[0], torch.stack(features[1:]), torch.stack(skills))


def lambda_returns(reward: Tensor, value: Tensor, discount: float, mix: float = LAMBDA) -> Tensor:
    """(H, N), from each step's reward and the value of the state that it reaches."""
    steps = torch.arange(len(reward), device=reward.device)
    weights = ((discount * mix) ** (steps - steps[:, None]).clamp(min=0).to(reward.dtype)).triu()
    shares = torch.where(steps < len(steps) - 1, discount * (1 - mix), discount)
    return weights @ torch.addcmul(reward, shares[:, None], value)


@torch.no_grad()
def novelty(points: Tensor, neighbours: int, references: int, generator: torch.Generator) -> Tensor:
    """Each point's mean distance to its nearest few among a sample of the points."""
    sample = points[
        torch.randperm(len(points), generator=generator, device=points.device)[:references]
    ]
    nearest = [
        torch.cdist(some, sample).topk(min(neighbours, len(sample)), largest=False, sorted=False)
        for some in points.split(DISTANCES // len(sample))
    ]
    return torch.cat([found.values.mean(1) for found in nearest])


class Critic(nn.Module):
    def __init__(self, agent: Choreographer, inputs: int) -> None:
        super().__init__()
        size, device = agent.size, agent.mean.device
        self.value = estimator(agent, inputs)
        self.target, self.adam = Target(self.value, tau=1), optimiser(size.lr, self.value)
        self._size = size
        self.weight = size.discount ** torch.arange(size.horizon, device=device)[:, None]
        """Of each imagined step."""

    def returns(self, reward: Tensor, reached: Tensor) -> Tensor:
        return lambda_returns(
            reward, VALUE_SCALE * self.target(reached)[..., 0], self._size.discount
        )

    def update(self, sources: Tensor, returns: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Returns the loss and the advantages. `count` is this update's number."""
        advantage = returns.detach() - VALUE_SCALE * self.value(sources)[..., 0]
        loss = self.adam.descend((self.weight * advantage.square()).mean() / 2)
        if count % self._size.target_every == 0:
            self.target.follow()
        return loss, advantage.detach()


class SkillLearner(nn.Module):
    """Each skill seeks the state that its code stands for, and states that others do not reach."""

    def __init__(self, agent: Choreographer, *, resample: bool) -> None:
        super().__init__()
        self._agent, self._resample, size = [agent], resample, agent.size
        self.codebook = Codebook(size.state, size.hidden, size.skills).to(agent.mean.device)
        self.critic = Critic(agent, agent.model.dynamics.features + size.skills)
        self.for_codes = optimiser(size.lr, self.codebook)
        self.for_actor = optimiser(size.lr, agent.actor)

    def update(self, states: State, count: int, generator: torch.Generator) -> Metrics:
        (agent,), codebook = self._agent, self.codebook
        size, metrics = agent.size, {"code_loss": self.for_codes.descend(codebook.fit(states.h))}
        if self._resample and count % size.resample_every == 0:
            codebook.resample(states.h, generator)
        drawn = draw(generator, min(size.starts, len(states.h)), size.skills)
        skill = choose(torch.ones_like(drawn), drawn)
        with torch.no_grad():
            goal = skill @ codebook.decoder(codebook.codes)
        dreamt = dream(agent, states, lambda _: skill, generator)
        h = dreamt.later[..., : size.state]
        distance = torch.linalg.vector_norm(h - goal, dim=-1)
        novel = novelty(h.flatten(0, 1), size.neighbours, size.references, generator)
        reached = torch.cat([dreamt.later, dreamt.skills], -1)
        returns = self.critic.returns(novel.view_as(distance) - distance, reached)
        self.for_actor.descend(-(self.critic.weight * returns).mean())
        sources = torch.cat([dreamt.sources(), dreamt.skills], -1)
        metrics["critic_loss"], _ = self.critic.update(sources, returns, count)
        return metrics | {"code_distance": distance[-1].detach().mean(), "novelty": novel.mean()}


class TaskLearner(nn.Module):
    """The controller learns by REINFORCE, and the skills by gradients through the dynamics."""

    def __init__(self, agent: Choreographer) -> None:
        super().__init__()
        self._agent, self.critic = [agent], Critic(agent, agent.model.dynamics.features)
        self.for_actor = optimiser(agent.size.lr, agent.actor)
        self.for_controller = optimiser(agent.size.lr, agent.controller)

    def update(
        self, states: State, reward: Head, count: int, generator: torch.Generator
    ) -> Metrics:
        (agent,), critic = self._agent, self.critic

        @torch.no_grad()
        def pick(features: Tensor) -> Tensor:
            noise = draw(generator, len(features), agent.skills)
            return choose(agent.controller(features).softmax(1), noise)

        dreamt = dream(agent, states, pick, generator)
        returns = critic.returns(reward(dreamt.later)[..., 0], dreamt.later)
        mean = agent.actor(torch.cat([dreamt.starts, dreamt.skills[0]], 1)).chunk(2, 1)[0]
        saturation = (mean.abs() - SATURATED).relu().square().mean()
        self.for_actor.descend(saturation - (critic.weight * returns).mean())
        loss, advantage = critic.update(sources := dreamt.sources(), returns, count)
        logs = agent.controller(sources).log_softmax(-1)
        entropy = -(logs.exp() * logs).sum(-1)
        gain = (logs * dreamt.skills).sum(-1) * advantage + ENTROPY * entropy
        self.for_controller.descend(-(critic.weight * gain).mean())
        imagined = returns[0].detach().mean()
        return {
            "critic_loss": loss,
            "imagined_return": imagined,
            "entropy": entropy.detach().mean(),
        }
