"""What a dataset keeps of the settings and the demonstration that its episodes were made with."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from rl_robot.config.errors import UserError
from rl_robot.config.reading import Settings
from rl_robot.data.episode import Episode
from rl_robot.data.files import write_atomically
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.sources import ALIKE, RECORDING, made_with

RATE = "robot.rate_hz"


def find_demo(path: Path) -> tuple[Path, Path]:
    """For `demo=PATH`: the demonstration itself, and the folder that may hold its settings."""
    folder = path if path.is_dir() else path.parent
    run = RunFolder(folder.parent if folder.name == "episodes" else folder)
    return run.demo if path.is_dir() and run.config.is_file() else path, run.root


def check_agree(path: Path, theirs: Settings, ours: Settings, keys: Sequence[str]) -> None:
    """What either leaves unsaid agrees with anything, as do `task=own` and no calibration."""
    for key in keys:
        section, name = key.split(".")
        values = [side[section][name] for side in (theirs, ours) if name in side.get(section, {})]
        if name == "calibration":
            values = [value for value in values if value.get("pose")]
        if len(values) == 2 and values[0] != values[1] and "own" not in values:
            was, now = map(json.dumps, values)
            raise UserError(f"{path} has {key}={was}, and this import {now}")


def keep(folder: Path, settings: Settings, demo: Episode | None) -> None:
    if settings:
        write_atomically(folder / RECORDING, yaml.safe_dump(settings, sort_keys=False).encode())
    if demo:
        demo.save(RunFolder(folder).demo)


def carry(sources: Sequence[Path], to: Path, staged: Path) -> None:
    """A dataset takes the settings of the first source that has any, and the rest must agree."""
    first, settings = to, made_with(to)
    for source in sources:
        if settings:
            check_agree(first, settings, made_with(source), (*ALIKE, RATE, "task.name"))
        elif settings := made_with(first := source):
            demo = RunFolder(source).demo
            is_new = demo.is_file() and not RunFolder(to).demo.exists()
            keep(staged, settings, Episode.load(demo) if is_new else None)
