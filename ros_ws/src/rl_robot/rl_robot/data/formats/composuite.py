"""How CompoSuite names a task: in its folders, and in the one-hots of its observations."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.data.formats.splits import Split
from rl_robot.data.layout import PARTS, WIDTH
from rl_robot.data.types import Array

ELEMENTS = {
    "robot": ("IIWA", "Jaco", "Panda", "Kinova3"),
    "object": ("Box", "Dumbbell", "Plate", "Hollowbox"),
    "obstacle": ("None", "ObjectWall", "ObjectDoor", "GoalWall"),
    "objective": ("PickPlace", "Push", "Shelf", "Trashcan"),
}
"""In the order of a task's name, and each in the order of its one-hot."""
_TASK = re.compile("_".join(f"({'|'.join(names)})" for names in ELEMENTS.values()))
_TYPE = re.compile(
    r"(expert|medium|warmstart|random|medium-replay(?:-subsampled)?)(?:-\w+-offline-comp-data)?"
)


class File(NamedTuple):
    """The task and the quality are empty where the path does not say."""

    path: Path
    task: str
    quality: str


def locate(path: Path) -> File:
    """Reads `<type>/<task>/data.hdf5` and `<type>-<robot>-offline-comp-data/<task>/data.hdf5`."""
    folder = Path(os.path.abspath(path)).parent
    kind = _TYPE.fullmatch(folder.parent.name)
    named = _TASK.fullmatch(folder.name) or (kind and path.stem == "data")
    return File(path, folder.name if named else "", kind[1] if kind and named else "")


def task_of(observations: Array, named: str) -> str:
    """The task that a folder names, checked against the one-hots; or else the one they give."""
    if observations.shape[1:] != (WIDTH,) or (named and not _TASK.fullmatch(named)):
        return named
    elements = []
    for part, names in ELEMENTS.items():
        hot = observations[:, (at := PARTS[part].choice)]
        chosen = int(hot[0].argmax())
        if not (hot == np.eye(len(names))[chosen]).all():
            if not named:
                return ""
            raise ValueError(
                f"columns {at.start}:{at.stop} of its observations are not "
                f"one constant one-hot of {', '.join(names)}"
            )
        elements.append(names[chosen])
    if named not in ("", task := "_".join(elements)):
        raise ValueError(f"its folder says {named}, and its one-hots say {task}")
    return task


def needed(files: Sequence[File], tasks: Sequence[str], split: Split, quality: str) -> list[File]:
    """The files of one quality for each task. No `quality` will do where there is no choice."""
    by_task: dict[str, list[File]] = {}
    for file in files:
        by_task.setdefault(file.task, []).append(file)
    chosen, missing = [], []
    for task in tasks:
        wanted = split.quality(task, quality)
        found = [file for file in by_task.get(task, []) if file.quality == wanted or not wanted]
        if len(kinds := sorted({file.quality for file in found})) > 1:
            raise UserError(f"{task} has {' and '.join(kinds)} data; choose with quality=")
        chosen += found
        missing += [] if found else [f"{wanted} data of {task}".strip()]
    if missing:
        more = f", nor that of {len(missing) - 1} more tasks" if missing[1:] else ""
        raise UserError(
            f"the sources have no {missing[0]}{more}; "
            "add it, or shorten the split with without= or first="
        )
    return chosen


def of_quality(files: Sequence[File], quality: str) -> list[File]:
    """A file whose path names no quality takes this one."""
    chosen = [file._replace(quality=quality) for file in files if file.quality in ("", quality)]
    if not chosen:
        raise unknown("quality", quality, {file.quality for file in files})
    return chosen
