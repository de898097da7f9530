"""Bayesian optimisation of a constant residual, with one episode for each sample."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from rl_robot.data.types import Array

LENGTHS = np.array([0.02] * 3 + [0.6] * 3 + [1.0])
"""The kernel's length on each axis of the residual, in metres, radians and openings."""
NOISE = 0.05
"""The variance of the return at one offset, as a share of its prior variance."""
BLUR = 0.5
"""The best offset is the one that does best when missed by this many lengths."""
SHRINKAGE = 0.06
"""The return that an offset at the widest limit must gain, to be preferred to none."""
PROMISING = 0.5
"""A return that shows the search to be near something that works."""
REACH = 0.95
MAX_EPISODES = 60


class OffsetSearch:
    """A Gaussian process from offset to return, whose prior is an untouched object's 0.

    Offsets are on the free axes, in units of their limits. The search ends with
    `episodes` samples counted from the first promising one, or `MAX_EPISODES` in all.
    """

    def __init__(self, limit: Array, episodes: int) -> None:
        self._scale = (limit / LENGTHS)[limit > 0]
        self._episodes = episodes
        self._offsets = np.zeros((0, len(self._scale)))
        self._returns = np.zeros(0)

    @property
    def finished(self) -> bool:
        counted = np.maximum.accumulate(self._returns > PROMISING).sum()
        return bool(counted >= self._episodes or len(self._returns) >= MAX_EPISODES)

    def add(self, offset: Array, total_reward: float) -> None:
        self._offsets = np.vstack([self._offsets, offset])
        self._returns = np.append(self._returns, total_reward)

    def propose(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The centre of the region that works best so far, and the offset to try next."""
        inverse = np.linalg.inv(self._kernel(self._offsets) + NOISE * np.eye(len(self._offsets)))
        # Squared, because a near miss earns nearly as much as a success.
        weights = inverse @ (self._returns * np.abs(self._returns))

        def blurred_mean(offsets: Array) -> Array:
            return np.asarray(self._kernel(offsets, 1 + BLUR**2) @ weights)

        def upper_bound(offsets: Array) -> Array:
            near = self._kernel(offsets)
            return np.asarray(near @ weights + np.sqrt(1 - (near @ inverse * near).sum(axis=1)))

        return self._maximise(blurred_mean, rng), self._maximise(upper_bound, rng)

    def _kernel(self, offsets: Array, variance: float = 1.0) -> Array:
        squared = cdist(offsets * self._scale, self._offsets * self._scale, "sqeuclidean")
        return np.asarray(np.exp(-squared / (2 * variance)))

    def _maximise(self, value: Callable[[Array], Array], rng: np.random.Generator) -> Array:
        """Random search in ever smaller boxes. An axis with a narrow limit is the last to move."""
        price = SHRINKAGE * (self._scale.max(initial=0) / self._scale) ** 2
        best = np.zeros(len(self._scale))
        for radius in (1.0, 0.4, 0.15, 0.05):
            nearby = best + rng.uniform(-radius, radius, (256, len(best)))
            offsets = np.vstack([best, self._offsets, nearby]).clip(-REACH, REACH)
            best = offsets[np.argmax(value(offsets) - offsets**2 @ price)]
        return best
