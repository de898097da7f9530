"""Base policies that play actions back."""

import numpy as np

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.types import Action, Array, Observation


class Playback:
    """Plays (T, 8) actions in order, and holds the last."""

    def __init__(self, actions: Array) -> None:
        self._actions = actions
        self._step = 0

    def reset(self, seed: int) -> None:
        self._step = 0

    def act(self, observation: Observation) -> Action:
        self._step = min(self._step + 1, len(self._actions))
        return Action.from_vector(self._actions[self._step - 1])


class Replay(Playback):
    """Plays the demonstration, moved to where the object starts."""

    def __init__(self, demo: Demonstration, retarget: bool) -> None:
        super().__init__(demo.actions)
        self._demo, self._retarget = demo, retarget

    def act(self, observation: Observation) -> Action:
        if self._step == 0 and self._retarget:
            start = self._demo.path_of(np.array(observation.object_track))
            self._actions = self._demo.actions_from(start)
        return super().act(observation)
