"""Episodes without exploration, and what they show."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.region import Region
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog, Row
from rl_robot.workflows.stages import Attempt, Progress, Stages

Z_95 = 1.959964
MAX_ATTEMPTS = 10
MATCHED_M = 0.012
"""How near the first start of a pair an operator must put the object for the second."""


def evaluate(
    stages: Stages,
    weights: bytes,
    seed: int,
    stream: str,
    count: int,
    progress: Progress,
    *,
    region: Region | None = None,
    streak: int = 0,
    reviewed: bool = False,
) -> list[Episode]:
    """`count` scored episodes, and on to `streak` for as long as none fails.

    The same seed and stream give the same starts. An operator judges those that are `reviewed`.
    """
    episodes: list[Episode] = []
    most = max(count, streak)
    while (index := len(episodes)) < most:
        progress(stream, index, most, "")
        attempt = Attempt(index, derive_seed(seed, stream, index), region=region)
        episode = _trial(stages, weights, attempt)
        if judged := stages.review(episode, blind=False) if reviewed else episode:
            episodes.append(judged)
            most = most if judged.meta["success"] else count
    progress(stream, len(episodes), len(episodes), "")
    return episodes


def outcome_row(episode: Episode) -> Row:
    """`success` is by the camera or the operator. Simulator truth is given apart, for reports."""
    return {
        "return": episode.total_reward,
        "violations": bool(episode["constraint"].any()),
        "start": episode["object_track"][0, :2].tolist(),
        "labels": episode.meta.get("labels", "track"),
        **{k: episode.meta[k] for k in ("outcome", "success", "true_success") if k in episode.meta},
    }


def summary(episodes: Sequence[Episode]) -> dict[str, Any]:
    seconds = sum(episode.seconds for episode in episodes)
    return {**_means([outcome_row(episode) for episode in episodes]), "robot_seconds": seconds}


def compare(
    stages: Stages, config: Config, count: int, folder: RunFolder, progress: Progress
) -> Row:
    """Base against learned policy, in pairs from matched starts that nothing else has used.

    Each pair's order is drawn and not shown. Every trial is logged, so a stopped comparison
    of the same policy carries on.
    """
    bundle = Bundle.load(folder.policy)
    policies = {"base": b"", "learned": bundle.weights}
    key = hashlib.sha256(json.dumps(meaning(config)).encode() + bundle.weights).hexdigest()[:16]
    log = MetricsLog(folder.trials)
    trials = {(row["pair"], row["policy"]): row for row in log.rows if row["comparison"] == key}
    for pair in range(count):
        progress("base and learned", pair, count, "")
        region = trained_region(bundle) if config.operator else None
        for name in generator(config.seed, "order", pair).permutation(list(policies)).tolist():
            while (pair, name) not in trials:
                attempt = Attempt(pair, derive_seed(config.seed, "test", pair), region=region)
                episode = _trial(stages, policies[name], attempt)
                if pair == 0:
                    stages.save_video(episode, folder.example(name))
                    episode.save(folder.example(name))
                if judged := stages.review(episode, blind=True):
                    which = {"kind": "trial", "comparison": key, "pair": pair, "policy": name}
                    trials[pair, name] = which | outcome_row(judged)
                    log.append(trials[pair, name])
            x_px, y_px = trials[pair, name]["start"]
            region = Region(x_px, y_px, MATCHED_M) if config.operator else None
    progress("base and learned", count, count, "")
    folder.trials.rename(folder.trials.with_name(f"trials-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"))
    base, learned = (_means([trials[pair, name] for pair in range(count)]) for name in policies)
    truth = not config.operator and "true_success" in base.keys() & learned
    row = {"kind": "comparison", "episode": bundle.notes["episode"], "episodes": count}
    row["labels"] = "simulator" if truth else trials[0, "learned"]["labels"]
    for prefix, result in (("base_", base), ("", learned)):
        row[f"{prefix}success"] = share = result["true_success" if truth else "success"]
        row[f"{prefix}interval"] = wilson_interval(share, count)
        row |= {f"{prefix}{name}": result[name] for name in ("return", "violations")}
    return row


def trained_region(bundle: Bundle) -> Region:
    return Region(*bundle.notes["region"])


def wilson_interval(share: float, count: int) -> list[float]:
    """The 95% score interval, which stays sound at shares of 0 and 1."""
    extra = Z_95**2 / count
    half = math.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return [round((share + extra / 2 + side * half) / (1 + extra), 4) + 0.0 for side in (-1, 1)]


def _means(rows: Sequence[Row]) -> dict[str, Any]:
    keys = ("return", "success", "violations", "true_success")
    means = {k: float(np.mean([row[k] for row in rows])) for k in keys if all(k in r for r in rows)}
    return {"episodes": len(rows), **means}


def _trial(stages: Stages, weights: bytes, attempt: Attempt) -> Episode:
    """An episode that a fault cut short says nothing of the policy, so it is run again."""
    for _ in range(MAX_ATTEMPTS):
        if not (episode := stages.run(attempt, lambda: weights)).interrupted:
            return stages.score(episode)
    raise UserError(f"an episode was cut short {MAX_ATTEMPTS} times: {episode.meta['outcome']}")
