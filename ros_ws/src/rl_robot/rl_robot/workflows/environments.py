"""The environments that `env=` names, behind one interface, and episodes in them."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.extras import require
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.types import Array

FAMILY = "family"
MAX_STEPS = 10_000
"""An episode ends here, if its environment sets no limit."""


class Step(NamedTuple):
    observation: Array
    reward: float
    terminal: bool
    """Whether it ended by itself, and not for lack of time."""
    last: bool
    success: bool | None = None


class Environment(Protocol):
    """Observations and actions are flat, and an action lies between `low` and `high`."""

    low: Array
    high: Array

    def reset(self, seed: int) -> Array: ...

    def step(self, action: Array) -> Step: ...


def make_environment(config: Config, task: str = "") -> Environment:
    """`task` matters only to the family."""
    kind, _, name = str(config.env).partition(":")
    if config.env == FAMILY:
        return Family(config, task)
    if kind not in ("dmc", "gym") or not name:
        raise unknown("env", config.env, ["dmc:DOMAIN-TASK", "gym:ID", FAMILY])
    return ControlSuite(name) if kind == "dmc" else Gym(name)


def stacked(observations: Array, frames: int) -> Array:
    """Each row beside those before it, the oldest first. Row 0 stands in for earlier ones."""
    rows = np.arange(len(observations))[:, None] + np.arange(1 - frames, 1)
    return np.asarray(observations[rows.clip(0)].reshape(len(rows), -1))


def play(env: Environment, policy: Callable[[Array], Array], seed: int, config: Config) -> Episode:
    """One episode. Its observations are not stacked, and its actions are not clipped."""
    steps, actions = [Step(env.reset(seed), 0.0, False, False)], [np.zeros_like(env.low)]
    while not steps[-1].last and len(steps) <= MAX_STEPS:
        recent = np.array([step.observation for step in steps[-config.frame_stack :]])
        actions.append(policy(stacked(recent, config.frame_stack)[-1]))
        reward = 0.0
        for _ in range(config.action_repeat):
            step = env.step(np.clip(actions[-1], env.low, env.high))
            reward += step.reward
            if step.last:
                break
        steps.append(step._replace(reward=reward))
    observation, rewards, terminal, _, labels = zip(*steps, strict=True)
    arrays = {"observation": observation, "action": actions, "reward": rewards}
    arrays["discount"] = tuple(not ended for ended in terminal)
    success = None if labels[-1] is None else any(labels)
    return Episode(
        {key: np.array(v, np.float32) for key, v in arrays.items()}, {"success": success}
    )


class ControlSuite:
    def __init__(self, name: str) -> None:
        importlib.import_module("rl_robot.sim")  # it chooses the renderer
        from dm_control import suite

        if name not in (names := {"-".join(pair): pair for pair in suite.ALL_TASKS}):
            raise unknown("dm_control task", name, names)
        self.env = suite.load(*names[name], environment_kwargs={"flat_observation": True})
        spec = self.env.action_spec()
        self.low, self.high = (np.broadcast_to(b, spec.shape) for b in (spec.minimum, spec.maximum))

    def reset(self, seed: int) -> Array:
        self.env.task.random.seed(seed % 2**32)
        return np.asarray(self.env.reset().observation["observations"])

    def step(self, action: Array) -> Step:
        step = self.env.step(action)
        return Step(step.observation["observations"], step.reward, step.discount == 0, step.last())


class Gym:
    def __init__(self, name: str) -> None:
        require("gym", "gymnasium")
        import gymnasium

        try:
            self._env: Any = gymnasium.make(name)
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"cannot make env=gym:{name}: {error}") from error
        space = self._env.action_space
        if not isinstance(space, gymnasium.spaces.Box) or not space.is_bounded():
            raise UserError(f"env=gym:{name} has actions {space}, not bounded, continuous ones")
        self._env = gymnasium.wrappers.FlattenObservation(self._env)
        self.low, self.high = space.low.ravel(), space.high.ravel()

    def reset(self, seed: int) -> Array:
        return np.asarray(self._env.reset(seed=seed)[0])

    def step(self, action: Array) -> Step:
        space = self._env.action_space
        seen, reward, ended, cut, info = self._env.step(
            action.reshape(space.shape).astype(space.dtype)
        )
        success = info.get("success", info.get("is_success"))
        return Step(seen, float(reward), ended, ended or cut, success)


class Family:
    """One task of `sim.family`, through the arm's own controller, with nothing rendered.

    An action moves the tool's target along x, y and z; the fourth number opens the gripper if
    it is positive. The reward is 1 at success, which ends the episode.
    """

    low, high = -np.ones(4), np.ones(4)

    def __init__(self, config: Config, task: str) -> None:
        from rl_robot.control.env import RobotEnv
        from rl_robot.control.local import LocalHardware
        from rl_robot.sim import family
        from rl_robot.sim.world import World

        scene = {"_target_": "rl_robot.sim.family.Member", "name": task}
        config = replace(family.SETTINGS, task=replace(family.SETTINGS.task, scene=scene))
        self._world = World(config)
        self._robot = RobotEnv(config, LocalHardware(config, self._world, None), family.STEPS)
        self.member: Any = self._world.task

    def reset(self, seed: int) -> Array:
        self._robot.retreat(0)
        self._robot.begin(seed, checked=False)
        self._home = self._robot.observation.tool_pose
        return self._observe()

    def step(self, action: Array) -> Step:
        target_m = self._robot.observation.commanded[:3] + self.member.STEP_M * action[:3]
        last = self._robot.step(np.array([*target_m, *self._home[3:], action[3] > 0])).last()
        verdict = self.member.verdict(observation := self._observe())
        terminal = verdict is not None or self._robot.outcome not in (None, "finished")
        return Step(observation, float(bool(verdict)), terminal, terminal or last, bool(verdict))

    def _observe(self) -> Array:
        return np.asarray(self.member.observe(self._world.physics, self._robot.observation))
