"""Whole episodes, in an environment or on the simulated arm: what one worker of the pool does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Acting, Ask, Environment, Spaces, Step
from rl_robot.data.types import Array
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.environments import FAMILY, make_environment
from rl_robot.workflows.stages import Attempt, Stages

MAX_STEPS = 10_000
"""An episode ends here, if its environment sets no limit."""


def stacked(observations: Array, frames: int) -> Array:
    """Each row beside those before it, the oldest first. Row 0 stands in for earlier ones."""
    rows = np.arange(len(observations))
    return np.concatenate([observations[(rows - age).clip(0)] for age in range(frames)[::-1]], -1)


def spaces_of(env: Environment, config: Config) -> Spaces:
    return Spaces(stacked(env.reset(0)[None], config.frame_stack).shape[1:], env.low, env.high)


def play_together(
    envs: Sequence[Environment], agent: Acting, asks: Sequence[Ask], config: Config
) -> list[Episode]:
    """One episode in each. Their observations are not stacked, and their actions not clipped.

    An episode that has ended goes on showing the agent its last observation.
    """
    agent.begin(asks)
    first = [
        (getattr(env, "scatter", env.reset) if ask.anywhere else env.reset)(ask.seed)
        for env, ask in zip(envs, asks, strict=True)
    ]
    steps, acted = [[Step(seen, 0.0, False, False)] for seen in first], []
    frames, live = [np.array(first)] * config.frame_stack, list(range(len(envs)))
    while live:
        acted.append(agent.act(np.concatenate(frames, -1)))
        actions = acted[-1]["action"].clip(envs[0].low, envs[0].high)
        for n in live:
            steps[n].append(_repeated(envs[n], actions[n], config.action_repeat))
        frames = [*frames[1:], np.array([mine[-1].observation for mine in steps])]
        live = [n for n in live if not steps[n][-1].last]
        live = [n for n in live if len(acted) < min(asks[n].steps or MAX_STEPS, MAX_STEPS)]
    columns = {key: np.array([0 * acted[0][key], *(row[key] for row in acted)]) for key in acted[0]}
    return [
        _episode(mine, {key: column[: len(mine), n].copy() for key, column in columns.items()})
        for n, mine in enumerate(steps)
    ]


def play(env: Environment, policy: Callable[[Array], Array], seed: int, config: Config) -> Episode:
    """One episode of a policy that is a plain function."""
    return play_together([env], _Function(policy), [Ask(seed)], config)[0]


class Worker:
    """Its episodes depend on the weights and the asks, and on nothing that it did before."""

    def __init__(self, config: Config, demo: Mapping[str, Array] | None) -> None:
        from rl_robot.policies.agent import load_agent  # `play` alone needs no torch

        self._config, self._demo = config, demo
        self._agent = lru_cache(maxsize=1)(load_agent)
        self._task, self._envs = "", list[Environment]()
        self._stages: Stages | None = None

    def play(self, weights: bytes, asks: Sequence[Ask]) -> list[Episode]:
        """At most `wave(config)` asks, all of one task. The arm's episodes come back scored."""
        if self._demo is not None:
            return [self._on_arm(weights, ask) for ask in asks]
        config, agent = self._config, self._agent(weights)
        if asks[0].task != self._task:
            self._task, self._envs = asks[0].task, []
        while len(self._envs) < len(asks):
            self._envs.append(make_environment(config, self._task))
            if len(self._envs) == 1:
                check_fits(config, spaces_of(self._envs[0], config), agent.spaces)
        return play_together(self._envs[: len(asks)], agent, asks, config)

    def _on_arm(self, weights: bytes, ask: Ask) -> Episode:
        from rl_robot.workflows.local import LocalStages
        from rl_robot.workflows.simulation import draw_world

        config = self._config
        if config.randomise:
            draw = draw_world(replace(config, seed=ask.seed, sim=replace(config.sim, draw=None)))
            config = replace(config, sim=replace(config.sim, draw=draw))
        if config.randomise or self._stages is None:
            demo = Demonstration(self._demo or {}, config)
            self._stages = LocalStages(config, demo, RunFolder(Path(str(config.run_dir))))
        attempt = Attempt(0, ask.seed, ask.explore, skill=ask.skill)
        return self._stages.score(self._stages.run(attempt, lambda: weights))


def wave(config: Config) -> int:
    """How many episodes a worker plays at once. The arm's physics outweighs its inference."""
    return 1 if config.env in (None, FAMILY) else config.ray.environments


def check_fits(config: Config, env: Spaces, data: Spaces) -> None:
    if not env.fits(data):
        theirs, ours = ((*s.shape, s.low.size) for s in (env, data))
        raise UserError(
            f"env={config.env} has observations and actions of widths {theirs}, and the data {ours}"
        )


class _Function:
    def __init__(self, policy: Callable[[Array], Array]) -> None:
        self._policy = policy

    def begin(self, asks: Sequence[Ask]) -> None:
        """It has no memory."""

    def act(self, observations: Array) -> dict[str, Array]:
        return {"action": np.array([self._policy(seen) for seen in observations])}


def _repeated(env: Environment, action: Array, times: int) -> Step:
    step = env.step(action)
    for _ in range(times - 1):
        if step.last:
            break
        later = env.step(action)
        step = later._replace(
            reward=step.reward + later.reward, violated=step.violated or later.violated
        )
    return step


def _episode(steps: Sequence[Step], columns: dict[str, Array]) -> Episode:
    observation, reward, terminal, _, achieved, violated = map(np.array, zip(*steps, strict=True))
    arrays = columns | {
        "observation": observation if observation.ndim > 2 else observation.astype(np.float32),
        "action": columns["action"].astype(np.float32),
        "reward": reward.astype(np.float32),
        "discount": 1 - terminal.astype(np.float32),
    }
    for key, labels in (("achieved", achieved), ("constraint", violated)):
        if labels[-1] is not None:
            arrays[key] = labels.astype(bool)
    return Episode(arrays, {"success": bool(achieved.any()) if "achieved" in arrays else None})
