"""From a LeRobotDataset v3 to episodes. A frame pairs a state with the action taken in it."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.extras import require
from rl_robot.config.reading import read_text
from rl_robot.data.episode import Episode, unpack
from rl_robot.data.files import reading, write_atomically
from rl_robot.data.formats.base import Clip, Found, Frames, Request, from_steps, settings_from
from rl_robot.data.formats.lerobot_files import (
    CAMERA,
    COLUMNS,
    EDGE,
    INFO,
    OTHER,
    REST,
    RESULTS,
    STATES,
    TRACKED,
    numeric_columns,
    read_info,
    read_tables,
)
from rl_robot.data.types import Array, Image

NAME = "lerobot"
ORDERS = "lerobot.json"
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
            info = read_info(root)
        require("formats", "pyarrow")
        cameras = _cameras(info["features"]) if settings.videos else {}
        for record, table, path in read_tables(root, info, list(cameras.values())):
            with reading(path):
                columns = numeric_columns(table)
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
