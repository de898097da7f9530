"""Gathers what a run's report shows, or a comparison of several."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_robot.config.compose import compose_unmoving
from rl_robot.config.errors import UserError
from rl_robot.config.groups import GROUPS
from rl_robot.config.meaning import FREE, flatten, meaning, under
from rl_robot.config.plugins import TARGET, build
from rl_robot.config.reading import read_settings
from rl_robot.config.resources import resource
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import read_metrics

INCIDENTAL = (
    *(*FREE, "seed", "run_dir", "episodes", "steps", "graph", "eval", "ray", "log", "console"),
    *("sim.draw", "sim.demonstrated_m", "safety.effort_min_nm", "safety.effort_max_nm"),
    *("data", "demo", "fork_from", "base.digest", "safety_filter", "device", "teleop"),
)
"""Runs that differ only in these are seeds of one setting."""
NEVER_BUILT = ("base", "learner", "task.scene", "camera.encoder")
"""A report runs only the reward, so these may be anyone's."""


def report(config: Config, folder: RunFolder, to: Path | None = None) -> Path:
    from rl_robot.data.demonstration import Demonstration
    from rl_robot.data.episode import Episode
    from rl_robot.rewards.base import Matcher, coupling
    from rl_robot.runs.report import write_report

    plan = None
    if folder.example("learned").exists() and isinstance(matcher := build(config.reward), Matcher):
        episode = Episode.load(folder.example("learned"))
        demo = Demonstration(Episode.load(folder.demo).arrays, config)
        plan = coupling(episode, demo, matcher) if episode.steps else None
    title, simulated = _title(config, folder), _simulated(config, folder)
    return write_report(folder, title=title, simulated=simulated, plan=plan, to=to)


def report_runs(roots: Sequence[Path], words: Sequence[str], to: Path | None) -> dict[str, Any]:
    """Nothing moves, so a real arm's run needs no `robot=kinova` here."""
    folders = [*dict.fromkeys(RunFolder(root.expanduser().resolve()) for root in roots)]
    for folder in folders:
        if not folder.config.is_file():
            raise UserError(f"{folder.root} is not a run folder: it has no config.yaml")
    if len(folders) == 1:
        config = compose_unmoving(words, meaning(read_settings(folders[0].config), NEVER_BUILT))
        with folders[0].lock():
            return {"report": str(report(config, folders[0], to))}
    if words:
        raise UserError(f"a comparison takes no '{words[0]}'")
    to = to or Path("reports", time.strftime("%Y%m%d-%H%M%S")).resolve()
    if RunFolder(to).config.exists():
        raise UserError(f"{to} is a run's folder; choose another for the comparison")
    configs = [structure(Config, read_settings(folder.config)) for folder in folders]
    from rl_robot.runs.comparison import Run, write_comparison

    runs, settings = [], {None: "Stored data", True: "Simulation", False: "Real robot"}
    for folder, config, group in zip(folders, configs, _groups(configs, folders), strict=True):
        setting = settings[_simulated(config, folder)]
        runs.append(Run(folder.root, group, config.seed, setting, read_metrics(folder.metrics)))
    return {"report": str(to / "report.html"), "runs": write_comparison(runs, to)}


def _title(config: Config, folder: RunFolder) -> str:
    return config.task.name if folder.demo.exists() else config.env or folder.root.name


def _simulated(config: Config, folder: RunFolder) -> bool | None:
    return config.simulated if folder.demo.exists() or config.env else None


def _groups(configs: Sequence[Config], folders: Sequence[RunFolder]) -> list[str]:
    """For each run, the fewest settings that tell it from the others.

    Runs of one seed cannot be seeds of one setting, so any key may then tell them apart.
    """
    flat = [dict(flatten(config)) for config in configs]
    for mine, config in zip(flat, configs, strict=True):
        mine |= {"task.name": config.env or config.task.name, "forked": bool(config.fork_from)}
        mine["filtered"] = bool(config.safety_filter)
    keys = sorted({key for mine in flat for key in mine}, key=_prominence)
    usual = [key for key in keys if not under(key, INCIDENTAL)]
    rest = [key for key in keys if key not in usual and key != "seed"]
    chosen: list[str] = []

    def kinds(by: Sequence[str]) -> int:
        return len({json.dumps([mine.get(key) for key in by]) for mine in flat})

    for key in (*usual, *sorted(rest, key=lambda key: key == "run_dir")):
        seed = ["seed"] * (key in rest)
        if kinds([*chosen, *seed, key]) > kinds([*chosen, *seed]):
            chosen.append(key)
    if not chosen:
        return [_title(configs[0], folders[0])] * len(configs)
    return [", ".join(_word(k, mine[k]) for k in chosen if k in mine) or "default" for mine in flat]


def _prominence(key: str) -> tuple[bool, bool, str]:
    return key != "task.name", not key.endswith(TARGET), key


def _word(key: str, value: object) -> str:
    if key.endswith(TARGET):
        group = key.removesuffix(f".{TARGET}")
        files = resource("configs", group).glob("*.yaml") if group in GROUPS else ()
        names = [file.stem for file in files if f"{TARGET}: {value}\n" in file.read_text()]
        return f"{group}={min(names, default=str(value).rpartition('.')[2])}"
    return f"{key.removesuffix('.name')}={value if isinstance(value, str) else json.dumps(value)}"
