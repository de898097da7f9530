"""What some episodes came to."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rl_robot.data.episode import Episode


class Score(NamedTuple):
    """Means over episodes. A share is None if the task does not tell."""

    mean_return: float
    success: float | None
    violations: float | None

    def row(self) -> dict[str, float]:
        """Those that are known, as metrics."""
        named = zip(("return", "success", "violations"), self, strict=True)
        return {name: mean for name, mean in named if mean is not None}


def violates(episode: Episode) -> bool | None:
    return bool(episode["constraint"].any()) if "constraint" in episode.arrays else None


def score(episodes: Iterable[Episode]) -> Score:
    rows = [(one.total_reward, one.meta.get("success"), violates(one)) for one in episodes]
    returns, *shares = zip(*rows, strict=True)
    success, violations = (None if None in share else float(np.mean(share)) for share in shares)
    return Score(float(np.mean(returns)), success, violations)
