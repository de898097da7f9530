"""Trains each peer with six settings on `push`, and ranks them by how they end.

Usage: python -m benchmarks.tune_peers [--peers hudor sac] [--seeds 0 1 2] [--out tuning.json]
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.results import publish
from rl_robot.config.compose import compose
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.seeds import derive_seed
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.local import LocalStages
from rl_robot.workflows.simulation import set_up
from rl_robot.workflows.stages import Attempt

Record = dict[str, Any]


def hudor(warm_up: int, sigma: float, rates: tuple[float, float], updates: int, **more: float):
    """`updates` is for each step. `more` are further keys of the learner."""
    learner = {"warm_up_episodes": warm_up, "critic_lr": rates[0], "actor_lr": rates[1], **more}
    learner = {"tau": 0.0025, "lookahead_episodes": 0.06, **learner}
    words = [f"learner.{key}={value}" for key, value in learner.items()]
    words += [f"explorer.warm_up_episodes={warm_up}", f"explorer.sigma={sigma}"]
    return ["recipe=hudor", *words, f"learner.updates_per_episode={50 * updates}"]


def sac(warm_up: int, entropy: str, rate: float, updates: int, n_steps: int):
    learner = {"warm_up_episodes": warm_up, "ent_coef": entropy, "learning_rate": rate}
    learner |= {"updates_per_step": updates, "n_steps": n_steps}
    words = [f"learner.{key}={value}" for key, value in learner.items()]
    return [f"config_dir={Path(__file__).parent / 'peers'}", "learner=sac", *words]


# The first of each is the peer as published, but for a warm-up that fits into 60 episodes.
SETTINGS = {
    "hudor": [
        hudor(20, 1, (1e-4, 1e-4), 1),
        hudor(10, 1, (1e-3, 3e-4), 1),
        hudor(10, 2, (1e-3, 1e-3), 1, tau=0.01),
        hudor(20, 2, (1e-3, 1e-4), 2, tau=0.01),
        hudor(10, 2, (1e-3, 3e-4), 4, tau=0.01),
        hudor(30, 3, (1e-3, 3e-4), 4, tau=0.01),
    ],
    "sac": [
        sac(2, "auto", 3e-4, 1, 1),
        sac(5, "auto_0.01", 1e-3, 1, 1),
        sac(5, "auto_0.01", 1e-3, 1, 5),
        sac(10, "0.001", 1e-3, 1, 5),
        sac(10, "auto_0.003", 3e-3, 1, 15),
        sac(5, "auto_0.003", 1e-3, 2, 5),
    ],
}


@cache
def world(seed: int) -> tuple[Config, Demonstration]:
    """Drawn once for each seed, and shared by every setting."""
    config, demo, _ = set_up(compose(["task=push", f"seed={seed}"]))
    return config, Demonstration(demo.arrays, config)


def measure(words: list[str], seed: int, episodes: int, trials: int) -> Record:
    """True success, and the peer's own reward, without exploration after so many episodes."""
    (config, demo), peer = world(seed), compose(words)
    config = replace(config, reward=peer.reward, explorer=peer.explorer, learner=peer.learner)
    with tempfile.TemporaryDirectory() as root:
        stages = LocalStages(config, demo, RunFolder(Path(root)))

        def run(stream: str, index: int, learned: int):
            attempt = Attempt(index, derive_seed(seed, stream, index), explore=stream == "train")
            return stages.score(stages.run(attempt, lambda: stages.learn(learned)()[0]))

        for index in range(episodes):
            stages.commit(run("train", index, index).with_meta(index=index))
        final = [run("tuning", index, episodes) for index in range(trials)]
    return {
        "seed": seed,
        "success": statistics.fmean(episode.meta["true_success"] for episode in final),
        "return": statistics.fmean(episode.total_reward for episode in final),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--episodes", type=int, default=60, help="training episodes in each run")
    parser.add_argument("--trials", type=int, default=15, help="evaluation episodes at its end")
    parser.add_argument("--out", type=Path, help="a JSON file")
    options = parser.parse_args()
    if options.trials < 1 or options.episodes < 0:
        parser.error("--trials must be from 1 up, and --episodes from 0 up")
    peers: dict[str, list[Record]] = {peer: [] for peer in options.peers}
    for peer, rows in peers.items():
        for words in SETTINGS[peer]:
            runs = [measure(words, s, options.episodes, options.trials) for s in options.seeds]
            means = {k: statistics.fmean(run[k] for run in runs) for k in ("success", "return")}
            rows.append({"words": words, **means, "runs": runs})
            print(json.dumps(rows[-1]), file=sys.stderr)
        rows.sort(key=lambda row: (row["success"], row["return"]), reverse=True)
    header = {"simulation": True, "episodes": options.episodes, "trials": options.trials}
    publish({**header, "best_first": peers}, options.out)


if __name__ == "__main__":
    main()
