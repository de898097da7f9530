"""How an episode is scored, whichever way its steps are matched to the demonstration's."""

from abc import ABC, abstractmethod

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import RESCORED, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.types import Array

ABORTED = -0.1
"""All that an aborted episode earns, at its last step. No step of a finished one is negative."""


class Matcher(ABC):
    """A step earns how much nearer its match in the target the object is than one left untouched.

    An episode earns from 0, for an untouched object, to 1, so no task needs a reward scale.
    """

    @abstractmethod
    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        """A (T, M) coupling, which says how much each pair of steps counts, and its (T, M) cost.

        The (T, 4) and (M, 4) paths begin after the reset. Their origin is the object's start,
        and their unit the size of the demonstration's motion.
        """

    def paths(self, episode: Episode, demo: Demonstration) -> tuple[Array, Array, float]:
        """The episode's path, each demonstration's target for it, and the size of the motion."""
        path = demo.path_of(episode["object_track"])
        return path, demo.targets(path[0]), demo.size_m

    def rewards(self, path: Array, target: Array, size_m: float) -> Array:
        """(T,), for paths in metres that begin with the reset's row."""
        path, target = _from_start(path, target, size_m)
        plan, cost = self.match(path, target)
        untouched = plan @ np.linalg.norm(target, axis=1)
        gain = np.maximum(untouched - (plan * cost).sum(axis=1), 0)
        return np.asarray(gain / max(untouched.sum(), 1e-9))


def score(episode: Episode, demo: Demonstration, matcher: Matcher) -> Episode:
    """Fills in `reward` and `success`, from the tracked object alone."""
    rewards, (seen, demo) = np.zeros(episode.steps + 1), _as_judged(episode, demo)
    if episode.finished:
        rewards[1:] = _best_match(matcher, *matcher.paths(seen, demo))[0]
        if not np.isfinite(rewards).all():  # one such episode would ruin the critics for good
            raise UserError(f"the reward of {type(matcher).__name__} is not finite")
    else:
        rewards[1:][-1:] = ABORTED
    success = episode.finished and demo.achieved(seen["object_track"])
    return episode.with_arrays(reward=rewards).with_meta(success=success)


def coupling(episode: Episode, demo: Demonstration, matcher: Matcher) -> Array:
    """(T, M), with rows that sum to 1: the steps of the demonstration that each was matched to."""
    if episode.steps == 0:
        return np.zeros((0, demo.steps))
    path, targets, size = matcher.paths(*_as_judged(episode, demo))
    plan, _ = matcher.match(*_from_start(path, _best_match(matcher, path, targets, size)[1], size))
    return np.asarray(plan / np.maximum(plan.sum(axis=1, keepdims=True), 1e-12))


def _as_judged(episode: Episode, demo: Demonstration) -> tuple[Episode, Demonstration]:
    """Both with their rescored tracks, or neither: each tracker has a bias of its own."""
    if RESCORED in episode.arrays and RESCORED in demo.source:
        return episode.with_arrays(object_track=episode[RESCORED]), demo.rescored
    return episode, demo


def _best_match(matcher: Matcher, path: Array, targets: Array, size: float) -> tuple[Array, Array]:
    """The rewards against the demonstration that gives the most, and its target."""
    scored = [(matcher.rewards(path, target, size), target) for target in targets]
    return max(scored, key=lambda pair: pair[0].sum())


def _from_start(path: Array, target: Array, size_m: float) -> tuple[Array, Array]:
    return (path[1:] - path[0]) / size_m, (target[1:] - path[0]) / size_m
