"""The environments that `env=` names, behind one interface."""

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.extras import require
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.stepping import Environment, Step
from rl_robot.data.types import Array

FAMILY = "family"


def make_environment(config: Config, task: str = "") -> Environment:
    """`task` matters only to the family."""
    kind, _, name = str(config.env).partition(":")
    if config.env == FAMILY:
        return Family(config, task)
    if config.env == config.task.name:
        own: Environment = build(config.task.scene)
        return own
    if kind not in ("dmc", "gym") or not name:
        raise unknown("env", config.env, ["dmc:DOMAIN-TASK", "gym:ID", FAMILY])
    return ControlSuite(name) if kind == "dmc" else Gym(name)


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
