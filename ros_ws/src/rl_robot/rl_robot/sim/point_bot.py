"""A point that must go round a block to reach its goal: the navigation tasks of LS3."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rl_robot.data.stepping import Step
from rl_robot.data.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT = 180.0, 150.0
START, GOAL = (30.0, 75.0), (150.0, 75.0)
BLOCK_X, BLOCK_Y = (75.0, 100.0), (55.0, 95.0)
NOISE = 0.125


class PointBot:
    """It sees its position, and an action is a displacement.

    The reward is 0 at the goal and -1 elsewhere. The block holds it for good once it is inside.
    Only time ends an episode. The state is plain floats, since numpy is slow with two numbers.
    """

    LIMIT, RADIUS, STEPS = 3.0, 3.0, 100
    goal = np.array(GOAL, np.float32)

    def __init__(self) -> None:
        self.high = np.full(2, self.LIMIT, np.float32)
        self.low = -self.high
        self._x, self._y = START
        self._steps, self._stuck, self._noise = 0, False, list[list[float]]()

    def reset(self, seed: int) -> Array:
        return self._begin(np.random.default_rng(seed), *START)

    def scatter(self, seed: int) -> Array:
        """Begins at rest, anywhere outside the block."""
        rng = np.random.default_rng(seed)
        while in_block(*(start := rng.uniform(0, (WIDTH, HEIGHT)).tolist())):
            pass
        return self._begin(rng, *start)

    def step(self, action: Array) -> Step:
        if not self._stuck:
            (x, y), limit = action.tolist(), self.LIMIT
            shift_x, shift_y = self._shift(min(max(x, -limit), limit), min(max(y, -limit), limit))
            noise_x, noise_y = self._noise[self._steps % self.STEPS]
            self._x = min(max(self._x + shift_x + noise_x, 0.0), WIDTH)
            self._y = min(max(self._y + shift_y + noise_y, 0.0), HEIGHT)
            self._stuck = in_block(self._x, self._y)
        self._steps += 1
        there = math.dist((self._x, self._y), GOAL) <= self.RADIUS
        last = self._steps >= self.STEPS
        return Step(self._observe(), there - 1.0, False, last, there, self._stuck)

    def draw(self, axes: "Axes") -> None:
        """The field, in the plane of an observation's first two numbers."""
        from matplotlib.patches import Circle

        axes.fill_between(BLOCK_X, *BLOCK_Y, color="0.75", linewidth=0)
        axes.add_patch(Circle(GOAL, self.RADIUS, fill=False, color="black", zorder=3))
        axes.plot(*START, "k.", zorder=3)
        axes.set(xlim=(0, WIDTH), ylim=(0, HEIGHT), aspect="equal", xlabel="x", ylabel="y")

    def _begin(self, rng: np.random.Generator, x: float, y: float) -> Array:
        self._x, self._y, self._steps, self._stuck = x, y, 0, False
        self._noise = rng.normal(0, NOISE, (self.STEPS, 2)).tolist()
        return self._observe()

    def _shift(self, x: float, y: float) -> tuple[float, float]:
        return x, y

    def _observe(self) -> Array:
        return np.array((self._x, self._y), np.float32)


class VelocityBot(PointBot):
    """It sees its position and its velocity, and an action is an acceleration.

    A wall takes away the speed towards it, and the block all speed.
    """

    LIMIT, RADIUS, STEPS = 0.5, 10.0, 150

    def _begin(self, rng: np.random.Generator, x: float, y: float) -> Array:
        self._velocity = 0.0, 0.0
        return super()._begin(rng, x, y)

    def _shift(self, x: float, y: float) -> tuple[float, float]:
        x, y = self._velocity[0] + x, self._velocity[1] + y
        self._velocity = x * (0 < self._x + x < WIDTH), y * (0 < self._y + y < HEIGHT)
        return x, y

    def _observe(self) -> Array:
        velocity = (0.0, 0.0) if self._stuck else self._velocity
        return np.array((self._x, self._y, *velocity), np.float32)


def in_block(x: float, y: float) -> bool:
    return BLOCK_X[0] <= x <= BLOCK_X[1] and BLOCK_Y[0] <= y <= BLOCK_Y[1]
