"""`offline method=safe_mpc`: a planner's models from stored episodes, and then from its own."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.files import reading
from rl_robot.data.poses import displaced
from rl_robot.data.sampler import MIN_SCALE
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.learners.safe_sets import Lesson, Memory, SafeSets
from rl_robot.nets.foresight import Foresight
from rl_robot.policies.filtered import SLACK
from rl_robot.policies.planner import Planner
from rl_robot.policies.steering import Steering
from rl_robot.workflows import lessons
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.rollouts import check_fits
from rl_robot.workflows.sources import check_datasets

PLANNING = ("members", "horizon", "candidates", "iterations", "max_risk", "safe_set", "checks")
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
        options, episodes = context.config.offline, _stored(context)
        self._goal_reward = _goal_reward(episodes) if goal_reward is None else goal_reward
        demo, steering = context.demo, context.steering
        planner |= {"discount": options.discount, "guide_rows": demo.steps + 1 if demo else 0}
        self._planner = Planner(_spaces(context, episodes), options.hidden, **planner)
        if demo and steering:
            _fit_to_arm(self._planner.models, steering, demo)
        _fit_scales(self._planner, episodes, standardise=demo is None)
        self._offline = self._memory(episodes)
        self._online, self._rounds = self._memory([]), 0
        violating, successes = self._tally(episodes)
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
            for column in (episode["observation"], episode["action"], *self._labels(episode)):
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
        self._learner.adam.lr = self._lr * max(
            LAST_RATE, min(1, 2 - 2 * step / self._initial_steps)
        )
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
        count, seed = self._round_episodes, self._config.seed
        indices = range((number - 1) * count, number * count)
        asks = [Ask(derive_seed(seed, "train", index), explore=True) for index in indices]
        episodes = self._context.pool.play(self.weights(), asks)
        for index, episode in zip(indices, episodes, strict=True):
            Dataset(self._context.folder.root).commit(episode.with_meta(index=index))
        self._rounds = number
        self._online = self._memory(remembered := self._remembered())
        violating, successes = self._tally(episodes)
        return {
            "round_success": successes / count,
            "round_violations": violating / count,
            "online_episodes": len(remembered),
        }

    def _tally(self, episodes: Sequence[Episode]) -> tuple[int, int]:
        """How many violate, and how many reach the goal before they do."""
        labels = [self._labels(episode) for episode in episodes]
        unharmed = [goal & ~np.maximum.accumulate(violated) for violated, goal in labels]
        return sum(bool(v.any()) for v, _ in labels), sum(bool(u.any()) for u in unharmed)

    def _remembered(self) -> list[Episode]:
        """Optimistic forgetting: each `forget_every`th round drops the rounds before it.

        Early failures would otherwise keep the safe set small for good.
        """
        rounds, every = self._rounds, self._forget_every
        first = max(1, rounds - rounds % every) if every else 1
        indices = range((first - 1) * self._round_episodes, rounds * self._round_episodes)
        return [_seen(self._context, Dataset(self._context.folder.root).load(n)) for n in indices]

    def _memory(self, episodes: Sequence[Episode]) -> Memory:
        planner = self._planner
        taught = [
            Lesson(e["observation"], planner.outputs(e["action"]), *self._labels(e))
            for e in episodes
        ]
        return Memory(taught, self._config.offline.discount)

    def _labels(self, episode: Episode) -> tuple[Array, Array]:
        """Which rows violate, and which are at the goal."""
        rows = np.arange(episode.steps + 1)
        if "achieved" in episode.arrays:
            achieved = episode["achieved"].astype(bool)
        elif episode.meta.get("success") is not None or self._goal_reward is None:
            achieved = (rows == episode.steps) & bool(episode.meta.get("success"))
        else:  # the reset's reward is only a filler
            achieved = (rows > 0) & (episode["reward"] >= self._goal_reward)
        return _violated(episode), achieved


def _violated(episode: Episode) -> Array:
    return episode.arrays.get("constraint", np.zeros(episode.steps + 1)).astype(bool)


def _seen(context: Context, episode: Episode) -> Episode:
    """The arm's has the actions that were asked for, so that the envelope is part of the dynamics.

    It ends where they leave the steering's limits, as they do during a long hold.
    """
    seen, arrays, steps = context.seen(episode), episode.arrays, np.arange(episode.steps)
    if not (context.steering and episode.steps):
        return seen
    asked = executed = episode["action"]
    if {"base_action", "residual"} <= arrays.keys():
        base, residual = episode["base_action"], episode["residual"]
        asked = np.column_stack([displaced(base, residual), base[:, 7] + residual[:, 6]])
        replaced = arrays.get("filtered", np.zeros(len(asked))).astype(bool)
        asked = np.where(replaced[:, None], executed, asked)
    outputs = np.pad(context.steering.outputs(asked[1:], executed[:-1], steps), [(1, 0), (0, 0)])
    if not (beyond := np.abs(outputs).max(1) > 1 + SLACK).any():
        return seen.with_arrays(action=outputs)
    columns = {**seen.arrays, "action": outputs}
    return Episode({k: v[: beyond.argmax()] for k, v in columns.items()}, {"success": False})


def _stored(context: Context) -> list[Episode]:
    """As an agent sees them, with only the columns that are learned from."""
    if context.config.pixels:
        raise UserError("safe_mpc takes vectors for observations, so it needs pixels=false")
    check_datasets(context.config.data)
    paths, episodes = lessons.choose(context.config).paths, []
    for path, _, episode in lessons.usable([(path, "") for path in paths], context.progress):
        if episode["observation"].ndim != 2 or episode["action"].ndim != 2:
            raise UserError(f"safe_mpc takes vectors for observations, which {path} does not have")
        if not (seen := _seen(context, episode)).steps:
            continue
        arrays = {key: seen[key].astype(np.float32) for key in ("observation", "action")}
        with reading(path, "the episode "):
            for key in seen.arrays.keys() & {"reward", "discount", "constraint", "achieved"}:
                arrays[key] = seen[key].reshape(seen.steps + 1)
        episodes.append(Episode(arrays, {"success": seen.meta.get("success")}))
    if not any((~_violated(episode)[:2]).all() for episode in episodes):
        raise UserError("the data holds no step that is free of violations")
    return episodes


def _goal_reward(episodes: Sequence[Episode]) -> float | None:
    """For episodes that mark no goal: the higher of a sparse reward's two values."""
    unmarked = [e for e in episodes if "achieved" not in e.arrays and e.meta["success"] is None]
    values = np.unique(np.concatenate([[], *(episode["reward"][1:] for episode in unmarked)]))
    if len(values) > 2:
        raise UserError(
            f"the data marks no goal, and its rewards run from {values[0]:g} to {values[-1]:g}; "
            "give method.goal_reward, the least that counts as the goal"
        )
    return float(values[1]) if len(values) == 2 else None


def _spaces(context: Context, episodes: Sequence[Episode]) -> Spaces:
    """Without an environment, the bounds of the actions are the data's."""
    most = np.max([np.abs(episode["action"][1:]).max(0) for episode in episodes], 0)
    high = np.maximum(context.config.offline.action_bound or most, MIN_SCALE + 0 * most)
    shown = Spaces(episodes[0]["observation"].shape[1:], -high, high)
    if context.demo or context.config.env:
        check_fits(context.config, context.spaces, shown)
        if most.max() <= 1 < context.spaces.high.min():
            _log.warning(
                "the data's actions lie within 1, and the environment's do not; "
                "if they were stored scaled, import them with action_scale"
            )
        return context.spaces
    return shown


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
        planner.mean.copy_(torch.tensor(states.mean(0, dtype=float)))
        planner.scale.copy_(torch.tensor(states.std(0, dtype=float)).clamp(min=MIN_SCALE))
    changes = np.concatenate([np.diff(episode["observation"], axis=0) for episode in episodes])
    change = torch.tensor(np.square(changes).mean(0, dtype=float)).sqrt() / planner.scale
    planner.models.change.copy_(change.clamp(min=MIN_SCALE**2))
    actions = planner.outputs(np.concatenate([episode["action"][1:] for episode in episodes]))
    planner.tried.copy_(torch.tensor(np.array([actions.min(0), actions.max(0)])))
