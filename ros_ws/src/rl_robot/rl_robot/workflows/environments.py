"""The environments that `env=` names, behind one interface."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.extras import require
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import SIDE_PX, Environment, Step
from rl_robot.data.types import Array

FAMILY = "family"
PLAIN = Config()


def make_environment(config: Config, task: str = "") -> Environment:
    """`task` matters only to the family."""
    kind, _, name = str(config.env).partition(":")
    if config.env == FAMILY and not task:
        raise UserError(
            f"env={FAMILY} is only for bc and iql, on the data that 'rl-robot family' makes"
        )
    if config.env in (FAMILY, config.task.name):
        for key in ("pixels", "randomise"):
            if getattr(config, key):
                raise UserError(f"{key}=true is for the arm, dmc: and gym:, not for {config.env}")
        own: Environment = Family(config, task) if kind == FAMILY else build(config.task.scene)
        return own
    if kind not in ("dmc", "gym") or not name:
        raise unknown("env", config.env, ["dmc:DOMAIN-TASK", "gym:ID", FAMILY])
    source = ControlSuite(name, config) if kind == "dmc" else Gym(name, config)
    return Pixels(source, config.action_repeat) if source.pictured else source


def tasks_of(config: Config, notes: Mapping[str, Any], *parts: str) -> list[str]:
    """The family's tasks in those parts of a policy's data. Elsewhere there is one, unnamed."""
    named = [task for part in parts for task in notes.get(part, ())]
    return named if named and config.env == FAMILY else [""]


class ControlSuite:
    """`randomise` scales the masses, and the frictions, by `sim.dynamics_range` at each reset."""

    def __init__(self, name: str, config: Config = PLAIN) -> None:
        importlib.import_module("rl_robot.sim")  # it chooses the renderer
        from dm_control import suite

        if name not in (names := {"-".join(pair): pair for pair in suite.ALL_TASKS}):
            raise unknown("dm_control task", name, names)
        self.env = suite.load(*names[name], environment_kwargs={"flat_observation": True})
        spec, model = self.env.action_spec(), self.env.physics.model
        self.low, self.high = (np.broadcast_to(b, spec.shape) for b in (spec.minimum, spec.maximum))
        self.pictured = config.pixels
        self._camera_id = 2 if name.startswith("quadruped") else 0  # as published results have it
        self._range = config.sim.dynamics_range if config.randomise else None
        self._scaled = model.body_mass, model.body_inertia, model.geom_friction, model.dof_damping
        self._nominal = [part.copy() for part in self._scaled]
        if config.pixels and not model.ncam:
            raise UserError(f"env=dmc:{name} has no camera for pixels=true")

    def reset(self, seed: int) -> Array:
        if self._range:
            import mujoco

            mass, friction = self._range ** generator(seed, "world").uniform(-1, 1, 2)
            scales = mass, mass, friction, friction
            for part, nominal, scale in zip(self._scaled, self._nominal, scales, strict=True):
                part[:] = nominal * scale
            mujoco.mj_setConst(self.env.physics.model.ptr, self.env.physics.data.ptr)
        self.env.task.random.seed(seed % 2**32)
        return np.asarray(self.env.reset().observation["observations"])

    def step(self, action: Array) -> Step:
        step = self.env.step(action)
        return Step(step.observation["observations"], step.reward, step.discount == 0, step.last())

    def picture(self, observation: Array) -> Array:
        return np.array(self._camera.render())

    @cached_property
    def _camera(self) -> Any:
        from rl_robot.sim.camera import plain_renderer

        visual = self.env.physics.model.vis
        visual.global_.offwidth = visual.global_.offheight = SIDE_PX
        visual.quality.shadowsize = 0
        return plain_renderer(self.env.physics, SIDE_PX, SIDE_PX, self._camera_id)


class Gym:
    """One whose observation is an image is always seen as pixels."""

    def __init__(self, name: str, config: Config = PLAIN) -> None:
        require("gym", "gymnasium")
        import gymnasium

        self._name, self._errors = name, (gymnasium.error.Error, ImportError)
        self._env = env = self._made()
        space, seen = env.action_space, env.observation_space
        if not isinstance(space, gymnasium.spaces.Box) or not space.is_bounded():
            raise UserError(f"env=gym:{name} has actions {space}, not bounded, continuous ones")
        self.low, self.high = space.low.ravel(), space.high.ravel()
        self._sees_image = seen.dtype == np.uint8 and (seen.shape or ())[2:] == (3,)
        self.pictured = self._sees_image or config.pixels
        options: dict[str, Any] = {}
        if config.randomise:
            if not hasattr(env.unwrapped, "domain_randomize"):
                raise UserError(f"env=gym:{name} has no domain_randomize for randomise=true")
            options["domain_randomize"] = True
        if self.pictured and not self._sees_image:
            if "rgb_array" not in env.metadata.get("render_modes", ()):
                raise UserError(f"env=gym:{name} renders no rgb_array for pixels=true")
            options["render_mode"] = "rgb_array"
        if options:
            env.close()
            self._env = self._made(**options)
        if not self.pictured:
            self._env = gymnasium.wrappers.FlattenObservation(self._env)

    def reset(self, seed: int) -> Array:
        return np.asarray(self._env.reset(seed=seed)[0])

    def step(self, action: Array) -> Step:
        space = self._env.action_space
        seen, reward, ended, cut, info = self._env.step(
            action.reshape(space.shape).astype(space.dtype)
        )
        success = info.get("success", info.get("is_success"))
        return Step(seen, float(reward), ended, ended or cut, success)

    def picture(self, observation: Array) -> Array:
        try:
            image = observation if self._sees_image else self._env.render()
        except self._errors as error:
            raise UserError(f"cannot render env=gym:{self._name}: {error}") from error
        return cv2.resize(image, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA)

    def _made(self, **options: Any) -> Any:
        import gymnasium

        try:
            return gymnasium.make(self._name, **options)
        except self._errors as error:
            raise UserError(f"cannot make env=gym:{self._name}: {error}") from error


class Pixels:
    """Pictures in place of observations. Those within a repeated action are not drawn anew."""

    def __init__(self, source: ControlSuite | Gym, every: int) -> None:
        self._source, self._every, self.low, self.high = source, every, source.low, source.high

    def reset(self, seed: int) -> Array:
        self._steps, self._picture = 0, self._source.picture(self._source.reset(seed))
        return self._picture

    def step(self, action: Array) -> Step:
        step = self._source.step(action)
        self._steps += 1
        if step.last or self._steps % self._every == 0:
            self._picture = self._source.picture(step.observation)
        return step._replace(observation=self._picture)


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
