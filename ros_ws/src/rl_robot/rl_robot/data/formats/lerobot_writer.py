"""Writes a LeRobotDataset v3, with a frame for each transition."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rl_robot.data.episode import Episode, pack
from rl_robot.data.formats.lerobot_files import (
    CAMERA,
    COLUMNS,
    EDGE,
    INFO,
    OTHER,
    REST,
    RESULTS,
    VERSION,
)
from rl_robot.data.types import Array, Image

FILES_A_CHUNK = 1000
FILE_MB = 100
FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH, VIDEO_PATH = f"data/{FILE}.parquet", f"videos/{{video_key}}/{FILE}.mp4"
SAMPLED_ROWS = 20_000
"""About so many frames, or pixels of a camera, drawn at random, give the quantiles."""
QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)
PIXELS_A_SIDE = 12
_TASK_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}
"""What makes pandas take the task's text as the index, where LeRobot looks for it."""


class Writer:
    """`keys` are the arrays that become columns, and `frames` is how many will be added."""

    def __init__(self, root: Path, fps: int, keys: Collection[str], frames: int) -> None:
        self._root, self._fps, self._keys = root, fps, keys
        self._share = SAMPLED_ROWS / frames
        self._features: dict[str, dict[str, Any]] = {}
        self._stats: dict[str, _Statistics] = {}
        self._tasks: dict[str, int] = {}
        self._records: list[dict[str, Any]] = []
        self._tables: list[Any] = []
        self._frames = self._files = self._held_bytes = 0
        self._places: dict[str, Any] = {}

    def video_path(self, camera: str) -> Path:
        """Where the next episode's video goes. Each has a file, so none need be encoded again."""
        path = self._root / VIDEO_PATH.format(video_key=CAMERA + camera, **_at(len(self._records)))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def note_video(self, camera: str, images: Iterable[Image]) -> int:
        """Describes that video from its frames, and counts them."""
        key, pixels = CAMERA + camera, []
        for image in images:
            height, width = image.shape[:2]
            feature = self._features.get(key) or _video_feature(height, width, self._fps)
            if self._features.setdefault(key, feature)["shape"] != [height, width, 3]:
                raise ValueError(f"it is {width}x{height}, unlike the camera's other videos")
            step = math.ceil(max(height, width) / PIXELS_A_SIDE)
            pixels.append(image[::step, ::step].flatten())
        count, share = len(pixels), self._share / (pixels[0].size // 3)
        statistics = self._stats.setdefault(key, _Statistics(share, (3, 1, 1)))
        statistics.add(np.reshape(pixels, (-1, 3)) / 255, count)
        place = {
            **_at(len(self._records)),
            "from_timestamp": 0.0,
            "to_timestamp": count / self._fps,
        }
        self._places |= {f"videos/{key}/{name}": value for name, value in place.items()}
        return count

    def add(self, episode: Episode, task: str) -> None:
        steps, rest = episode.steps, dict(episode.arrays)
        columns = {}
        for key in self._keys:
            array = rest.pop(key).astype(np.float32) if key in COLUMNS else rest.pop(key)
            rest[EDGE + key], rows = (
                (array[:1], array[1:]) if key in RESULTS else (array[-1:], array[:-1])
            )
            columns[COLUMNS.get(key, OTHER + key)] = rows
        frame = np.arange(steps)
        done = episode["discount"][1:].reshape(steps) == 0
        columns |= {
            "next.done": done,
            "next.truncated": (frame == steps - 1) & ~done,
            "timestamp": (frame / self._fps).astype(np.float32),
            "frame_index": frame,
            "episode_index": np.full(steps, len(self._records)),
            "index": self._frames + frame,
            "task_index": np.full(steps, self._tasks.setdefault(task, len(self._tasks))),
        }
        self._tables.append(pa.table({k: self._column(k, rows) for k, rows in columns.items()}))
        self._records.append(
            {
                "episode_index": len(self._records),
                "tasks": [task],
                "length": steps,
                "dataset_from_index": self._frames,
                "dataset_to_index": self._frames + steps,
                **{f"data/{name}": value for name, value in _at(self._files).items()},
                **{f"meta/episodes/{name}": value for name, value in _at(0).items()},
                **self._places,
                REST: pack(rest, episode.meta),
            }
        )
        self._frames += steps
        self._held_bytes += self._tables[-1].nbytes
        if self._held_bytes > FILE_MB << 20:
            self._flush()

    def finish(self, robot_type: str | None) -> None:
        self._flush()
        episodes = f"meta/episodes/{FILE}.parquet".format(**_at(0))
        self._write(episodes, [pa.Table.from_pylist(self._records)])
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        self._write(
            "meta/tasks.parquet", [pa.table(tasks, metadata={"pandas": json.dumps(_TASK_INDEX)})]
        )
        info = {
            "codebase_version": VERSION,
            "robot_type": robot_type,
            "fps": self._fps,
            "total_episodes": len(self._records),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": FILES_A_CHUNK,
            "data_files_size_in_mb": FILE_MB,
            "video_files_size_in_mb": 2 * FILE_MB,
            "splits": {"train": f"0:{len(self._records)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._places else None,
            "features": self._features,
        }
        stats = {key: statistics.summary() for key, statistics in self._stats.items()}
        for name, content in ((INFO, info), ("meta/stats.json", stats)):
            (self._root / name).write_text(json.dumps(content, indent=2))

    def _column(self, key: str, rows: Array) -> Any:
        rows = rows.reshape(len(rows), -1)
        width = rows.shape[1]
        feature = {"dtype": rows.dtype.name, "shape": [width], "names": None}
        self._features.setdefault(key, feature)
        self._stats.setdefault(key, _Statistics(self._share, (width,))).add(rows, len(rows))
        values = pa.array(rows.ravel())
        return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)

    def _flush(self) -> None:
        if self._tables:
            self._write(DATA_PATH.format(**_at(self._files)), self._tables)
            self._tables, self._held_bytes, self._files = [], 0, self._files + 1

    def _write(self, name: str, tables: list[Any]) -> None:
        """A row group for each table, which lets LeRobot read one episode alone."""
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        with (
            (self._root / name).open("wb") as file,
            pq.ParquetWriter(file, tables[0].schema) as out,
        ):
            for table in tables:
                out.write_table(table)


class _Statistics:
    """Of each column, in flat memory. Sums are about the first row, to keep their precision."""

    def __init__(self, share: float, shape: tuple[int, ...]) -> None:
        self._share, self._shape = share, shape
        self._rng = np.random.default_rng(0)
        self._frames = self._rows = 0
        self._sample: list[Array] = []
        self._origin = self._sums = np.zeros(())
        self._low, self._high = np.array(np.inf), np.array(-np.inf)

    def add(self, rows: Array, frames: int) -> None:
        rows = rows.astype(float)
        if not self._rows:
            self._origin = rows[0].copy()
        offsets = rows - self._origin
        self._sums = self._sums + np.array([offsets.sum(axis=0), (offsets**2).sum(axis=0)])
        self._low = np.minimum(self._low, rows.min(axis=0))
        self._high = np.maximum(self._high, rows.max(axis=0))
        self._sample.append(rows[self._rng.random(len(rows)) < self._share])
        self._frames, self._rows = self._frames + frames, self._rows + len(rows)

    def summary(self) -> Mapping[str, Any]:
        mean, square = self._sums / self._rows
        values = {"min": self._low, "max": self._high, "mean": self._origin + mean}
        values["std"] = np.sqrt(np.maximum(square - mean**2, 0))
        sample = np.vstack(self._sample)
        for share, row in zip(QUANTILES, np.quantile(sample, QUANTILES, axis=0), strict=True):
            values[f"q{round(100 * share):02d}"] = row
        summary = {name: value.reshape(self._shape).tolist() for name, value in values.items()}
        return {**summary, "count": [self._frames]}


def _at(number: int) -> dict[str, int]:
    return {"chunk_index": number // FILES_A_CHUNK, "file_index": number % FILES_A_CHUNK}


def _video_feature(height: int, width: int, fps: int) -> dict[str, Any]:
    stream = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p", "fps": fps}
    stream |= {"channels": 3, "is_depth_map": False}
    return {
        "dtype": "video",
        "shape": [height, width, 3],
        "names": ["height", "width", "channels"],
        "info": {**{f"video.{name}": value for name, value in stream.items()}, "has_audio": False},
    }
