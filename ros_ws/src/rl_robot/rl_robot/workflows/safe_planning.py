"""`offline method=safe_mpc`: a planner's models from stored episodes, and then from its own."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.poses import displaced
from rl_robot.data.sampler import MIN_SCALE
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Spaces
from rl_robot.learners.safe_sets import Lesson, Memory, SafeSets
from rl_robot.nets.foresight import Foresight
from rl_robot.policies.planner import Planner
from rl_robot.policies.steering import Steering
from rl_robot.workflows import safe_data
from rl_robot.workflows.method import Context, Method

CHECKING = ("max_risk", "margin", "safe_set", "checks")
PLANNING = ("members", "horizon", "candidates", "iterations", *CHECKING)
ONLINE_SHARE = 0.25
"""Of a batch. Ten episodes would be lost among a thousand."""
LAST_RATE = 0.1
"""The share of `lr` that is left after the initial steps."""

_log = logging.getLogger(__name__)


class SafeMpc(Method):
    """After `initial_steps`, each round plays some episodes and then makes `round_steps` updates.

    Its episodes are kept in the run's folder, from where a resume reads them.
    """

    def __init__(
        self,
        context: Context,
        lr: float,
        initial_steps: int,
        round_steps: int,
        round_episodes: int,
        forget_every: int,
        goal_reward: float | None,
        **planner: Any,
    ) -> None:
        for key in planner.keys() - set(PLANNING):
            raise unknown("key", f"method.{key}", (f"method.{name}" for name in PLANNING))
        if lr <= 0 or min(initial_steps, round_steps) < 1 or min(round_episodes, forget_every) < 0:
            raise ValueError("lr and the steps must be above 0, and no count may be negative")
        if not isinstance(goal_reward, int | float | None):
            raise ValueError("goal_reward must be a number")
        self._context, self._config, self._lr = context, context.config, lr
        self._initial_steps, self._round_steps = initial_steps, round_steps
        self._round_episodes, self._forget_every = round_episodes * context.can_play, forget_every
        options, episodes = context.config.offline, safe_data.stored(context)
        self._goal_reward = safe_data.sparse_goal(episodes) if goal_reward is None else goal_reward
        demo, steering = context.demo, context.steering
        planner |= {"discount": options.discount, "guide_rows": demo.steps + 1 if demo else 0}
        self._planner = Planner(_spaces(context, episodes), options.hidden, **planner)
        if demo and steering:
            _fit_to_arm(self._planner.models, steering, demo)
        _fit_scales(self._planner, episodes, standardise=demo is None)
        self._offline = self._memory(episodes)
        self._online, self._rounds = self._memory([]), 0
        violating, successes = safe_data.outcomes(episodes, self._goal_reward)
        self._counts = {
            "data_episodes": len(episodes),
            "data_violating": violating,
            "data_successes": successes,
        }
        if planner["checks"] and not len(self._offline.violating):
            raise UserError(
                "the data holds no violation, so nothing to avoid can be learned; "
                "collect episodes that have some, or give method.checks=false"
            )
        if not successes:
            _log.warning("the data never reaches the goal unharmed, so the planner will hold still")
        digest = hashlib.sha256()
        for episode in episodes:
            labels = safe_data.labels(episode, self._goal_reward)
            for column in (episode["observation"], episode["action"], *labels):
                digest.update(column.tobytes())
        self.identity = digest.hexdigest()
        self._learner = SafeSets(self._planner.to(context.device), lr)

    def update(self, step: int) -> Mapping[str, Any]:
        rounds, since = divmod(step - 1 - self._initial_steps, self._round_steps)
        is_due = self._round_episodes and rounds >= 0 and since == 0
        played = self._play(rounds + 1) if is_due else {}
        rng, members = generator(self._config.seed, "batch", step), self._planner.models.members
        size = members * self._config.offline.batch_size
        online = round(ONLINE_SHARE * size) if len(self._online.all) else 0
        rows = self._offline.sample(rng, size - online)
        rows = np.vstack([rows, self._online.sample(rng, online)]) if online else rows
        rows = rows.reshape(-1, members, rows.shape[1]).swapaxes(0, 1)
        noise = rng.standard_normal((*rows.shape[:2], len(self._planner.mean)), np.float32)
        pace = max(LAST_RATE, min(1, 2 - 2 * step / self._initial_steps))
        self._learner.adam.lr = self._lr * pace
        inputs = (torch.tensor(part, device=self._context.device) for part in (rows, noise))
        return self._learner.update(*inputs) | played

    def weights(self) -> bytes:
        return self._planner.to_weights()

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self._learner.state_dict(), "rounds": self._rounds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._learner.load_state_dict(state["learner"])
        self._rounds = state["rounds"]
        self._online = self._memory(self._remembered())

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """The models, with the scales that they were trained in, and none of the episodes."""
        self._learner.load_state_dict(state["learner"])

    def notes(self) -> dict[str, Any]:
        return dict(self._counts)

    def measure(self) -> dict[str, Any]:
        return {**self._counts, "rounds": self._rounds}

    def _play(self, number: int) -> dict[str, float]:
        count = self._round_episodes
        indices = range((number - 1) * count, number * count)
        episodes = self._context.practise(self.weights(), indices)
        self._rounds = number
        self._online = self._memory(remembered := self._remembered())
        violating, successes = safe_data.outcomes(episodes, self._goal_reward)
        return {
            "round_success": successes / count,
            "round_violations": violating / count,
            "online_episodes": len(remembered),
        }

    def _remembered(self) -> list[Episode]:
        """Optimistic forgetting: each `forget_every`th round drops the rounds before it.

        Early failures would otherwise keep the safe set small for good.
        """
        rounds, every = self._rounds, self._forget_every
        first = max(1, rounds - rounds % every) if every else 1
        indices = range((first - 1) * self._round_episodes, rounds * self._round_episodes)
        return [safe_data.as_asked(self._context, e) for e in self._context.practised(indices)]

    def _memory(self, episodes: Sequence[Episode]) -> Memory:
        planner, goal = self._planner, self._goal_reward
        taught = [
            Lesson(e["observation"], planner.outputs(e["action"]), *safe_data.labels(e, goal))
            for e in episodes
        ]
        return Memory(taught, self._config.offline.discount)


def _spaces(context: Context, episodes: Sequence[Episode]) -> Spaces:
    """Without an environment, the bounds of the actions are the data's."""
    most = np.max([np.abs(episode["action"][1:]).max(0) for episode in episodes], 0)
    high = np.maximum(context.config.offline.action_bound or most, MIN_SCALE + 0 * most)
    spaces = context.spaces_for(Spaces(episodes[0]["observation"].shape[1:], -high, high))
    if context.config.env and most.max() <= 1 < spaces.high.min():
        _log.warning(
            "the data's actions lie within 1, and the environment's do not; "
            "if they were stored scaled, import them with action_scale"
        )
    return spaces


def _fit_to_arm(models: Foresight, steering: Steering, demo: Demonstration) -> None:
    """Has violations judged by where the tool and the object are, and not by the commands.

    A few hundred contacts are too few to show a classifier that the rest does not matter.
    """
    shown, rows = demo.arrays, np.arange(demo.steps + 1)
    seen = np.column_stack([shown["tool_pose"], shown["action"][:, 7], shown["object_track"]])
    relative, absolute = (steering.features(seen, shown["action"], at) for at in (rows, 0 * rows))
    models.guide.copy_(torch.tensor(absolute - relative - (absolute - relative).mean(0)))
    elsewhere = np.column_stack([displaced(seen, np.full(6, 0.1)), shown["action"][:, 7] + 1])
    unmoved = steering.features(seen, elsewhere, rows) == relative
    models.placing.copy_(torch.tensor(unmoved.all(0)))


def _fit_scales(planner: Planner, episodes: Sequence[Episode], *, standardise: bool) -> None:
    """The arm's features are of order one already."""
    if standardise:
        states = np.concatenate([episode["observation"] for episode in episodes])
        planner.standardise(states.mean(0, dtype=float), states.std(0, dtype=float).clip(MIN_SCALE))
    changes = np.concatenate([np.diff(episode["observation"], axis=0) for episode in episodes])
    change = torch.tensor(np.square(changes).mean(0, dtype=float)).sqrt() / planner.scale
    planner.models.change.copy_(change.clamp(min=MIN_SCALE**2))
    actions = planner.outputs(np.concatenate([episode["action"][1:] for episode in episodes]))
    planner.tried.copy_(torch.tensor(np.array([actions.min(0), actions.max(0)])))
