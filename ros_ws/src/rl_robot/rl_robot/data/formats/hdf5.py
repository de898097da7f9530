"""D4RL's and CompoSuite's HDF5 files: all episodes end to end, a row for each action."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.config.schema import one_of, within
from rl_robot.data.episode import Episode, check_packing, check_size
from rl_robot.data.files import reading
from rl_robot.data.formats import composuite
from rl_robot.data.formats.base import Found, Request, from_steps, settings_from
from rl_robot.data.formats.splits import read_split
from rl_robot.data.types import Array

NAME = "hdf5"
MAX_ROWS = 500_000_000
BLOCK_BYTES, MAX_BLOCK_BYTES = 8 << 20, 128 << 20
VECTORS = ("observations", "actions", "next_observations")
SCALARS = ("rewards", "terminals", "timeouts", "successes")


@dataclass
class Settings:
    task: str = ""
    quality: str = ""
    split: str = ""
    part: str = one_of("train", "test")
    without: list[str] = field(default_factory=list)
    first: int | None = within(None, 1)


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".hdf5", ".h5") and not path.is_dir()


def read(sources: Sequence[Path], request: Request) -> Iterator[Found]:
    settings = settings_from(request.words, Settings)
    require("formats", "h5py")
    import h5py

    files = _chosen([composuite.locate(path) for path in sources], settings)
    for file in files:  # a fault that shows in a header must not wait for hours of other files
        with reading(file.path), h5py.File(file.path, locking=False) as content:
            _columns(content)
    for done, file in enumerate(files, 1):
        with reading(file.path), h5py.File(file.path, locking=False, rdcc_nbytes=0) as content:
            for episode in _episodes(_columns(content)):
                task = composuite.task_of(episode["observation"], file.task)
                names = {"task": settings.task or task, "quality": file.quality}
                yield Found(episode.with_meta(**{k: v for k, v in names.items() if v}), file.path)
        request.progress("files", done, len(files), file.task)


def _chosen(files: list[composuite.File], settings: Settings) -> list[composuite.File]:
    if not settings.split:
        if settings.without or settings.first or settings.part != Settings.part:
            raise UserError("part, without and first choose from a split; give split=FILE")
        return composuite.of_quality(files, settings.quality) if settings.quality else files
    split = read_split(Path(settings.split).expanduser()).partial(settings.without, settings.first)
    return composuite.needed(files, getattr(split, settings.part), split, settings.quality)


def _columns(content: Any) -> dict[str, Any]:
    """The datasets that are read, with their shapes checked."""
    columns = {key: content[key] for key in (*VECTORS, *SCALARS) if key in content}
    if "observations" not in columns or "actions" not in columns:
        held = ", ".join(list(content)[:8]) or "nothing"
        raise ValueError(f"it is not D4RL's layout, with observations and actions: it holds {held}")
    if "terminals" not in columns and "timeouts" not in columns:
        raise ValueError("it has neither terminals nor timeouts, so no episode ends")
    for key, column in columns.items():
        if not getattr(column, "shape", None) or column.dtype.kind not in "fiub":
            raise ValueError(f"'{key}' is not an array of numbers")
    observations = columns["observations"]
    rows = observations.shape[0]
    if rows > MAX_ROWS:
        raise ValueError(f"it has {rows:,} rows, and the most is {MAX_ROWS:,}")
    infos = content.get("infos")  # CompoSuite's holds the successes, and D4RL's is a group
    if getattr(infos, "shape", None) in ((rows,), (rows, 1)) and infos.dtype.kind in "fiub":
        columns.setdefault("successes", infos)
    for key, column in columns.items():
        shape = column.shape
        if shape[0] != rows or 0 in shape[1:] or (key in SCALARS and shape[1:] not in ((), (1,))):
            raise ValueError(f"'{key}' has shape {shape}, beside {rows} rows of observations")
        check_size(0, _row_bytes(column))
    size = sum(rows * _row_bytes(column) for column in columns.values())
    check_packing(size, sum(column.id.get_storage_size() for column in columns.values()))
    return columns


def _episodes(columns: dict[str, Any]) -> Iterator[Episode]:
    readers = {key: _Rows(column) for key, column in columns.items()}
    row_bytes, start = sum(map(_row_bytes, columns.values())), 0
    for end in _ends(columns):
        check_size(end - start, (end - start) * row_bytes)
        rows = {key: reader.take(end - start) for key, reader in readers.items()}
        start = end
        observation, results = rows["observations"], {"action": rows["actions"]}
        if "next_observations" in rows:
            observation = np.concatenate([observation, rows["next_observations"][-1:]])
        if "rewards" in rows:
            results["reward"] = rows["rewards"][:, 0]
        terminal = "terminals" in rows and bool(rows["terminals"][-1, 0])
        meta = {"rewarded": "rewards" in rows}
        if "successes" in rows:
            meta["success"] = bool(rows["successes"].any())
        episode = Episode(from_steps({"observation": observation}, results, terminal), meta)
        if episode.steps:
            yield episode


def _ends(columns: dict[str, Any]) -> Iterator[int]:
    """The row after each episode. The file's end cuts the last one short, as a time-out does."""
    flags = [columns[key] for key in ("terminals", "timeouts") if key in columns]
    rows, block = len(flags[0]), BLOCK_BYTES // 8
    for start in range(0, rows, block):
        values = np.array([flag[start : start + block].ravel() for flag in flags])
        if not np.isin(values, (0, 1)).all():
            raise ValueError("its terminals and timeouts are not all 0 or 1")
        ended = np.asarray(values.any(axis=0))
        ended[-1] |= start + block >= rows
        yield from (start + 1 + np.flatnonzero(ended)).tolist()


class _Rows:
    """Reads a dataset forwards, in blocks of whole chunks, so that each is unpacked once."""

    def __init__(self, column: Any) -> None:
        chunk, row_bytes = (column.chunks or (1,))[0], _row_bytes(column)
        block = math.ceil(BLOCK_BYTES / (chunk * row_bytes)) * chunk
        self._block = min(block, math.ceil(MAX_BLOCK_BYTES / row_bytes))
        self._column, self._read, self._held = column, 0, column[:0]

    def take(self, count: int) -> Array:
        """(count, ...), with two axes or more."""
        parts = []
        while count > len(self._held):
            parts.append(self._held.copy())
            count -= len(self._held)
            self._held = self._column[self._read : self._read + self._block]
            self._read += self._block
        rows = np.concatenate([*parts, self._held[:count]])
        self._held = self._held[count:]
        return rows[:, None] if rows.ndim == 1 else rows


def _row_bytes(column: Any) -> int:
    return int(math.prod(column.shape[1:]) * column.dtype.itemsize)
