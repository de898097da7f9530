"""Plans by the cross-entropy method, among the plans that its models hold to be safe."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.nets.foresight import Foresight
from rl_robot.policies.agent import Agent

ELITE_SHARE = 0.1
RELAXATIONS = 0.8 ** np.arange(6)
"""Shares of `safe_set` that are tried in turn. The limit on risk is never relaxed."""
MARGINS = (1.0, 0.5, 0.0)
"""Shares of `margin` that are tried in turn, so that a state inside it is no reason to hold."""
SURVIVORS = 2
REJECTED = 1e3
"""More than any score."""
STILL = 0.01
"""The mean square of a motion, in steps' changes, that counts as none."""
MAX_ROWS = 1_000_000


class Planner(Agent):
    """A plan scores its final value, in steps, and its steps at the goal.

    With `checks` it is rejected if any particle's probability of a violation passes `max_risk`,
    or if it ends outside the safe set. When none survives the agent holds still, and says so in
    the column `held`.

    The best plan grazes the edge that the violation model has learned, and that edge cuts a
    fixture's corners. So for that check the particles are set aside by `margin` steps' changes.
    """

    tried: Tensor
    """(2, A): the least and the most of each action in the data. No plan goes past them."""

    def __init__(
        self,
        spaces: Spaces,
        hidden: Sequence[int],
        members: int,
        discount: float,
        horizon: int,
        candidates: int,
        iterations: int,
        max_risk: float,
        safe_set: float,
        checks: bool,
        margin: float = 0.0,
        guide_rows: int = 0,
    ) -> None:
        if min(members, horizon, iterations) < 1 or candidates < SURVIVORS / ELITE_SHARE:
            raise ValueError("members, horizon and iterations begin at 1, and candidates at 20")
        if members * horizon * candidates * iterations > MAX_ROWS:
            raise ValueError(f"members x horizon x candidates x iterations passes {MAX_ROWS:,}")
        if not (0 < max_risk < 1 and 0 <= safe_set < 1 and 0 < discount < 1):
            raise ValueError("max_risk, safe_set and offline.discount must lie between 0 and 1")
        if not 0 <= margin < math.inf:
            raise ValueError("margin must be a number, of 0 or more")
        sizes = {"hidden": list(hidden), "members": members, "discount": discount}
        search = {"horizon": horizon, "candidates": candidates, "iterations": iterations}
        limits = {"max_risk": max_risk, "safe_set": safe_set, "checks": checks, "margin": margin}
        super().__init__(spaces, **sizes, **search, **limits, guide_rows=guide_rows)
        self.horizon, self.max_risk, self.discount = horizon, max_risk, discount
        self._candidates, self._iterations = candidates, iterations
        self._safe_set, self._checks = safe_set, checks
        self._margins = list(dict.fromkeys(share * margin for share in MARGINS))
        self.models = Foresight(spaces.shape[0], spaces.low.size, hidden, members, guide_rows)
        self.register_buffer("tried", torch.tensor([[-1.0], [1.0]]).repeat(1, spaces.low.size))

    def begin(self, asks: Sequence[Ask]) -> None:
        self._rngs = [generator(ask.seed, "plans") for ask in asks]
        self._plan = self.tried.new_zeros(self.horizon, len(asks), self.spaces.low.size)
        self._held = torch.zeros(len(asks), dtype=torch.bool, device=self.tried.device)

    @torch.inference_mode()
    def act(self, observations: Array) -> dict[str, Array]:
        states, noise = self.inputs(observations), self._noise(self.horizon)
        shape = self.horizon + 1, self._candidates, self._plan.shape[2]
        draws = [self._draw(*shape).transpose(0, 1) for _ in range(self._iterations)]
        start = torch.cat([self._plan[1:], self._plan[-1:]])
        held = torch.ones_like(self._held)
        for margin in self._margins:
            best, found = self._search(states, start, draws, noise, margin)
            self._plan, held = torch.where(held[:, None], best, self._plan), held & ~found
            if not held.any():
                break
        if len(self.models.guide):  # the path goes on without it, and a dash after it is unjudged
            held = self._held = held | self._held
        chosen = self._plan[0]
        if held.any():
            chosen = torch.where(held[:, None], self._stillest(states), chosen)
        return {"action": self.actions(chosen.cpu().numpy()), "held": held.cpu().numpy()}

    @torch.inference_mode()
    def risks(self, observations: Array, outputs: Array, steps: int) -> Array:
        """(N, C): the risk in keeping to each of (N, C, A) actions, from -1 to 1, for `steps`."""
        plans = torch.as_tensor(outputs).to(self.tried).expand(steps, -1, -1, -1)
        paths = self.models.imagine(self.inputs(observations), plans, self._noise(steps))
        return self.models.risk(paths).cpu().numpy()

    def _search(
        self, states: Tensor, best: Tensor, draws: Sequence[Tensor], noise: Tensor, margin: float
    ) -> tuple[Tensor, Tensor]:
        """The (H, N, A) plans that improve most on `best`, and for which states enough passed."""
        mean, std, each = best, torch.ones_like(best), torch.arange(len(states))[:, None]
        for drawn in draws:
            # Half of the variance is shared by a plan's steps, or few plans would get anywhere.
            plans = mean[:, :, None] + std[:, :, None] * (drawn[1:] + drawn[0]) / 2**0.5
            plans[:, :, 0] = best
            plans = plans.clamp(*self.tried)
            paths = self.models.imagine(states, plans, noise)
            scores, passed = self._judge(paths, margin)
            ranks = scores.topk(round(ELITE_SHARE * self._candidates)).indices
            elites = plans[:, each, ranks]
            best, mean, std = elites[:, :, 0], elites.mean(2), elites.std(2)
        found = passed.sum(1) >= SURVIVORS
        if self._checks and margin:  # a particle may have been set aside to where it is safer
            found &= self.models.risk(paths[:, :, each, ranks[:, :1]])[:, 0] <= self.max_risk
        return best, found

    def _judge(self, paths: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """(N, C) scores, in which the nearer a rejected plan is to passing the better it ranks."""
        models, shape, ends = self.models, paths.shape[2:4], paths[-1].flatten(1, 2)
        there = models.goal(paths.mean(1).flatten(0, 2)).view(-1, *shape).sigmoid() > 0.5
        value = torch.where(there[-1], 1.0, models.value(ends).mean(0).view(shape).clamp(max=1))
        scores = value / (1 - self.discount) + there.sum(0)
        if not self._checks:
            return scores, torch.ones_like(there[0])
        risk, safe = self._risk(paths, margin), models.safe(ends.flatten(0, 1)).view(-1, *shape)
        safe = torch.where(there[-1], 1.0, safe.sigmoid().mean(0))
        levels = torch.tensor(self._safe_set * RELAXATIONS).to(safe)[:, None, None]
        passing = (risk <= self.max_risk) & (safe >= levels)
        passed = passing[-1]
        for stricter in passing.flip(0)[1:]:
            passed = torch.where(stricter.sum(1, keepdim=True) >= SURVIVORS, stricter, passed)
        lacking = (risk - self.max_risk).relu() + (self._safe_set - safe).relu()
        return torch.where(passed, scores, -REJECTED * (1 + lacking)), passed

    def _risk(self, paths: Tensor, margin: float) -> Tensor:
        return self.models.risk(paths + margin * self.models.ring()[:, None, None])

    def _stillest(self, states: Tensor) -> Tensor:
        """No action at all, unless another is foreseen to move much less, as braking does.

        A hold must not slide or creep into a violation, so the risk comes first.
        """
        idle = torch.as_tensor(self.outputs(0 * self.spaces.low)).to(states)
        axes = torch.eye(len(idle)).to(states)
        pushes = torch.cat([size * axes for size in (-1, -0.3, -0.1, 0.1, 0.3, 1)])
        actions = torch.cat([idle[None], (idle + pushes).clamp(-1, 1)])
        plans = actions.expand(self.horizon, len(states), -1, -1)
        noise = states.new_zeros(self.horizon, 1, 1, 1, 1)
        paths = self.models.imagine(states, plans, noise)
        path = paths.mean(1)
        steps = path.diff(dim=0, prepend=states[None, :, None].expand_as(path[:1]))
        motion = (steps / self.models.change).square().mean((0, 3))
        if not len(self.models.guide):
            for margin in self._margins:
                motion += REJECTED * (self._risk(paths, margin) - self.max_risk).relu()
        motion[:, 0] -= STILL
        return actions[motion.argmin(1)]

    def _noise(self, steps: int) -> Tensor:
        return self._draw(steps, self.models.members, 1, len(self.mean)).movedim(0, 2)

    def _draw(self, *shape: int) -> Tensor:
        """(N, *shape), from each episode's own stream."""
        draws = np.array([rng.standard_normal(shape, np.float32) for rng in self._rngs])
        return torch.from_numpy(draws).to(self.mean.device)
