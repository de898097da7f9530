"""Describes and checks a run, a dataset, one episode or a bag, without changing or locking it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import FINISHED, NOT_ROWS, Episode, video_path
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import read_metrics
from rl_robot.workflows.bags import bags_in, inspect_bag


def inspect_path(path: Path) -> dict[str, Any]:
    """A summary that is ready for JSON. Damage is listed under `problems`, and not raised."""
    run = RunFolder(path)
    try:
        if path.is_file() and path.suffix == ".npz":
            return _summarise("episode", [path], [])
        paths = Dataset(path).paths()
        if run.config.is_file():
            return _summarise("run", paths, [*_gaps(paths), *_run_problems(run)])
        if (path / "episodes").is_dir():
            return _summarise("dataset", paths, list(_gaps(paths)))
        if not path.exists():
            raise UserError(f"{path} does not exist")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    if len(within := bags_in(path)) == 1:
        return inspect_bag(within[0])
    if within:
        raise UserError(f"{path} holds {len(within)} bags; inspect one, such as {within[0]}")
    raise UserError(
        f"{path} is not a run (with config.yaml), a dataset (with episodes/), an episode (.npz) "
        "or a bag (.mcap, .db3 or .bag); other tools' datasets need 'rl-robot import' first"
    )


def _summarise(kind: str, paths: Sequence[Path], problems: list[str]) -> dict[str, Any]:
    transitions, seconds = 0, 0.0
    outcomes: Counter[str] = Counter()
    labels: dict[str, list[bool]] = {"success": [], "true_success": []}
    shapes: dict[str, list[int | str]] = {}
    by_task: dict[str, dict[str, list[int | str]]] = {}
    for path in paths:
        try:
            episode = Episode.load(path)
        except UserError as error:
            problems.append(str(error))
            continue
        problems.extend(f"{path}: {fault}" for fault in _faults(episode, path))
        transitions += episode.steps
        if _has_clock(episode):
            seconds += episode.seconds
        outcomes[str(episode.meta.get("outcome", FINISHED))] += 1
        for key, values in labels.items():
            if episode.meta.get(key) is not None:
                values.append(bool(episode.meta[key]))
        usual = by_task.setdefault(str(episode.meta.get("task") or ""), {})
        for key, array in episode.arrays.items():
            shape = [*array.shape] if key in NOT_ROWS else ["T+1", *array.shape[1:]]
            shapes.setdefault(key, shape)
            if usual.setdefault(key, shape) != shape and key not in NOT_ROWS:
                problems.append(f"{path}: '{key}' has shape {shape}, not {usual[key]} as before")
    return {
        "kind": kind,
        "episodes": outcomes.total(),
        "transitions": transitions,
        "robot_seconds": seconds,
        "outcomes": dict(outcomes),
        "labelled": len(labels["success"]),
        "successes": sum(labels["success"]),
        "true_successes": sum(labels["true_success"]) if labels["true_success"] else None,
        "shapes": shapes,
        "problems": problems,
    }


def _faults(episode: Episode, path: Path) -> Iterator[str]:
    for key, array in episode.arrays.items():
        if array.dtype.kind == "f" and (count := np.count_nonzero(~np.isfinite(array))):
            yield f"'{key}' has non-finite values ({count} of {array.size})"
    if "stamp" in episode.arrays and not _has_clock(episode):
        yield "'stamp' is not one time a row, in order"
    if episode.meta.get("video") and not video_path(path).is_file():
        yield f"its video {video_path(path).name} is missing"
    if path.stem.isdecimal() and episode.meta.get("index", int(path.stem)) != int(path.stem):
        yield f"its meta has index {episode.meta['index']}"


def _has_clock(episode: Episode) -> bool:
    stamp = episode.arrays.get("stamp")
    if stamp is None or stamp.ndim != 1 or stamp.dtype.kind not in "fiu":
        return False
    return bool(np.isfinite(stamp).all() and (stamp[1:] >= stamp[:-1]).all())


def _gaps(paths: Sequence[Path]) -> Iterator[str]:
    numbered = sorted((int(path.stem), path) for path in paths if path.stem.isdecimal())
    expected = 0
    for index, path in numbered:
        if index == expected + 1:
            yield f"{path}: episode {expected} is missing before it"
        elif index > expected:
            yield f"{path}: episodes {expected} to {index - 1} are missing before it"
        expected = index + 1


def _run_problems(run: RunFolder) -> Iterator[str]:
    others = [run.demo, run.example("base"), run.example("learned")]
    for path in filter(Path.exists, others):
        yield from _summarise("episode", [path], [])["problems"]
    try:
        read_metrics(run.metrics)
    except UserError as error:
        yield str(error)
