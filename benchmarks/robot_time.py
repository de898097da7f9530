"""Counts the training episodes until a simulated task succeeds 90% of the time.

Usage: python -m benchmarks.robot_time [key=value...] [--suite NAME] [--tasks ...] [--seeds ...]
"""

import argparse
import itertools
import math
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.results import publish
from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.seeds import derive_seed
from rl_robot.robot.tidy import tidy
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.local import LocalStages
from rl_robot.workflows.simulation import set_up
from rl_robot.workflows.stages import Attempt

TRIALS = 50
HERE = Path(__file__).parent
LEARNING = ("reward", "explorer", "learner")
"""What changes neither the demonstration nor the world, so that rivals share one draw."""
WORLDS: dict[str, tuple[Config, Episode]] = {}

Record = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    """`variants` gives each line of the plot its settings."""

    variants: dict[str, list[str]] = field(default_factory=lambda: {"rl_robot": []})
    tasks: Sequence[str] = ("pick", "push", "place", "turn")
    seeds: Sequence[int] = range(100, 105)
    episodes: int = 60
    percent: int = 90
    checks: Sequence[int] = ()
    """Counts at which to evaluate in full, with learning on, whatever came before."""
    untidy: bool = False


CONDITIONS = (
    *("sim.camera_delay_steps=1", "sim.object_scale=0.8", "sim.object_rgb=[0.5,0.5,0.5]"),
    *("sim.tool_error_m=0.035", "sim.placement_m=0.06"),
)
TIMINGS = {
    f"{reward}, {name}": [f"config_dir={HERE / 'peers'}", "reward=mistimed", *words]
    for name, pace, pause in (
        ("same timing", 1, 0),
        ("30% faster", 1.3, 0),
        ("30% slower", 0.7, 0),
        ("1 s pause", 1, 10),
    )
    for reward in ("object_ot", "distance")
    for words in [[f"reward.name={reward}", f"reward.pace={pace}", f"reward.pause_steps={pause}"]]
}
FEW: dict[str, Any] = {"tasks": ("pick", "push"), "seeds": range(100, 103)}
SUITES = {
    "default": Suite(),
    "peers": Suite(
        {
            "rl_robot": [],
            "HuDOR's recipe": ["recipe=hudor"],
            "SB3 SAC": [f"config_dir={HERE / 'peers'}", "learner=sac"],
        }
    ),
    "keep": Suite(episodes=300, checks=(100, 200, 300)),
    "conditions": Suite({word: [word] for word in CONDITIONS}, percent=85, **FEW),
    "no_retargeting": Suite({"no retargeting": ["base.retarget=false"]}, **FEW),
    "timing": Suite(TIMINGS, ["push"], FEW["seeds"], checks=(60,)),
    "untidy": Suite({"30 s, jerky": []}, untidy=True, **FEW),
}


def evaluate(stages: LocalStages, weights: bytes, seed: int, index: int, suite: Suite) -> Record:
    """True success from fresh starts. Unless it is a check, it ends once it cannot be met."""
    allowed, trials, failures = TRIALS * (100 - suite.percent) // 100, 0, 0
    while trials < TRIALS and (failures <= allowed or suite.checks):
        attempt = Attempt(trials, derive_seed(seed, f"benchmark {index}", trials))
        failures += not stages.run(attempt, lambda: weights).meta["true_success"]
        trials += 1
    return {"trials": trials, "successes": trials - failures, "met": failures <= allowed}


def world(words: Sequence[str], untidy: bool) -> tuple[Config, Episode]:
    asked = compose(words)
    if (key := repr(replace(asked, **dict.fromkeys(LEARNING)))) not in WORLDS:
        WORLDS[key] = set_up(asked)[:2]
    config, demo = WORLDS[key]
    if untidy:
        from tests.robot.stick import show_in_simulation

        _, shown, moved_m = show_in_simulation(config.seed, *words)
        config = replace(config, sim=replace(config.sim, demonstrated_m=moved_m.tolist()))
        demo = tidy(shown, config)
        print(f"{shown.seconds:.1f} s shown, {demo.seconds:.1f} s tidied", file=sys.stderr)
    return replace(config, **{key: getattr(asked, key) for key in LEARNING}), demo


def curve(words: Sequence[str], suite: Suite, every: int) -> Iterator[Record]:
    """Trains one run, and yields an evaluation after every few episodes until one is met."""
    config, demo = world(words, suite.untidy)
    with tempfile.TemporaryDirectory() as root:
        stages = LocalStages(config, Demonstration(demo.arrays, config), RunFolder(Path(root)))
        seconds, aborted = 0.0, 0
        for index in range(suite.episodes + 1):
            learned = stages.learn(index)
            if index in suite.checks if suite.checks else index % every == 0:
                result = evaluate(stages, learned()[0], config.seed, index, suite)
                yield {"episodes": index, "robot_seconds": seconds, "aborted": aborted, **result}
                if result["met"] and not suite.checks:
                    return
            if index < suite.episodes:
                attempt = Attempt(index, derive_seed(config.seed, "train", index), explore=True)
                episode = stages.run(attempt, lambda: learned()[0])  # noqa: B023
                stages.commit(stages.score(episode).with_meta(index=index))
                seconds, aborted = seconds + episode.seconds, aborted + (not episode.finished)


def measure(name: str, task: str, seed: int, suite: Suite, options: argparse.Namespace) -> Record:
    words = [f"task={task}", f"seed={seed}", *options.overrides, *suite.variants[name]]
    points = list(curve(words, suite, options.every))
    shown = (f"{point['episodes']}: {point['successes']}/{point['trials']}" for point in points)
    print(f"{task}, seed {seed}, {name}:", ", ".join(shown), file=sys.stderr)
    first = next((point["episodes"] for point in points if point["met"]), None)
    return {"seed": seed, "episodes_to_target": first, "curve": points}


def summarise(runs: list[Record], suite: Suite) -> Record:
    """A run that never got there counts as endless, which is written as null."""
    if suite.checks:
        pooled = [sum(point["successes"] for point in run["curve"]) for run in runs]
        shares = [successes / (TRIALS * len(suite.checks)) for successes in pooled]
        return {"success": statistics.fmean(shares), "worst": min(shares), "runs": runs}
    counts = [math.inf if (n := run["episodes_to_target"]) is None else n for run in runs]
    figures = {"median": statistics.median(counts), "worst": max(counts)}
    return {key: n if n < math.inf else None for key, n in figures.items()} | {"runs": runs}


def plot(tasks: dict[str, dict[str, Record]], percent: int, path: Path) -> None:
    """A line for each seed. It ends where the run met the target, or was stopped."""
    figure = Figure(figsize=(1.5 + 2.6 * len(tasks), 3.2), layout="constrained")
    figure.suptitle("Learning from one demonstration, in simulation (a line for each seed)")
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, (task, variants) in zip(panels, tasks.items(), strict=True):
        lines = {}
        for place, (name, result) in enumerate(variants.items()):
            for run in result["runs"]:
                episodes = [point["episodes"] for point in run["curve"]]
                success = [100 * point["successes"] / point["trials"] for point in run["curve"]]
                style = {"color": f"C{place}", "marker": ".", "alpha": 0.6, "zorder": 20 - place}
                (lines[name],) = axes.plot(episodes, success, **style)
        axes.axhline(percent, color="grey", linestyle=":")
        axes.set(title=task, xlabel="training episodes", ylim=(-3, 103))
    panels[0].set_ylabel("true success (%)")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, given first")
    parser.add_argument("--suite", choices=SUITES, default="default")
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--episodes", type=int, help="the most that a run may train")
    parser.add_argument("--every", type=int, default=10, help="episodes between evaluations")
    parser.add_argument("--out", type=Path, help="a JSON file; the plot goes beside it, as PNG")
    options = parser.parse_args()
    given = {key: getattr(options, key) for key in ("tasks", "seeds", "episodes")}
    suite = replace(SUITES[options.suite], **{k: v for k, v in given.items() if v is not None})
    if options.every < 1 or suite.episodes < max(suite.checks, default=0):
        parser.error(f"--every must be from 1 up, and --episodes from {max((0, *suite.checks))} up")
    tasks: dict[str, dict[str, Record]] = {task: {} for task in suite.tasks}
    try:
        for task, name in itertools.product(suite.tasks, suite.variants):
            runs = [measure(name, task, seed, suite, options) for seed in suite.seeds]
            tasks[task][name] = summarise(runs, suite)
    except UserError as error:
        parser.error(str(error))
    header = {"simulation": True, "machine": platform.machine(), "overrides": options.overrides}
    result = {**header, "percent": suite.percent, "tasks": tasks}
    publish(result, options.out, lambda path: plot(tasks, suite.percent, path))


if __name__ == "__main__":
    main()
