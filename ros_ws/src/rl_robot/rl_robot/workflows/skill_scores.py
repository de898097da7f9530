"""Which skills are worth collecting, by their returns and their violations."""

from collections.abc import Sequence

from rl_robot.workflows.tally import Score


def choose(scores: Sequence[Score], max_violations: float, min_return: float | None) -> list[int]:
    """The safe skills that earn enough, the best first.

    By default that is over half way from the worst skill's return to the best safe one's, which
    holds for any scale of reward. Where those are equal, only success can speak for a skill.
    """
    safe = {n: one for n, one in enumerate(scores) if (one.violations or 0) <= max_violations}
    worst = min(one.mean_return for one in scores)
    best = max((one.mean_return for one in safe.values()), default=worst)
    if min_return is not None:
        kept = [n for n, one in safe.items() if one.mean_return >= min_return]
    elif best > worst:
        kept = [n for n, one in safe.items() if one.mean_return > (worst + best) / 2]
    else:
        kept = [n for n, one in safe.items() if (one.success or 0) > 0.5]
    return sorted(kept, key=lambda n: -scores[n].mean_return)
