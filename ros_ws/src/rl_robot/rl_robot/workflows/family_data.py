"""The family's dataset, from its scripted experts, and a split of its tasks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.schema import Config, one_of, within
from rl_robot.data.formats.base import Found
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.types import Array
from rl_robot.workflows.environments import FAMILY, Family
from rl_robot.workflows.importing import staged, store
from rl_robot.workflows.rollouts import play
from rl_robot.workflows.stages import Progress

NOISE = {"expert": 0.2, "medium": 0.7}
"""The standard deviation that each quality adds to the expert's actions."""


@dataclass
class Settings:
    episodes: int = within(20, 1, 10_000)
    """For each task."""
    quality: str = one_of(*NOISE)
    seed: int = within(0, 0)


def make_family_data(to: Path, settings: Settings, progress: Progress) -> dict[str, Any]:
    """`split.json` holds out a third of the tasks, in which each pair of elements occurs once."""
    from rl_robot.sim.family import TASKS

    def noisy(env: Family, rng: np.random.Generator, observation: Array) -> Array:
        return np.asarray(
            env.member.expert(observation) + rng.normal(0, NOISE[settings.quality], 4)
        )

    def episodes() -> Iterator[Found]:
        for task in TASKS:
            env, labels = Family(Config(), task), {"task": task, "quality": settings.quality}
            for index in range(settings.episodes):
                seed = derive_seed(settings.seed, f"{settings.quality} {task}", index)
                episode = play(env, partial(noisy, env, generator(seed, "noise")), seed, Config())
                successes.append(episode.meta["success"])
                yield Found(episode.with_meta(**labels, source=FAMILY), Path(task))

    successes: list[bool] = []
    test = [task for n, task in enumerate(TASKS) if (n // 9 + n // 3 + n) % 3 == 0]
    split = {"train": [task for task in TASKS if task not in test], "test": test}
    with staged(to) as staging:
        result = store(episodes(), staging, progress)
        (staging.keep / "split.json").write_text(json.dumps(split, indent=1))
    return {**result, "success": float(np.mean(successes)), "dataset": str(to)}
