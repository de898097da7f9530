"""What the residual sees. Acting and learning both use this, so they cannot disagree."""

import numpy as np

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.types import Array

SIZE = 11
LENGTH_M = 0.05
"""Distances are divided by this, so that every input is of order one."""


def features(demo: Demonstration, first: Array, observations: Array, steps: Array) -> Array:
    """(N, SIZE) from (N, 13) observation vectors at (N,) steps, in the episode that began so.

    The tool's pose is left out. It echoes the last residual, so under persistent noise a critic
    could credit the state with what the action did.
    """
    start = demo.path_of(first[8:])
    steps = np.minimum(steps, demo.steps)
    error = demo.path_of(observations[:, 8:]) - demo.target(start)[steps]
    return np.column_stack(
        [
            2 * steps / demo.steps - 1,
            2 * observations[:, 7] - 1,
            np.tile((start - demo.path[0]) / LENGTH_M, (len(steps), 1)),
            np.tanh(error / LENGTH_M),
            observations[:, 11],
        ]
    ).astype(np.float32)
