"""A base policy that follows whichever demonstration the episode most resembles."""

import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.poses import difference
from rl_robot.data.types import Action, Array, Observation

SOURCES = ("object", "image")
SWITCH_M, SWITCH_RAD, SWITCH_GRIPPER = 0.01, 0.1, 0.1
"""How far apart two demonstrations' actions may be, to change from one to the other."""


class Nearest:
    """Step t plays step t of the nearest demonstration, so it cannot stall, repeat or skip.

    Nearness is summed over the episode so far, so noise does not make the choice flicker.
    Actions are never averaged: between two paths that were checked may lie one that was not.
    """

    plays_each = True

    def __init__(self, demo: Demonstration, features: str, retarget: bool) -> None:
        if features not in SOURCES:
            raise unknown("base.features", features, SOURCES)
        self._demo, self._each = demo, demo.each()
        self._on_images, self._retarget = features == "image", retarget
        paths = np.array([one.path for one in self._each])
        self._shown = demo.image_features() if self._on_images else paths
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._step = self._chosen = 0
        self._distances = np.zeros(len(self._each))
        self._actions = np.array([one.actions for one in self._each])

    def act(self, observation: Observation) -> Action:
        pose = self._demo.path_of(np.array(observation.object_track))
        if self._step == 0 and self._retarget:
            self._actions = np.array([one.actions_from(pose) for one in self._each])
        seen = observation.image_features if self._on_images else pose
        if seen.shape != self._shown.shape[2:]:
            raise UserError("base.features=image needs the demonstration's camera.encoder")
        step = min(self._step, self._demo.steps - 1)
        if self._on_images or observation.object_track.visible:
            self._distances += np.linalg.norm(self._shown[:, step] - seen, axis=1)
        self._chosen = int(np.where(self._within_reach(step), self._distances, np.inf).argmin())
        self._step += 1
        return Action.from_vector(self._actions[self._chosen, step])

    def _within_reach(self, step: int) -> Array:
        """All begin at home. Later, a grasp at another time rules one out, as does another pose."""
        if step == 0:
            return np.ones(len(self._each), bool)
        poses, grippers = self._actions[:, step], self._actions[:, : step + 1, 7]
        gap = np.linalg.norm(difference(poses, poses[self._chosen]).reshape(-1, 2, 3), axis=2)
        alike = np.abs(grippers - grippers[self._chosen]).max(axis=1) <= SWITCH_GRIPPER
        return np.asarray(alike & np.all(gap <= [SWITCH_M, SWITCH_RAD], axis=1))
