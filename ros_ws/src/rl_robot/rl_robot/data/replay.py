"""Transitions in memory, for off-policy learners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_robot.data.types import Array


class Batch(NamedTuple):
    """The target for (`features`, `action`) is `reward` + `discount` x the value of `following`."""

    features: Array
    action: Array
    reward: Array
    discount: Array
    following: Array


def n_step_returns(reward: Array, kept: Array, n_step: int, discount: float) -> tuple[Array, Array]:
    """For each of an episode's T transitions, the next rewards' sum and the discount after them."""
    steps = len(reward) - 1
    total, weight = np.zeros(steps), np.ones(steps)
    for ahead in range(min(n_step, steps)):
        total[: steps - ahead] += weight[: steps - ahead] * reward[1 + ahead :]
        weight[: steps - ahead] *= discount * kept[1 + ahead :]
    return total, weight


class Replay:
    """A ring of n-step transitions. Each is as likely as any other, the last of an episode too."""

    def __init__(self, capacity: int, n_step: int, discount: float) -> None:
        self._capacity, self._n_step, self._discount = capacity, n_step, discount
        self._columns: list[Array] = []
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, features: Array, action: Array, reward: Array, discount: Array) -> None:
        """Adds an episode of T+1 rows."""
        steps = len(features) - 1
        total, weight = n_step_returns(reward, discount, self._n_step, self._discount)
        following = features[np.minimum(np.arange(steps) + self._n_step, steps)]
        rows = Batch(features[:-1], action[1:], total, weight, following)
        if not self._columns:
            self._allocate(rows)
        for column, values in zip(self._columns, rows, strict=True):
            column[(self._added + np.arange(steps)) % self._capacity] = values
        self._added += steps

    def sample(self, rng: np.random.Generator, size: int) -> Batch:
        rows = rng.integers(len(self), size=size)
        return Batch(*(column[rows] for column in self._columns))

    def latest(self, count: int) -> Batch:
        rows = (self._added - 1 - np.arange(min(count, len(self)))) % self._capacity
        return Batch(*(column[rows] for column in self._columns))

    def contents(self) -> tuple[int, list[Array]]:
        """For a checkpoint: how many rows were ever added, and those that are held."""
        return self._added, [column[: len(self)] for column in self._columns]

    def restore(self, added: int, columns: Sequence[Array]) -> None:
        self._added = added
        self._allocate(columns)
        for column, values in zip(self._columns, columns, strict=True):
            column[: len(self)] = values

    def _allocate(self, like: Sequence[Array]) -> None:
        self._columns = [np.zeros((self._capacity, *c.shape[1:]), np.float32) for c in like]
