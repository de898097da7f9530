"""One of our rewards, against a demonstration whose timing is not the robot's."""

import numpy as np
from scipy.interpolate import make_interp_spline

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build
from rl_robot.data.types import Array
from rl_robot.rewards.base import Matcher


class Mistimed(Matcher):
    """The target goes at `pace` times the speed, and pauses halfway along its way."""

    def __init__(self, name: str, pace: float, pause_steps: int) -> None:
        self._matcher: Matcher = build(compose([f"reward={name}"]).reward)
        self._pace, self._pause_steps = pace, pause_steps

    def match(self, path: Array, target: Array) -> tuple[Array, Array]:
        return self._matcher.match(path, target)

    def rewards(self, path: Array, target: Array, size_m: float) -> Array:
        last = len(target) - 1
        times = np.linspace(0, last, round(last / self._pace) + 1)
        target = make_interp_spline(np.arange(last + 1), target, k=1)(times)
        gone = np.linalg.norm(target - target[0], axis=1)
        repeats = 1 + self._pause_steps * (np.arange(len(gone)) == np.argmax(gone > gone.max() / 2))
        return super().rewards(path, target.repeat(repeats, axis=0), size_m)
