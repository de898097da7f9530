"""The safe planner with no demonstration, and the safety filter while a residual trains.

Usage: python -m benchmarks.safe_planning planner|filter [--seeds 100] [--folder DIR] [--out JSON]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.commands import rl_robot
from benchmarks.results import publish
from rl_robot.data.dataset import Dataset
from rl_robot.data.poses import displaced
from rl_robot.data.stepping import Ask
from rl_robot.policies.agent import load_agent
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.filtered import SafetyFilter

EPISODES, UNCHECKED_EPISODES = 50, 20
REHEARSED, PLAYED, NEAR, GUARDED, TRAINED = 20, 150, 250, 120, 150
QUIET = ("eval.every=0", "eval.final_episodes=0", "log.videos=false")


class Commands:
    """Adds up how long each verb takes."""

    def __init__(self) -> None:
        self.seconds: dict[str, dict[str, float]] = {}

    def __call__(self, verb: str, *words: object) -> dict[str, Any]:
        before = os.times()
        result = rl_robot(verb, *words)
        took, total = np.subtract(os.times(), before), self.seconds.setdefault(verb, {})
        for name, seconds in (("cpu", took[2:4].sum()), ("wall", took[4])):
            total[name] = round(total.get(name, 0) + seconds, 1)
        return result


def planner(task: str, seed: int, folder: Path, episodes: int) -> dict[str, Any]:
    """Every stage has its defaults. A dataset that is in the folder already is used as it is."""
    run, skills, data, planned = Commands(), *(folder / name for name in ("smm", "data", "mpc"))
    if not len(Dataset(data)):
        run("pretrain", "method=smm", f"task={task}", f"seed={seed}", f"run_dir={skills}")
        run("collect", skills, "--to", data)
    run("offline", "method=safe_mpc", f"data={data}", f"seed={seed}", f"run_dir={planned}")
    checked = run("eval", planned, f"episodes={episodes}")
    # The same models: one step at this rate changes nothing.
    same = f"fork_from={planned}", "steps=1", "method.lr=1e-12", f"run_dir={folder / 'unchecked'}"
    unchecked = rl_robot(
        "offline",
        *same,
        "method.checks=false",
        f"eval.episodes={min(episodes, UNCHECKED_EPISODES)}",
    )
    agent, online = load_agent(Bundle.load(planned / "policy").weights), list(Dataset(planned))
    agent.begin([Ask(seed)])
    times = [_timed(agent.act, row[None]) for row in online[-1]["observation"]]
    kept = ("episodes", "success", "violations", "return")
    return {
        **{key: checked[key] for key in kept},
        "checks_off": {key: unchecked[key] for key in kept},
        "online_episodes": len(online),
        "online_violating": sum(bool(episode["constraint"].any()) for episode in online),
        "plan_ms": _spread(times),
        "seconds": run.seconds,
    }


def safety_filter(task: str, seed: int, folder: Path, tests: int) -> dict[str, Any]:
    """The filter learns in the run's own simulated world, from episodes that are not counted."""
    run, world = Commands(), (f"task={task}", f"seed={seed}")
    names = "rehearsal", "data", "first", "guarded", "more", "filter"
    rehearsal, data, first, guarded, more, models = (folder / name for name in names)
    if not len(Dataset(data)):
        run("collect", *world, "noise=0.7", f"episodes={PLAYED}", "--to", data)
    if len(Dataset(data)) == PLAYED:
        words = f"episodes={REHEARSED}", "graph=false", f"run_dir={rehearsal}"
        rl_robot("train", *world, *QUIET, *words)
        run("collect", rehearsal, "noise=0.25", f"episodes={NEAR}", "--to", data)
    fitting = "offline", "method=safe_mpc", f"data={data}", "steps=4000", "eval.every=0"
    if not len(Dataset(more)):
        run(*fitting, f"run_dir={first}")
        words = f"fork_from={rehearsal}", f"safety_filter={first}", f"run_dir={guarded}"
        rl_robot("train", *words, *QUIET, "episodes=0", "graph=false")
        run("collect", guarded, "noise=0.5", f"episodes={GUARDED}", "--to", more)
    learned = run(*fitting, f"data={more}", f"run_dir={models}")
    result: dict[str, Any] = {key: learned[key] for key in learned if key.startswith("data_")}
    for name, word in (("unfiltered", []), ("filtered", [f"safety_filter={models}"])):
        run("train", *world, *QUIET, f"episodes={TRAINED}", f"run_dir={folder / name}", *word)
        episodes = list(Dataset(folder / name))
        result[name] = {
            "episodes": len(episodes),
            "violating": sum(bool(episode["constraint"].any()) for episode in episodes),
            "stopped": sum(not episode.finished for episode in episodes),
            "succeeded": sum(episode.meta["true_success"] for episode in episodes),
        }
    for key in ("filtered", "held"):
        result[f"{key}_steps"] = float(np.concatenate([e[key][1:] for e in episodes]).mean())
    tested = run("eval", folder / "filtered", f"episodes={tests}", "graph=false")
    result["test"] = {k: tested[k] for k in ("episodes", "base_success", "success", "violations")}
    safety, times = SafetyFilter(Bundle.load(models / "policy"), "the filter"), []
    safety.reset(seed)
    for one in episodes[:20]:  # the steps at which it had to search
        asked = np.c_[displaced(one["base_action"], one["residual"]), one["base_action"][:, 7]]
        for step in np.flatnonzero(one["filtered"][1:]):
            before = one["observation"][step], one["action"][step]
            times.append(_timed(safety.choose, asked[step + 1], *before, step))
    return {**result, "filter_ms": _spread(times), "seconds": run.seconds}


def _timed(work: Any, *arguments: object) -> tuple[float, float]:
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    work(*arguments)
    return time.process_time() - cpu_s, time.perf_counter() - wall_s


def _spread(times: list[tuple[float, float]]) -> dict[str, Any]:
    columns = zip(("cpu", "wall"), 1000 * np.transpose(times), strict=True)
    return {k: {"median": round(np.median(ms), 1), "worst": round(max(ms), 1)} for k, ms in columns}


def main() -> None:
    suites = {"planner": (planner, "point_bot"), "filter": (safety_filter, "gate")}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--task", help="by default point_bot, or gate for the filter")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--episodes", type=int, default=EPISODES, help="of the evaluation")
    parser.add_argument("--folder", type=Path, help="keeps the data and the runs, which resume")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    measure, task = suites[options.suite]
    task = options.task or task
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.folder or Path(scratch)).resolve()
        seeds = {
            seed: measure(task, seed, root / f"{task}-{seed}", options.episodes)
            for seed in options.seeds
        }
    publish({"simulation": True, "task": task, "seeds": seeds}, options.out)


if __name__ == "__main__":
    main()
