"""Reads a LeRobotDataset v3. A frame pairs a state with the action taken in it."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.extras import require
from rl_robot.config.reading import read_text
from rl_robot.data.episode import Episode, check_size, unpack
from rl_robot.data.files import reading, write_atomically
from rl_robot.data.formats.base import Clip, Found, Frames, Request, from_steps, settings_from
from rl_robot.data.types import Array, Image

NAME = "lerobot"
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
ORDERS = "lerobot.json"
BATCH_ROWS = 512
MAX_EPISODES, MAX_WIDTH = 2_000_000, 500_000
_FIELD = re.compile(r"\{(video_key|chunk_index|file_index)(?::(0\d)d)?\}")


@dataclass
class Settings:
    task: str = ""
    videos: bool = True


def recognises(path: Path) -> bool:
    return (path / INFO).is_file()


def read(sources: Sequence[Path], request: Request) -> Iterator[Found]:
    settings = settings_from(request.words, Settings)
    saved = request.destination / ORDERS
    with reading(saved):
        orders = dict(json.loads(read_text(saved))) if saved.exists() else {}
    known = len(orders)
    for root in sources:
        with reading(root / INFO):
            info = _info(root)
        require("formats", "pyarrow")
        cameras = _cameras(info["features"]) if settings.videos else {}
        for record, table, path in _episodes(root, info, list(cameras.values())):
            with reading(path):
                columns = _numbers(table)
                if record.get(REST):
                    episode = _ours(columns, record[REST])
                else:
                    episode = _foreign(columns, record, info["features"], orders)
                videos = {
                    camera: _video(root, info, record, table, key, episode.steps + 1)
                    for camera, key in cameras.items()
                }
            if episode.steps:
                named = {"task": settings.task} if settings.task else {}
                yield Found(episode.with_meta(**named), root, videos)
    if len(orders) > known:
        write_atomically(request.keep / ORDERS, json.dumps(orders).encode())


def _info(root: Path) -> dict[str, Any]:
    info: dict[str, Any] = json.loads(read_text(root / INFO))
    version = str(info["codebase_version"])
    if not version.startswith("v3."):
        raise ValueError(
            f"it is a LeRobotDataset {version}, and only {VERSION} is read"
            + "; lerobot's convert_dataset_v21_to_v30 converts it" * (version == "v2.1")
        )
    if not 0 < info["fps"] <= 10_000:
        raise ValueError(f"its fps is {info['fps']}")
    kinds = {key: feature["dtype"] for key, feature in info["features"].items()}
    if "action" not in kinds or kinds.keys().isdisjoint(STATES):
        raise ValueError(f"it needs action and {STATES[0]}, and has {', '.join(kinds)}")
    return info


def _cameras(features: dict[str, Any]) -> dict[str, str]:
    """Each colour camera's feature, by our name for it. Of a stranger's, the first is tracked."""
    keys = [
        key
        for key, feature in features.items()
        if feature["dtype"] in ("video", "image") and 1 not in feature.get("shape", ())
    ]
    names = [re.sub(r"[^\w-]", "_", key.removeprefix(CAMERA)) for key in keys]
    main = names.index(TRACKED) if TRACKED in names else 0
    return {"" if at == main else names[at]: key for at, key in enumerate(keys)}


def _episodes(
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


def _numbers(table: Any) -> dict[str, Array]:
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


def _ours(columns: dict[str, Array], rest: bytes) -> Episode:
    held, meta = unpack(io.BytesIO(rest))
    arrays = {key: array for key, array in held.items() if not key.startswith(EDGE)}
    for name in sorted(held.keys() - arrays.keys()):
        key, edge = name.removeprefix(EDGE), held[name]
        if (column := columns.get(COLUMNS.get(key, OTHER + key))) is not None:
            rows = column.reshape(len(column), *edge.shape[1:]).astype(edge.dtype)
            arrays[key] = np.concatenate([edge, rows] if key in RESULTS else [rows, edge])
    return Episode(arrays, meta)


def _foreign(
    columns: dict[str, Array],
    record: dict[str, Any],
    features: dict[str, Any],
    orders: dict[str, list[str]],
) -> Episode:
    frames = len(columns["action"])
    vectors = {
        key: _in_order(columns[key].reshape(frames, -1), features[key].get("names"), orders)
        for key in (*STATES, "action")
        if key in features
    }
    states = {
        re.sub(r"\W", "_", key.removeprefix(OTHER)): rows
        for key, rows in columns.items()
        if key.startswith(("observation.", OTHER)) and key not in STATES
    }
    results = {key: states.pop(key) for key in RESULTS if key in states and key != "reward"}
    results["action"] = vectors.pop("action")
    states["observation"] = np.hstack(list(vectors.values()))
    states["stamp"] = columns["timestamp"].reshape(frames).astype(float)
    meta = {"rewarded": "next.reward" in columns, "task": "; ".join(record.get("tasks") or ())}
    if meta["rewarded"]:
        results["reward"] = columns["next.reward"].reshape(frames)
    if "next.success" in columns:
        meta["success"] = bool(columns["next.success"].any())
    done, cut = (
        key in columns and columns[key][-1].any() for key in ("next.done", "next.truncated")
    )
    arrays = from_steps(states, results, terminal=bool(done and not cut))
    if len(arrays["stamp"]) > max(frames, 2):  # the repeated state comes a period later
        arrays["stamp"][-1] += arrays["stamp"][1] - arrays["stamp"][0]
    return Episode(arrays, meta)


def _in_order(rows: Array, names: Any, orders: dict[str, list[str]]) -> Array:
    """Joints of the same names keep the order in which the dataset first met them."""
    names = next(iter(names.values()), None) if isinstance(names, dict) else names
    if not isinstance(names, list) or not len(set(map(str, names))) == len(names) == rows.shape[1]:
        return rows
    names = list(map(str, names))
    order = orders.setdefault(" ".join(sorted(names)), names)
    return rows[:, [names.index(name) for name in order]]


def _video(
    root: Path, info: dict[str, Any], record: dict[str, Any], table: Any, key: str, rows: int
) -> Frames | Clip:
    if info["features"][key]["dtype"] == "image":
        return Frames(_images(root, table[key], rows), info["fps"])
    place: dict[str, Any] = {"video_key": key} | {
        name: record[f"videos/{key}/{name}"]
        for name in ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
    }
    name = Path(_FIELD.sub(lambda f: format(place[f[1]], f[2] or ""), info["video_path"]))
    if name.is_absolute() or ".." in name.parts:
        raise ValueError(f"its video {name} is outside the dataset")
    shown = round((place["to_timestamp"] - place["from_timestamp"]) * info["fps"])
    return Clip(
        root / name, place["from_timestamp"], max(min(shown, rows), len(table)), info["fps"]
    )


def _images(root: Path, column: Any, rows: int) -> Iterator[Image]:
    import PIL.Image

    for row in range(rows):
        with reading(root, "an image in "):
            content = io.BytesIO(column[min(row, len(column) - 1)]["bytes"].as_py())
            image = np.asarray(PIL.Image.open(content, formats=["PNG", "JPEG"]).convert("RGB"))
        yield image
