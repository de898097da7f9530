"""Whether each method's skills can be told apart, and whether choosing among them pays.

Usage: python -m benchmarks.skills [key=value...] [--methods smm] [--seeds 100] [--folder DIR]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from benchmarks.commands import rl_robot
from benchmarks.results import publish
from rl_robot.config.compose import compose
from rl_robot.config.reading import read_settings
from rl_robot.data.dataset import Dataset
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.noisy import Noisy
from rl_robot.workflows import collecting
from rl_robot.workflows.pool import Pool

EPISODES = 8
"""Of each skill: half to fit a classifier to, and half to test it on."""


def timed(*arguments: object) -> tuple[dict[str, Any], dict[str, float]]:
    def clocks() -> np.ndarray:
        return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()])

    began, result = clocks(), rl_robot(*arguments)
    return result, dict(zip(("cpu_s", "wall_s"), (clocks() - began).round(1).tolist(), strict=True))


def told_apart(episodes: list[Any], skills: int) -> float:
    """How often one state's nearest neighbour, among other episodes' states, has its skill."""
    states = [episode["observation"][1:] for episode in episodes]
    labels = [np.full(len(rows), n % skills) for n, rows in enumerate(states)]
    half = len(episodes) // 2
    nearest = KDTree(np.concatenate(states[:half])).query(np.concatenate(states[half:]))[1]
    return float(np.mean(np.concatenate(labels[:half])[nearest] == np.concatenate(labels[half:])))


def measure(method: str, seed: int, words: list[str], folder: Path) -> dict[str, Any]:
    run, data = folder / f"{method}-{seed}", folder / f"{method}-{seed}-data"
    trained, training = timed(
        "pretrain", f"method={method}", f"seed={seed}", f"run_dir={run}", *words
    )
    config = compose([], read_settings(run / "config.yaml"))
    skills, weights = config.method["skills"], Bundle.load(run / "policy").weights
    asks = [
        Ask(derive_seed(seed, "held out", n), skill=n % skills) for n in range(EPISODES * skills)
    ]
    pool = Pool(config, None)
    uniform = pool.play(weights, asks)
    noisy = pool.play(Noisy.around(weights, config.method["noise"]), asks)
    pool.close()
    row = {
        "seed": seed,
        "chance": 1 / skills,
        "told_apart": told_apart(uniform, skills),
        "told_apart_with_noise": told_apart(noisy, skills),
        "own_classifier": trained["skill_accuracy"],
        "pretrain": training,
    }
    if method != "smm":  # which alone knows of the goal
        return row
    collected, gathering = timed("collect", run, "--to", data)
    prioritised = list(Dataset(data))[: collecting.EPISODES * bool(collected["skills_kept"])]
    return row | {
        "skills_kept": len(collected["skills_kept"]),
        "violating": collected["violating"],
        "uniform_success": float(np.mean([bool(one.meta["success"]) for one in uniform])),
        "prioritised_success": float(
            np.mean([bool(one.meta["success"]) for one in prioritised] or 0)
        ),
        "collect": gathering,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for 'rl-robot pretrain'")
    parser.add_argument("--methods", nargs="+", default=["smm", "diayn", "aps"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--folder", type=Path, help="a new one, to keep the runs and the data")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    words = ["task=point_bot", *options.overrides]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        rows = {m: [measure(m, s, words, folder) for s in options.seeds] for m in options.methods}
    publish({"simulation": True, "overrides": options.overrides, **rows}, options.out)


if __name__ == "__main__":
    main()
