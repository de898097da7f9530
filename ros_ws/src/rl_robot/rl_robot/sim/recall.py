"""Small tasks that cannot be done without memory."""

import math

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.stepping import Step
from rl_robot.data.types import Array


class CueRecall:
    """A cue of -1 or 1 is shown at step 0 alone. The action at step `delay` must have its sign.

    An observation is the cue or 0, and whether the answer is due. A right answer earns 1.
    """

    low, high = -np.ones(1), np.ones(1)

    def __init__(self, delay: int) -> None:
        if delay < 1:
            raise UserError("task.scene.delay must be 1 or more")
        self._delay = delay

    def reset(self, seed: int) -> Array:
        self._cue, self._step = np.random.default_rng(seed).choice([-1.0, 1.0]), 0
        return np.array([self._cue, 0.0])

    def step(self, action: Array) -> Step:
        answered, self._step = self._step == self._delay, self._step + 1
        right = answered and bool(action[0] * self._cue > 0)
        seen = np.array([0.0, self._step == self._delay])
        return Step(seen, float(right), answered, answered, right)


class PendulumNoVelocity:
    """Gymnasium's Pendulum-v1, start for start, seen as the angle's cosine and sine alone."""

    low, high = np.array([-2.0]), np.array([2.0])
    STEPS, PERIOD_S, MAX_RAD_S = 200, 0.05, 8.0
    GRAVITY, DRIVE = 15.0, 3.0
    """A rod of 1 kg and 1 m: its acceleration when level, and for a unit of torque."""

    def reset(self, seed: int) -> Array:
        start = np.random.default_rng(seed).uniform([-math.pi, -1], [math.pi, 1])
        (self._rad, self._rad_s), self._step = start.tolist(), 0
        return self._seen()

    def step(self, action: Array) -> Step:
        torque = min(max(float(action[0]), -2.0), 2.0)
        cost = math.remainder(self._rad, math.tau) ** 2 + 0.1 * self._rad_s**2 + 0.001 * torque**2
        self._rad_s += (self.GRAVITY * math.sin(self._rad) + self.DRIVE * torque) * self.PERIOD_S
        self._rad_s = min(max(self._rad_s, -self.MAX_RAD_S), self.MAX_RAD_S)
        self._rad += self._rad_s * self.PERIOD_S
        self._step += 1
        return Step(self._seen(), -cost, False, self._step == self.STEPS)

    def _seen(self) -> Array:
        return np.array([math.cos(self._rad), math.sin(self._rad)])
