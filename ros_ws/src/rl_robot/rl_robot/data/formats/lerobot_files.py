"""The files of a LeRobotDataset v3: what things are called there, and each episode's columns."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.reading import read_text
from rl_robot.data.episode import check_size
from rl_robot.data.files import reading
from rl_robot.data.types import Array

VERSION = "v3.0"
INFO = "meta/info.json"
STATES = ("observation.state", "observation.environment_state")
CAMERA, TRACKED, OTHER = "observation.images.", "tracked", "complementary_info."
COLUMNS = {"observation": STATES[0], "action": "action", "reward": "next.reward"}
RESULTS = ("action", "reward", "discount", "base_action", "residual", "intervened", "constraint")
"""Our arrays whose row tells of the step that led to it. A frame has their next row."""
REST = "rl_robot/rest"
"""In an episode's row: an npz file with the meta, and whatever else no frame has a place for."""
EDGE = "edge."
"""Within it, an array's one row that is in no frame: a result's first, or a state's last."""
BATCH_ROWS = 512
MAX_EPISODES, MAX_WIDTH = 2_000_000, 500_000


def read_info(root: Path) -> dict[str, Any]:
    info: dict[str, Any] = json.loads(read_text(root / INFO))
    version = str(info["codebase_version"])
    if not version.startswith("v3."):
        raise ValueError(
            f"it is a LeRobotDataset {version}, and only {VERSION} is read"
            + "; lerobot's convert_dataset_v21_to_v30 converts it" * (version == "v2.1")
        )
    if not (isinstance(info["fps"], int | float) and 0 < info["fps"] <= 10_000):
        raise ValueError(f"its fps is {json.dumps(info['fps'])}, and not a number up to 10,000")
    kinds = {key: feature["dtype"] for key, feature in info["features"].items()}
    if "action" not in kinds or kinds.keys().isdisjoint(STATES):
        raise ValueError(f"it needs action and {STATES[0]}, and has {', '.join(kinds)}")
    return info


def read_tables(
    root: Path, info: dict[str, Any], cameras: Sequence[str]
) -> Iterator[tuple[dict[str, Any], Any, Path]]:
    """Each episode's row of `meta/episodes`, its frames, and the file that holds them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    records: dict[int, dict[str, Any]] = {}
    for path in sorted(root.glob("meta/episodes/*/*.parquet")):
        with reading(path), pq.ParquetFile(path) as file:
            _check_width(file.metadata)
            if len(records) + file.metadata.num_rows > MAX_EPISODES:
                raise ValueError(f"it lists too many episodes; the most is {MAX_EPISODES:,}")
            kept = [key for key in file.schema_arrow.names if not key.startswith("stats/")]
            for record in file.read(kept, use_threads=False).to_pylist():
                check_size(record["length"], 0)
                records[record["episode_index"]] = record
    with reading(root / "meta/episodes"):
        if len(records) != info.get("total_episodes", len(records)):
            raise ValueError(f"it lists {len(records)} episodes of {info['total_episodes']}")
    unused = {key for key, f in info["features"].items() if f["dtype"] == "image"} - set(cameras)
    for path in sorted(root.glob("data/*/*.parquet")):
        with reading(path), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            _check_width(file.metadata)
            kept = [key for key in file.schema_arrow.names if key not in unused]
            batches = file.iter_batches(BATCH_ROWS, columns=kept, use_threads=False)
            for index, parts in groupby(_runs(batches), key=lambda pair: pair[0]):
                if (record := records.pop(index, None)) is None:
                    raise ValueError(f"episode {index} is not in meta/episodes, or is in pieces")
                held, rows, size = [], 0, 0
                for _, part in parts:
                    held.append(part)
                    check_size(rows := rows + len(part), size := size + part.nbytes)
                if rows != record["length"]:
                    raise ValueError(f"episode {index} has {rows} of {record['length']} frames")
                yield record, pa.Table.from_batches(held), path
    with reading(root / "data"):
        if records:
            raise ValueError(f"the frames of episode {min(records)} are missing")


def numeric_columns(table: Any) -> dict[str, Array]:
    """The numeric columns: a scalar's as (frames,), and any other flat, as (frames, width)."""
    columns = {}
    for key in table.column_names:
        values, nested = table[key].combine_chunks(), False
        values = getattr(values, "storage", values)
        while hasattr(values, "value_lengths"):
            if values.null_count or len(values.value_lengths().unique()) > 1:
                break
            values, nested = values.flatten(), True
        if re.fullmatch(r"bool|u?int\d+|(half)?float|double", str(values.type)):
            array = values.to_numpy(zero_copy_only=False)
            columns[key] = array.reshape(len(table), -1) if nested else array
        elif key in (*STATES, *COLUMNS.values()):
            raise ValueError(f"'{key}' is not the same count of numbers in every frame")
    if np.any(np.diff(columns["frame_index"].ravel()) != 1):
        raise ValueError("an episode's frames are out of order, or some are missing")
    return columns


def _check_width(footer: Any) -> None:
    for group in map(footer.row_group, range(footer.num_row_groups)):
        values = sum(group.column(at).num_values for at in range(group.num_columns))
        if (width := values // max(group.num_rows, 1)) > MAX_WIDTH:
            raise ValueError(f"a row has {width:,} values, and the most is {MAX_WIDTH:,}")


def _runs(batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        index = batch["episode_index"].to_numpy()
        starts = np.flatnonzero(np.diff(index, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(index)], strict=True):
            yield int(index[start]), batch.slice(start, end - start)
