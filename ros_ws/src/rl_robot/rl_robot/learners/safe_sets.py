"""The losses of a safe planner's five models, and the transitions that they learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import huber_loss, softplus

from rl_robot.data.replay import Replay
from rl_robot.data.types import Array
from rl_robot.nets.gaussian import surprise
from rl_robot.nets.mlp import Mlp
from rl_robot.nets.step import Adam, Target
from rl_robot.policies.planner import Planner

SAFE_DECAY = 0.9
TAU = 0.05
ASTRAY, DOUBT = 0.3, 0.1
"""How far off the data, in its own deviations, states are drawn; and how much they count."""
RARE_SHARE = 0.1
"""Of a batch, for the steps into a violation, and again for those into the goal."""
BLUR = 0.2
"""Noise on what the violation classifier sees, in steps' changes. It leaves a margin."""
SPARSITY = 1e-3
"""The price of each input to that classifier."""


class Lesson(NamedTuple):
    """One episode of T+1 rows. Action i leads from state i-1 to state i."""

    states: Array
    actions: Array
    violated: Array
    achieved: Array

    def until_stuck(self) -> "Lesson":
        """Without the rows in which a violation holds it fast, which would swamp the others."""
        stuck = self.violated[:-1] & (self.states[1:] == self.states[:-1]).all(1)
        return Lesson(*(column[: stuck.argmax() + 1 if stuck.any() else None] for column in self))

    def nearness(self, discount: float) -> Array:
        """The discount to the power of the steps to the next goal; 0 if a violation comes first."""
        rows = np.arange(len(self.states))
        goals = np.where(self.achieved & ~np.maximum.accumulate(self.violated), rows, np.inf)
        return np.asarray(discount ** (np.minimum.accumulate(goals[::-1])[::-1] - rows))


class Memory:
    """A row's state is followed by two labels: whether it violates, and its nearness."""

    def __init__(self, lessons: Sequence[Lesson], discount: float) -> None:
        parts: list[list[tuple[Array, Array]]] = [[], [], []]
        for lesson in (lesson.until_stuck() for lesson in lessons):
            nearness = lesson.nearness(discount)
            rows = np.column_stack([lesson.states, lesson.violated, nearness])
            parts[0].append((rows, lesson.actions))
            arriving = (nearness[1:] == 1) & (nearness[:-1] < 1)
            for part, chosen in zip(parts[1:], (lesson.violated[1:], arriving), strict=True):
                for row in np.flatnonzero(chosen):
                    part.append((rows[row : row + 2], lesson.actions[row : row + 2]))
        self.all, self.violating, self.arriving = (_replay(part) for part in parts)

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        """Rows of a state, an action and the next state."""
        rare = [replay for replay in (self.violating, self.arriving) if len(replay)]
        count = round(RARE_SHARE * size)
        batches = [replay.sample(rng, count) for replay in rare]
        batches.append(self.all.sample(rng, size - count * len(rare)))
        return np.vstack([np.hstack([b.features, b.action, b.following]) for b in batches])


class SafeSets(nn.Module):
    """The safe set holds the states from which an episode went on to the goal, and those near.

    Values there are those episodes' own times to the goal. Off the data they are hopeful, as if
    the way were straight and clear, so that plans try for short cuts as far as the checks allow.
    """

    def __init__(self, planner: Planner, lr: float) -> None:
        super().__init__()
        self.planner, models = planner, planner.models
        self.target, self.adam = Target(models.safe, TAU), Adam(models.parameters(), lr)

    def update(self, rows: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """(members, batch, columns) of `Memory.sample`, and (members, batch, S) of noise."""
        losses = self.adam.descend_sum(self.losses(rows, noise))
        self.target.follow()
        return losses

    def losses(self, rows: Tensor, noise: Tensor) -> dict[str, Tensor]:
        planner, models, width = self.planner, self.planner.models, noise.shape[2]
        states, touching, nearness, actions, following, violated, nearer = rows.split(
            [width, 1, 1, rows.shape[2] - 2 * width - 4, width, 1, 1], 2
        )
        states, following = ((seen - planner.mean) / planner.scale for seen in (states, following))
        mean, log_std = models.step(states, actions)
        change, free = (following - states) / models.change, (1 - touching) * (1 - violated)
        unlikely = surprise(change - mean.detach(), log_std)
        missed = huber_loss(mean, change, reduction="none", delta=0.2) / 0.2
        astray = (states + ASTRAY * noise)[:, :: len(rows)]
        with torch.no_grad():
            # A fixture stops the arm at its surface. The dynamics learn only free motion, and
            # the classifier judges where that would have led, just as it must in a plan.
            foreseen = states + models.change * mean.addcmul(log_std.exp() + BLUR, noise)
            later = SAFE_DECAY * self.target(following.flatten(0, 1)).view_as(free).sigmoid()
            safe = torch.where(nearness > 0, 1.0, free * later)
            steps = _steps_straight(
                astray / models.change, following / models.change, change, nearer
            )
        values = models.value(torch.cat([states, astray], 1))
        timed, hoped = values.split([states.shape[1], astray.shape[1]], 1)
        value_loss = ((timed - nearness).square() * (nearness > 0)).mean()
        return {
            "sparsity_loss": SPARSITY * models.violation.weights[0].norm(dim=2).sum(1).mean(),
            "dynamics_loss": (free * (missed + 0.1 * unlikely)).mean(),
            "violation_loss": cross_entropy(models.violating(foreseen), violated),
            "goal_loss": _doubting(models.goal, following, 1.0 * (nearer == 1), astray),
            "value_loss": value_loss + DOUBT * (hoped - planner.discount**steps).square().mean(),
            "safe_set_loss": _doubting(models.safe, states, safe, astray),
        }


def _steps_straight(states: Tensor, following: Tensor, change: Tensor, nearer: Tensor) -> Tensor:
    """To the batch's nearest goal, at the pace of its steps that are on their way there."""
    on_the_way = ((nearer > 0) & (nearer < 1)).squeeze(2)
    pace = (change.norm(dim=2) * on_the_way).sum() / on_the_way.sum().clamp(min=1)
    distance = torch.cdist(states, following)
    return distance.masked_fill(nearer.mT < 1, torch.inf).amin(2, keepdim=True) / (pace + 1e-6)


def _doubting(classifier: Mlp, states: Tensor, labels: Tensor, astray: Tensor) -> Tensor:
    """States off the data count a little against, or a plan would trust what no episode showed."""
    logits = classifier(torch.cat([states.flatten(0, 1), astray.flatten(0, 1)])).flatten()
    count = labels.numel()
    return cross_entropy(logits[:count], labels.flatten()) + DOUBT * softplus(logits[count:]).mean()


def _replay(episodes: Sequence[tuple[Array, Array]]) -> Replay:
    replay = Replay(sum(len(rows) - 1 for rows, _ in episodes), n_step=1, discount=1.0)
    for rows, actions in episodes:
        replay.add(rows, actions, np.zeros(len(rows)), np.ones(len(rows)))
    return replay
