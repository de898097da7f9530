"""The per-frame distance at the end alone: only where the object is left counts."""

import numpy as np
from scipy.spatial.distance import cdist

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.types import Array
from rl_robot.rewards.base import Matcher

MIN_ENDING = 0.1
"""The share of the demonstration's motion that must be left in the frames that are scored."""


class LastFrames(Matcher):
    """The last `frames` steps are matched to the demonstration's last, in order."""

    def __init__(self, frames: int) -> None:
        if frames < 1:
            raise UserError(f"reward.frames must be 1 or more, not {frames}")
        self._frames = frames

    def paths(self, episode: Episode, demo: Demonstration) -> tuple[Array, Array, float]:
        ending = demo.path[-self._frames :] - demo.path[0]
        if np.linalg.norm(ending, axis=1).mean() < MIN_ENDING * demo.size_m:
            raise UserError(
                "the demonstration's object ends where it began, so reward=last_frames "
                "cannot tell it from one left untouched; use reward=object_ot"
            )
        return super().paths(episode, demo)

    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        cost = cdist(path, target)
        plan, last = np.zeros_like(cost), np.arange(-min(self._frames, *cost.shape), 0)
        plan[last, last] = 1 / len(last)
        return plan, cost
