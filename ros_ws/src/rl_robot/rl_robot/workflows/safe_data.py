"""Episodes as a safe planner learns from them: what was asked for, violations and the goal."""

from collections.abc import Sequence

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.episode import Episode
from rl_robot.data.files import reading
from rl_robot.data.poses import displaced
from rl_robot.data.types import Array
from rl_robot.policies.filtered import SLACK
from rl_robot.workflows import lessons
from rl_robot.workflows.method import Context


def labels(episode: Episode, goal_reward: float | None) -> tuple[Array, Array]:
    """Which rows violate, and which are at the goal."""
    rows = np.arange(episode.steps + 1)
    if "achieved" in episode.arrays:
        achieved = episode["achieved"].astype(bool)
    elif episode.meta.get("success") is not None or goal_reward is None:
        achieved = (rows == episode.steps) & bool(episode.meta.get("success"))
    else:  # the reset's reward is only a filler
        achieved = (rows > 0) & (episode["reward"] >= goal_reward)
    return _violated(episode), achieved


def outcomes(episodes: Sequence[Episode], goal_reward: float | None) -> tuple[int, int]:
    """How many violate, and how many reach the goal before they do."""
    marks = [labels(episode, goal_reward) for episode in episodes]
    unharmed = [goal & ~np.maximum.accumulate(violated) for violated, goal in marks]
    return sum(bool(v.any()) for v, _ in marks), sum(bool(u.any()) for u in unharmed)


def as_asked(context: Context, episode: Episode) -> Episode:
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


def stored(context: Context) -> list[Episode]:
    """As an agent sees them, with only the columns that are learned from."""
    if context.config.pixels:
        raise UserError("safe_mpc takes vectors for observations, so it needs pixels=false")
    paths, episodes = lessons.choose(context.config).paths, []
    for path, _, episode in lessons.usable([(path, "") for path in paths], context.progress):
        if episode["observation"].ndim != 2 or episode["action"].ndim != 2:
            raise UserError(f"safe_mpc takes vectors for observations, which {path} does not have")
        if not (seen := as_asked(context, episode)).steps:
            continue
        arrays = {key: seen[key].astype(np.float32) for key in ("observation", "action")}
        with reading(path, "the episode "):
            for key in seen.arrays.keys() & {"reward", "discount", "constraint", "achieved"}:
                arrays[key] = seen[key].reshape(seen.steps + 1)
        episodes.append(Episode(arrays, {"success": seen.meta.get("success")}))
    if not any((~_violated(episode)[:2]).all() for episode in episodes):
        raise UserError("the data holds no step that is free of violations")
    return episodes


def sparse_goal(episodes: Sequence[Episode]) -> float | None:
    """For episodes that mark no goal: the higher of a sparse reward's two values."""
    unmarked = [e for e in episodes if "achieved" not in e.arrays and e.meta["success"] is None]
    values = np.unique(np.concatenate([[], *(episode["reward"][1:] for episode in unmarked)]))
    if len(values) > 2:
        raise UserError(
            f"the data marks no goal, and its rewards run from {values[0]:g} to {values[-1]:g}; "
            "give method.goal_reward, the least that counts as the goal"
        )
    return float(values[1]) if len(values) == 2 else None


def _violated(episode: Episode) -> Array:
    return episode.arrays.get("constraint", np.zeros(episode.steps + 1)).astype(bool)
