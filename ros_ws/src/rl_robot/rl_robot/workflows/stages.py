"""The stages of an episode, as the loops see them: in this process, or across the ROS graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rl_robot.data.episode import Episode
from rl_robot.data.region import Region

Learned = tuple[bytes, Mapping[str, float]]
"""The actor's weights, and the learner's metrics."""
Progress = Callable[[str, int, int, str], None]
"""Told a task's name, how much of how much is done, and a remark."""


@dataclass(frozen=True)
class Attempt:
    """What to run. The seed fixes where a simulated object starts, and any exploration."""

    index: int
    seed: int
    explore: bool = False
    region: Region | None = None
    """Where the object must start. By default an operator is held to `task.range_m`."""
    skill: int | None = None
    """For an agent that has skills, in this process only."""


class Stages(Protocol):
    def run(self, attempt: Attempt, weights: Callable[[], bytes]) -> Episode:
        """Resets, and only then asks for the weights: the learner works during the reset."""

    def save_video(self, episode: Episode, path: Path) -> None:
        """Starts to write the last episode's frames beside `path`."""

    def finish(self) -> None:
        """Returns once every video is written."""

    def score(self, episode: Episode) -> Episode: ...

    def review(self, episode: Episode, *, blind: bool) -> Episode | None:
        """With the operator's verdict, where there is one. None: it is to be done again."""

    def commit(self, episode: Episode) -> None:
        """Returns once the episode's file is on disk."""

    def learn(self, episodes: int) -> Callable[[], Learned]:
        """Starts to learn from so many committed episodes. Call the result to wait for it."""
