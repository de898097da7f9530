"""Milliseconds to score one episode with each reward, beside POT's Sinkhorn alone. Prints JSON.

python -m benchmarks.rewards
"""

import json
import timeit
from functools import partial

import numpy as np
import ot
from scipy.spatial.distance import cdist

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build

REWARDS = ("object_ot", "distance", "dtw", "last_frames")


def measure(steps: int) -> dict[str, float]:
    """Two random walks, of about the size of a demonstration."""
    path, target = np.random.default_rng(0).normal(0, 0.1 / steps**0.5, (2, steps + 1, 4)).cumsum(1)
    calls = {
        name: partial(build(compose([f"reward={name}"]).reward).rewards, path, target, 0.16)
        for name in REWARDS
    }
    calls["sinkhorn"] = lambda: ot.sinkhorn(
        [], [], cdist(path, target), 0.01, numItermax=100, warn=False
    )
    times = {name: timeit.repeat(call, number=1, repeat=9) for name, call in calls.items()}
    return {name: round(1000 * float(np.median(seconds)), 2) for name, seconds in times.items()}


if __name__ == "__main__":
    print(json.dumps({f"{steps} steps": measure(steps) for steps in (100, 1000)}, indent=1))
