"""A hand's 3-D keypoints, from a CSV or from an Open-Teach folder."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.config.reading import read_text
from rl_robot.data.formats.plain_pickle import read_pickle
from rl_robot.data.types import Array

CSV, H5, IN_MARKER = "keypoints.csv", "keypoints.h5", "demo_in_aruco.pkl"
POINTS = {"wrist": 2, "thumb": 19, "index": 20, "middle": 21}
"""Each point's place among Open-Teach's 24. All but the wrist are tips; the last is optional."""
COLUMNS = ["time_s", *(f"{point}_{axis}" for point in POINTS for axis in "xyz")]
BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
MARKER_STEPS = 20
"""HuDOR spends this many steps finding its marker, and leaves them out of `IN_MARKER`."""
FROM_UNITY = np.array([[0, 0, 1], [-1, 0, 0], [0, 1, 0]])
"""Unity's left-handed right, up and forward, as x forward, y left and z up."""
EPOCH_MS = 1e11
"""A time of day above this is in milliseconds, as a RealSense's is."""


class Keypoints(NamedTuple):
    time_s: Array
    points: Array
    """(N, 4, 3), in the order of `POINTS`. NaN where one is missing."""


def holds_keypoints(folder: Path) -> bool:
    return (folder / CSV).is_file() or (folder / H5).is_file()


def read_csv(path: Path) -> Keypoints:
    """The header is the first row that names `time_s`, with commas, semicolons or tabs."""
    text = read_text(path)
    try:
        rows = max((list(_table(text, mark)) for mark in ",;\t"), key=bool)
    except csv.Error as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if not rows:
        raise UserError(f"{path} has no header row with the columns {', '.join(COLUMNS[:10])}")
    names = _names(rows[0][1])
    wanted = COLUMNS if set(COLUMNS[10:]) & set(names) else COLUMNS[:10]
    for name in wanted:
        if names.count(name) != 1:
            raise UserError(f"{path} has {names.count(name) or 'no'} columns named {name}")
    places, table = [names.index(name) for name in wanted], []
    for line, row in rows[1:]:
        if not "".join(row).strip() or row[0].startswith("# ") or _names(row) == names:
            continue
        if "".join(row[len(names) :]).strip():
            raise UserError(f"{path}, line {line}: it has more cells than the header has names")
        cells = [*row, *[""] * len(names)]
        table.append([_number(cells[at], f"{path}, line {line}: {names[at]}") for at in places])
        if not math.isfinite(table[-1][0]):
            raise UserError(f"{path}, line {line}: time_s is '{cells[places[0]]}', and not a time")
        if table[-1][0] > EPOCH_MS:
            raise UserError(
                f"{path}, line {line}: time_s is {cells[places[0]]}; give it in seconds"
            )
    if not table:
        raise UserError(f"{path} has no rows under its header")
    values = np.pad(table, [(0, 0), (0, len(COLUMNS) - len(wanted))], constant_values=np.nan)
    return _in_order(values[:, 0], values[:, 1:].reshape(len(values), -1, 3))


def read_open_teach(folder: Path, *, in_marker: bool) -> Keypoints:
    """The part that was marked as the demonstration, by the time of day.

    It is in the frame of HuDOR's table marker, or else in Unity's, made right-handed.
    """
    require("formats", "h5py")
    import h5py

    path = folder / H5
    try:
        with h5py.File(path, "r") as file:
            time_s = np.array(file["timestamps"], float)
            raw = np.array(file["original_keypoints"], float)[:, 1:].reshape(len(time_s), 24, 3)
            first_s, last_s = np.array(file.get("keypoint_status", time_s), float)[[0, -1]]
    except (OSError, KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"cannot read {path} as Open-Teach's keypoints: {error}") from error
    points = raw[:, list(POINTS.values())]
    points[~points.any(axis=2)] = np.nan
    points = _in_marker(folder, points) if in_marker else points @ FROM_UNITY.T
    marked = (first_s <= time_s) & (time_s <= last_s)
    return _in_order(time_s[marked], points[marked])


def read_frame_times(video: Path) -> Array:
    """The time of day of each frame of an Open-Teach video, in seconds."""
    path = video.with_suffix(".metadata")
    try:
        times = np.array(read_pickle(path)["timestamps"], float).ravel()
        return np.asarray(times / (1000 if times[0] > EPOCH_MS else 1))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"{path} holds no list of timestamps") from error


def _in_marker(folder: Path, points: Array) -> Array:
    """HuDOR saves five steps a second in that frame. They give the map for all the rest."""
    steps, indices = read_pickle(folder / IN_MARKER), read_pickle(folder / "keypoint_indices.pkl")
    try:
        rows = np.array(indices, float)[MARKER_STEPS:, 1].astype(int)[: len(steps)]
        saved = np.array([[np.ravel(step[name]) for name in POINTS] for step in steps], float)
        whole = np.concatenate([points, np.ones_like(points[..., :1])], axis=2)
        known = np.isfinite(whole[rows] + saved[..., :1]).all(axis=2)
        matrix = np.linalg.lstsq(whole[rows][known], saved[known])[0]
        if np.abs(whole[rows][known] @ matrix - saved[known]).max() > 0.001:
            raise ValueError("they are of another motion")
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"{folder / IN_MARKER} does not go with {H5}: {error}") from error
    return np.asarray(whole @ matrix)


def _in_order(time_s: Array, points: Array) -> Keypoints:
    """A point at the very origin is how trackers say that they lost it."""
    points[~(points.any(axis=2) & np.isfinite(points).all(axis=2))] = np.nan
    time_s, rows = np.unique(time_s, return_index=True)
    return Keypoints(time_s, points[rows])


def _table(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row from the header on, with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    begun = False
    for row in reader:
        if begun := begun or (len(row) > 1 and COLUMNS[0] in _names(row)):
            yield reader.line_num, row


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in row]


def _number(cell: str, where: str) -> float:
    """No value reaches a thousand, so a comma is a decimal one."""
    text = cell.strip().removeprefix("'").replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        return math.nan if text.lower() in BLANKS else float(text)
    except ValueError:
        raise UserError(f"{where} is '{cell}', which is not a number") from None
