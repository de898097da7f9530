"""Transformer PPO: what its memory is worth, and its time to a return beside RecurrentPPO.

Usage: python -m benchmarks.memory cue|pendulum|race|hidden|car [key=value...] [--seeds 100 101]
`race` needs `pip install sb3-contrib`, and `car` needs `pip install Box2D pygame-ce`.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.commands import rl_robot
from benchmarks.results import publish
from rl_robot.config.compose import compose
from rl_robot.config.schema import Config
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Acting, Ask
from rl_robot.policies.agent import load_agent
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import read_metrics
from rl_robot.sim.recall import PendulumNoVelocity
from rl_robot.workflows.method import Context
from rl_robot.workflows.method_run import make_method
from rl_robot.workflows.rollouts import play_together

GOAL, RACE_EPISODES, RACE_PERIOD = -300.0, 50, 4000
CAR = ("env=gym:CarRacing-v3", "pixels=true", "randomise=true", "action_repeat=4")
CAR += ("method.window=4", "method.batch_steps=1000", "method.epochs=4", "method.std=0.5")
CAR += ("method.lr=3e-4", "eval.episodes=3", "eval.every_steps=3000")
Options = argparse.Namespace


def trained(options: Options, name: str, seed: int, *words: str) -> Path:
    run = options.folder / f"{options.check}-{name}-{seed}"
    rl_robot("pretrain", "method=ppo", *words, f"seed={seed}", f"run_dir={run}", *options.overrides)
    return run


def tested(run: Path, episodes: int, *keys: str) -> dict[str, Any]:
    result = rl_robot("eval", run, f"episodes={episodes}")
    return {key: result[key] for key in ("episodes", *keys)}


def curve(run: Path, kind: str = "evaluation") -> dict[int, float]:
    rows = read_metrics(RunFolder(run).metrics)
    return {r["step"]: round(r["return"], 2) for r in rows if r["kind"] == kind and "return" in r}


def cue(options: Options, seed: int) -> dict[str, Any]:
    """Success on cue_recall, with a window that reaches the cue and with none."""
    words = "task=cue_recall", "steps=10000"
    runs = {n: trained(options, str(n), seed, *words, f"method.window={n}") for n in (8, 1)}
    return {f"window_{n}": tested(run, 1000, "success") for n, run in runs.items()}


def pendulum(options: Options, seed: int) -> dict[str, Any]:
    """The return with default settings, from starts that chose nothing."""
    run = trained(options, "default", seed, "task=pendulum_no_velocity")
    return {**tested(run, 100, "return"), "evaluations": curve(run)}


def hidden(options: Options, seed: int) -> dict[str, Any]:
    """Success on hidden_pick by the simulator, through the ROS graph. Only the window differs."""
    result = {}
    for name, window in (("memory", "null"), ("no_memory", "1")):
        words = "task=hidden_pick", "steps=30000", f"method.window={window}"
        run = trained(options, name, seed, *words)
        result[name] = tested(run, 50, "success", "interval", "violations", "base_success")
    return result


def car(options: Options, seed: int) -> dict[str, Any]:
    """How far CarRacing gets from pixels, with new colours in each episode."""
    run = trained(options, "pixels", seed, *CAR, "steps=16000")
    seconds = max(row.get("wall_seconds", 0) for row in read_metrics(RunFolder(run).metrics))
    return {"seconds": seconds, "training": curve(run, "update"), "evaluations": curve(run)}


class Ours:
    """The method as `pretrain` builds it and steps it."""

    def __init__(self, seed: int, folder: Path, words: Sequence[str]) -> None:
        words = ["method=ppo", "task=pendulum_no_velocity", "device=cpu", f"seed={seed}", *words]
        config = compose(words)
        self._method = make_method(Context(config, RunFolder(folder), lambda *_: None))
        self._steps, self._total = 0, config.steps

    def train(self) -> int:
        until = min(self._steps + RACE_PERIOD, self._total)
        while self._steps < until:
            self._steps += self._method.update(self._steps + 1)["steps"]
        return self._steps

    def agent(self) -> Acting:
        return load_agent(self._method.weights())


def race(options: Options, seed: int) -> dict[str, Any]:
    """Seconds of training until the same episodes, without noise, first average -300.

    Each side has one thread. Neither imports, building the networks, nor evaluating is counted.
    """
    from benchmarks.peers.recurrent_ppo import Recurrent

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    asks = [Ask(derive_seed(seed, "race", index)) for index in range(RACE_EPISODES)]
    envs, result = [PendulumNoVelocity() for _ in asks], {}
    sides = {"ours": Ours(seed, options.folder, options.overrides), "peer": Recurrent(seed)}
    for name, side in sides.items():
        row = {"return": -float("inf"), "steps": 0, "seconds": 0.0, "cpu_seconds": 0.0}
        while row["return"] < GOAL and row["steps"] < options.cap:
            began_s, began_cpu_s, before = time.monotonic(), time.process_time(), row["steps"]
            row["steps"] = side.train()
            row["seconds"] += time.monotonic() - began_s
            row["cpu_seconds"] += time.process_time() - began_cpu_s
            if row["steps"] == before:
                break
            episodes = play_together(envs, side.agent(), asks, Config())
            row["return"] = statistics.mean(episode.total_reward for episode in episodes)
            print(name, seed, row, file=sys.stderr)
        result[name] = {**row, "reached": row["return"] >= GOAL}
    ours, peer = result["ours"], result["peer"]
    ratio = ours["seconds"] / peer["seconds"] if ours["reached"] else None
    return {**result, "ratio" if peer["reached"] else "ratio_at_most": ratio}


def main() -> None:
    checks = {check.__name__: check for check in (cue, pendulum, race, hidden, car)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for 'rl-robot pretrain'")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--cap", type=int, default=100_000, help="steps, for each side of the race")
    parser.add_argument("--folder", type=Path, help="keeps the runs, which resume")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        seeds = {seed: checks[options.check](options, seed) for seed in options.seeds}
    header = {"simulation": True, "check": options.check, "overrides": options.overrides}
    publish({**header, "seeds": seeds}, options.out)


if __name__ == "__main__":
    main()
