"""Policies in which the operator drives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.data.poses import displaced
from rl_robot.data.types import Action, Array, Observation, Policy


class Drive(NamedTuple):
    """Stick deflections (6,) from -1 to 1, and 1 to open the gripper, -1 to close it or 0."""

    twist: Array
    gripper: int


Controls = Callable[[], Drive | None]
"""None unless the dead-man switch is held."""


def _full_step(config: Config) -> Array:
    speeds = np.repeat([config.teleop.speed_m_s, config.teleop.turn_rad_s], 3)
    return speeds * config.robot.speed / config.robot.rate_hz


class Teleop:
    """Steps on from where the envelope left the last command, so a wall stores no motion up."""

    def __init__(self, config: Config, controls: Controls) -> None:
        self._controls, self._step = controls, _full_step(config)

    def reset(self, seed: int) -> None:
        pass

    def act(self, observation: Observation) -> Action:
        last = Action.from_vector(observation.commanded)
        if (drive := self._controls()) is None:
            return last
        gripper = float(drive.gripper > 0) if drive.gripper else last.gripper
        return Action(displaced(last.tool_pose, drive.twist * self._step), gripper)


class Supervised:
    """While the dead-man switch is held, the operator takes the residual's place.

    The base goes on and the sticks move the correction, within its limits. So each such step is
    one that the residual could have taken itself, and is learned from like any other.
    """

    def __init__(self, residual: Policy, config: Config, controls: Controls) -> None:
        self._policy, self._controls, self._step = residual, controls, _full_step(config)
        self._limit = np.array(config.residual.limit)
        self._offset = np.zeros(7)

    def reset(self, seed: int) -> None:
        self._policy.reset(seed)
        self._offset = np.zeros(7)

    def act(self, observation: Observation) -> Action:
        action, drive = self._policy.act(observation), self._controls()
        notes = {**action.notes, "intervened": np.array(drive is not None)}
        if drive is None:
            self._offset = action.notes["residual"]
            return Action(action.tool_pose, action.gripper, notes)
        base = Action.from_vector(notes["base_action"])
        moved = np.append(drive.twist * self._step, drive.gripper)
        notes["residual"] = self._offset = np.clip(self._offset + moved, -self._limit, self._limit)
        if tell := getattr(self._policy, "applied", None):
            tell(self._offset)
        pose = displaced(base.tool_pose, self._offset[:6])
        return Action(pose, base.gripper + self._offset[6], notes)
