"""The markers that cut our own bags into episodes: JSON, in a `std_msgs/String`.

One follows each episode, with the times of its rows and what no sensor's topic holds. A verdict
may follow it in turn.
"""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import safetensors.numpy

from rl_robot.data.episode import Episode
from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.types import NS_PER_S, Array

TOPIC = "rl_robot/episode"
DISCARDED = "discarded"
SENSED = ("observation", "joint_position", "joint_effort", "tool_pose", "gripper")
DERIVED = ("reward", "discount")


@dataclass(frozen=True)
class Marker:
    received_ns: int
    start_ns: int
    meta: Mapping[str, Any]
    settings: dict[str, Any]
    """Those that give the episode its meaning."""
    camera: str
    """The tracked camera's topic, or ""."""
    columns: Mapping[str, Array]
    selected: Mapping[str, Array]
    """The `object_image`, as a PNG, and the `object_box` that `object_track` followed."""

    @property
    def stamps_ns(self) -> Array:
        return self.start_ns + np.round(self.columns["stamp"] * NS_PER_S).astype(np.int64)

    def object(self) -> dict[str, Array] | None:
        if not self.selected:
            return None
        image = cv2.imdecode(self.selected["object_image"], cv2.IMREAD_COLOR)
        if image is None:
            raise ValueError("a marker's image is damaged")
        return {**self.selected, "object_image": np.ascontiguousarray(image[..., ::-1])}


def episode_marker(
    episode: Episode,
    start_ns: int,
    settings: Mapping[str, Any],
    camera: str,
    selected: Mapping[str, Array] | None,
) -> str:
    columns = {k: v for k, v in episode.arrays.items() if k not in (*SENSED, *DERIVED)}
    shown = {}
    if selected:
        png = cv2.imencode(".png", selected["object_image"][..., ::-1])[1]
        shown = {"object_image": png, "object_box": selected["object_box"]}
    fields = {"start_ns": start_ns, "meta": episode.meta, "settings": settings, "camera": camera}
    return json.dumps({**fields, "columns": _packed(columns), "selected": _packed(shown)})


def verdict_marker(**meta: object) -> str:
    """Changes the `meta` of the last episode that has not been discarded."""
    return json.dumps({"verdict": meta})


def read_markers(bag: Bag, topic: str) -> Iterator[Marker]:
    """Every episode's marker, with its verdict. The topic is read twice, so that none is held."""
    kept: list[int] = []
    verdicts: dict[int, Any] = {}
    for _, fields in _parsed(bag, topic):
        if "verdict" not in fields:
            kept += [fields["start_ns"]] * (fields["meta"]["outcome"] != DISCARDED)
        elif kept and (verdict := fields["verdict"]):
            verdicts[kept.pop() if verdict.get("outcome") == DISCARDED else kept[-1]] = verdict
    for received_ns, fields in _parsed(bag, topic):
        if "verdict" not in fields:
            fields["meta"] |= verdicts.get(fields["start_ns"], {})
            for key in ("columns", "selected"):
                fields[key] = safetensors.numpy.load(base64.b64decode(fields[key]))
            yield Marker(received_ns, **fields)


def _parsed(bag: Bag, topic: str) -> Iterator[tuple[int, Any]]:
    for received_ns, name, data in bag.messages([topic]):
        if name == topic:
            yield received_ns, json.loads(bag.decode(topic, data).data)


def _packed(arrays: Mapping[str, Array]) -> str:
    plain = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    return base64.b64encode(safetensors.numpy.save(plain)).decode()
