"""Proximal policy optimisation, in which each step is learned in the context that it acted in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor, nn

from rl_robot.data.episode import Episode
from rl_robot.data.types import Array
from rl_robot.nets.step import Adam
from rl_robot.nets.transformer import LIMITS, Transformer
from rl_robot.policies.remembering import Remembering

MAX_NORM, ADAM_EPS = 0.5, 1e-5
MIN_VARIANCE = 0.01
"""Added to an observation's, so that one which has not yet varied is not magnified."""
RUN_WINDOWS = 4
"""Pictures are sampled in runs of this many windows, whose steps share their frames' encoding."""


@dataclass(frozen=True)
class Tuning:
    lr: float
    discount: float
    gae_lambda: float
    clip: float
    entropy: float
    max_kl: float
    std: float
    epochs: int
    minibatch: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("discount", "gae_lambda", "entropy"):
                if not 0 <= value <= 1:
                    raise ValueError(f"{name} must be from 0 to 1")
            elif not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive")


class Moments(nn.Module):
    """The mean and variance of all the rows that it has been given."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        for name, size in (("count", ()), ("mean", shape), ("variance", shape)):
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))

    def add(self, rows: Array) -> None:
        new = torch.from_numpy(rows).double()
        share, shift = len(new) / (self.count + len(new)), new.mean(0) - self.mean
        self.variance.lerp_(new.var(0, correction=0), share).add_(share * (1 - share) * shift**2)
        self.mean.add_(share * shift)
        self.count.add_(len(new))


def discounted(series: Array, factor: float) -> Array:
    """Each entry, plus `factor` times the result before it."""
    return np.asarray(lfilter([1.0], [1.0, -factor], series))


def advantages(
    reward: Array, alive: Array, values: Array, discount: float, gae_lambda: float
) -> Array:
    """(T,) generalised advantages, from an episode's T+1 rows. `alive` is its `discount` column.

    So an episode that was cut or ran out of time goes on with its last observation's value.
    """
    errors = reward[1:] + discount * alive[1:] * values[1:] - values[:-1]
    return discounted(errors[::-1], discount * gae_lambda)[::-1]


class Windows:
    """The window that ends at each of some rows, in a table of episodes laid end to end."""

    def __init__(self, agent: Remembering, observations: Array, ages: Array, rows: Array) -> None:
        positions = np.minimum(ages[rows], agent.net.window - 1)
        starts, which = np.unique(rows - positions, return_inverse=True)
        # A short window is filled with the rows after it, which the causal mask hides.
        spans = np.minimum(starts[:, None] + np.arange(positions.max() + 1), len(ages) - 1)
        frames, places = np.unique(spans.ravel(), return_inverse=True)
        self._inputs, self._shape = agent.inputs(observations[frames]), spans.shape
        self._places, self._which, self._positions = (
            torch.from_numpy(part).to(self._inputs.device) for part in (places, which, positions)
        )

    def through(self, net: Transformer) -> Tensor:
        """Each frame is encoded once, however many of the windows hold it."""
        tokens = net.embed(self._inputs).index_select(0, self._places).unflatten(0, self._shape)
        outputs: Tensor = net(tokens, self._which, self._positions)
        return outputs


class Ppo(nn.Module):
    """The actor is the agent's. The critic is a second network of the same shape."""

    def __init__(self, agent: Remembering, tuning: Tuning, device: torch.device) -> None:
        super().__init__()
        shape, self._tuning, self._device = agent.spaces.shape, tuning, device
        nn.init.constant_(agent.log_std, math.log(tuning.std))
        self.agent = agent.to(device)
        self.critic = Transformer(shape, 1, **{k: agent.settings[k] for k in LIMITS}).to(device)
        self.actor_step, self.critic_step = (
            Adam(net.parameters(), tuning.lr, ADAM_EPS, MAX_NORM) for net in (agent, self.critic)
        )
        self.returns, self.seen = Moments(), Moments(shape[-1:])
        self._pixels = len(shape) > 1

    def update(
        self, episodes: Sequence[Episode], rng: np.random.Generator, pace: float = 1.0
    ) -> dict[str, float]:
        """Learns from episodes that the agent has just explored, at `pace` times the rate."""
        tuning, agent = self._tuning, self.agent
        self.actor_step.lr = self.critic_step.lr = pace * tuning.lr
        observations = np.concatenate([episode["observation"] for episode in episodes])
        ages = np.concatenate([np.arange(episode.steps + 1) for episode in episodes])
        acted = np.flatnonzero(ages) - 1
        gains, targets = self._judged(episodes, observations, ages)
        explained = 1 - gains.var() / max(targets.var(), 1e-8)
        columns = [np.concatenate([e[key][1:] for e in episodes]) for key in ("sample", "log_prob")]
        columns += [(gains - gains.mean()) / (gains.std() + 1e-8), targets]
        table = [torch.tensor(part, dtype=torch.float32, device=self._device) for part in columns]
        for epoch in range(tuning.epochs):  # noqa: B007
            figures = [
                self._descend(
                    Windows(agent, observations, ages, acted[some]), *(c[some] for c in table)
                )
                for some in self._minibatches(len(acted), rng)
            ]
            kl, clipped, value_loss = torch.stack(figures).mean(0).tolist()
            if kl > tuning.max_kl:
                break
        if not self._pixels:  # only now, so that the update began with the policy that acted
            self.seen.add(observations)
            agent.standardise(self.seen.mean, (self.seen.variance + MIN_VARIANCE).sqrt())
        return {
            "kl": kl,
            "clipped": clipped,
            "epochs": epoch + 1,
            "value_loss": value_loss,
            "explained_variance": float(explained),
            "std": float(agent.log_std.detach().exp().mean()),
            "reward_scale": self.reward_scale,
        }

    @property
    def reward_scale(self) -> float:
        """The deviation of the discounted return. It is positive even if that has never varied."""
        return max(float(self.returns.variance) ** 0.5, abs(float(self.returns.mean)) / 10, 1e-8)

    @torch.no_grad()
    def _judged(
        self, episodes: Sequence[Episode], observations: Array, ages: Array
    ) -> tuple[Array, Array]:
        """Each step's advantage, and the critic's target for it."""
        tuning, gains = self._tuning, []
        self.returns.add(
            np.concatenate([discounted(e["reward"][1:], tuning.discount) for e in episodes])
        )
        chunks = np.array_split(np.arange(len(ages)), math.ceil(len(ages) / tuning.minibatch))
        parts = [Windows(self.agent, observations, ages, c).through(self.critic) for c in chunks]
        values = np.split(torch.cat(parts)[:, 0].cpu().numpy(), np.flatnonzero(ages == 0)[1:])
        for episode, mine in zip(episodes, values, strict=True):
            reward, alive = episode["reward"] / self.reward_scale, episode["discount"]
            gains.append(advantages(reward, alive, mine, tuning.discount, tuning.gae_lambda))
        gain = np.concatenate(gains)
        return gain, gain + np.concatenate([mine[:-1] for mine in values])

    def _minibatches(self, steps: int, rng: np.random.Generator) -> list[Array]:
        size = self._tuning.minibatch
        run = min(RUN_WINDOWS * self.critic.window, size) if self._pixels else 1
        order = np.argsort(rng.random(steps)[np.arange(steps) // run], kind="stable")
        return np.array_split(order, math.ceil(steps / size))

    def _descend(
        self, windows: Windows, sample: Tensor, was: Tensor, gain: Tensor, target: Tensor
    ) -> Tensor:
        agent, clip = self.agent, self._tuning.clip
        log_ratio = agent.log_prob(windows.through(agent.net), sample) - was
        ratio = log_ratio.exp()
        surrogate = torch.minimum(ratio * gain, ratio.clamp(1 - clip, 1 + clip) * gain).mean()
        self.actor_step.descend(-surrogate - self._tuning.entropy * agent.log_std.sum())
        errors = windows.through(self.critic)[:, 0] - target
        value_loss = self.critic_step.descend(errors.square().mean())
        change = ratio.detach() - 1
        kl, clipped = (change - log_ratio.detach()).mean(), (change.abs() > clip).float().mean()
        return torch.stack([kl, clipped, value_loss])
