"""Rewards for stored episodes, be they imported or relabelled."""

from dataclasses import replace

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.types import VISIBLE
from rl_robot.rewards.base import score
from rl_robot.robot.tidy import tidy

GAP = "the bag has a gap"
"""The outcome of a piece of an episode, which cannot be judged."""


class Scorer:
    def __init__(self, shown: Episode, config: Config) -> None:
        self._shown, self._config = shown, config
        self._demos: dict[float, Demonstration] = {}
        try:
            self._matcher = build(config.reward)
        except ValueError as error:
            raise UserError(f"the reward refuses its settings: {error}") from error

    def __call__(self, episode: Episode) -> Episode:
        """A reward is for the episode as a whole, so its last step is then terminal."""
        rows, meta = np.arange(episode.steps + 1), episode.meta
        if meta.get("outcome") == GAP or not episode["object_track"][:, VISIBLE].any():
            return episode.with_arrays(reward=0.0 * rows).with_meta(rewarded=False)
        brisk, speed = episode, self._config.robot.speed
        if meta.get("teleoperated") and episode.finished and self._shown.meta.get("tidied"):
            # The demonstration was made brisk, so a person's pace must not count against them.
            brisk, speed = tidy(episode, self._config), 1.0
        judged = score(brisk, self._demo(speed), self._matcher)
        reward = judged["reward"]
        if brisk is not episode:
            earned = np.interp(rows, brisk["source_row"], np.cumsum(reward))
            reward = np.diff(np.r_[0, earned[1:]], prepend=0)
        success = (meta if meta.get("labels") == "operator" else judged.meta).get("success")
        scored = episode.with_arrays(reward=reward, discount=1.0 * (rows < episode.steps))
        return scored.with_meta(success=success, rewarded=True)

    def _demo(self, speed: float) -> Demonstration:
        if speed not in self._demos:
            config = replace(self._config, robot=replace(self._config.robot, speed=speed))
            self._demos[speed] = Demonstration(self._shown.arrays, config)
        return self._demos[speed]
