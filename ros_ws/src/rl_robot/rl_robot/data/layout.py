"""CompoSuite's observation: each part of a task has its state, and a one-hot of its element."""

from typing import NamedTuple

import numpy as np

from rl_robot.data.types import Array

WIDTH, CHOICES = 93, 4


class Part(NamedTuple):
    state: slice
    choice: slice


PARTS = {
    "robot": Part(slice(61, 93), slice(49, 53)),
    "object": Part(slice(0, 14), slice(45, 49)),
    "obstacle": Part(slice(14, 28), slice(53, 57)),
    "objective": Part(slice(28, 45), slice(57, 61)),
}
"""In the order of a task's name."""


def has_layout(observations: Array) -> bool:
    """Whether (N, ...) observations have that width, and one element of each part in each row."""
    return observations.shape[1:] == (WIDTH,) and all(
        (np.sort(observations[:, part.choice]) == np.eye(CHOICES)[-1]).all()
        for part in PARTS.values()
    )
