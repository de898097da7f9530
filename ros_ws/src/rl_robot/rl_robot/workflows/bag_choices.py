"""What an import of bags works from: the command's words, then what the destination has kept."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import yaml

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError, unknown
from rl_robot.config.meaning import meaning
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import NOT_ROWS, Episode
from rl_robot.data.files import reading, write_atomically
from rl_robot.data.formats.bag_topics import ROLES
from rl_robot.data.formats.base import Request
from rl_robot.data.types import Array
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.provenance import RATE, check_agree, find_demo, keep
from rl_robot.workflows.recording import OBJECT, load_object
from rl_robot.workflows.sources import ALIKE, RECORDING, settings_file
from rl_robot.workflows.words import named_path

KEPT = "bags.yaml"
NOT_KEPT = ("seed", "base", "residual", "learner")


class Choices:
    def __init__(self, request: Request) -> None:
        self._request, root = request, request.destination
        given = dict(word.partition("=")[::2] for word in request.words)
        own = [key for key in given if key in ("demo", "object") or key.startswith("topics.")]
        self._words = [word for word in request.words if word.partition("=")[0] not in own]
        self.named = {k.removeprefix("topics."): given[k] for k in own if k.startswith("topics.")}
        for role in self.named.keys() - set(ROLES):
            raise unknown("key", f"topics.{role}", (f"topics.{known}" for known in ROLES))
        self.selection = given.get("object", "")
        """Where or what the object is in the first frame, until that frame is read."""
        self.selected = load_object(root)
        with reading(root / KEPT):
            kept = read_settings(root / KEPT) if (root / KEPT).exists() else {}
            self.usual: dict[str, str] = dict(kept.get("topics") or {})
            self._imported = dict(kept.get("imported") or {}) if len(Dataset(root)) else {}
        self._layers: dict[Path, Settings] = {}
        self._demo_path = RunFolder(root).demo if RunFolder(root).demo.exists() else None
        self._demo: Episode | None = None
        if (root / RECORDING).is_file():
            self._layers[root / RECORDING] = read_settings(root / RECORDING)
        if demo := named_path(request.words, "demo"):
            self._use_demo(demo)
        self.names_demo = demo is not None
        self._compose = cache(self._composed)

    def config(self, bag: Path, recorded: Settings) -> Config:
        """`recorded` is what the bag itself says, which the other layers must agree with."""
        layers = {bag: recorded, **self._layers}
        merged = reduce(_overlaid, layers.values())
        config = self._compose(json.dumps(merged))
        now = meaning(config)
        for path, settings in layers.items():
            rate = [RATE] * (path.parent == self._request.destination)
            check_agree(path, settings, now, (*ALIKE, *rate))
        kept = meaning(config, without=(*NOT_KEPT, "robot.driver"))
        if driver := merged.get("robot", {}).get("driver"):
            kept["robot"]["driver"] = driver
        path = self._request.destination / RECORDING
        self._layers[path] = _overlaid(self._layers.get(path, {}), kept)
        return config

    def demonstration(self, config: Config) -> Episode | None:
        """Once one is named, its object is the one to track."""
        if self._demo_path and self._demo is None:
            from rl_robot.workflows.demos import read_demonstration, rewarded

            demo = self._demo = rewarded(read_demonstration(self._demo_path, config), config)
            if self.names_demo or not self.selected:
                self.selected = {k: demo[k] for k in NOT_ROWS if k in demo.arrays} or None
        return self._demo

    def note(self, bag: Path, identity: str, config: Config, topics: Mapping[str, str]) -> None:
        """Refuses a bag that is in the dataset in another form, as it would then be there twice."""
        arrays = [*map((self.selected or {}).get, NOT_ROWS)]
        arrays += [self._demo["object_track"]] if self._demo else []
        how = json.dumps([bool(topics[role]) for role in ROLES] + [self._demo and config.reward])
        form = digest(how.encode(), *(np.asarray(a, float) for a in arrays if a is not None))
        if self._imported.setdefault(identity, form) != form:
            raise UserError(
                f"{self._request.destination} has {bag} already, with other topics or another "
                "object, demonstration or reward; import it to a new folder"
            )
        self.usual |= {role: topic for role, topic in topics.items() if topic} | self.named

    def keep(self) -> None:
        folder = self._request.keep
        keep(folder, self._layers[self._request.destination / RECORDING], self._demo)
        kept = {"topics": self.usual, "imported": self._imported}
        write_atomically(folder / KEPT, yaml.safe_dump(kept, sort_keys=False).encode())
        if self.selected:
            write_atomically(folder / OBJECT, safetensors.numpy.save(dict(self.selected)))

    def _use_demo(self, path: Path) -> None:
        """It brings the task, the calibration and the reward of its run or its recording."""
        self._demo_path, folder = find_demo(path)
        if source := settings_file(folder):
            without = [*NOT_KEPT, *[RATE] * bool(self._layers)]
            self._layers.setdefault(source, meaning(read_settings(source), without))

    def _composed(self, stored_json: str) -> Config:
        """As for the simulator, whatever arm was recorded, since nothing moves."""
        stored = _overlaid(json.loads(stored_json), {"robot": {"driver": "sim"}})
        words = [word for word in self._words if word != "robot=kinova"]
        return compose([*["task=own"] * ("task" not in stored), *words], stored)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Says which bag a refusal is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def digest(*parts: bytes | Array) -> str:
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()[:16]


def _overlaid(base: Mapping[str, Any], layer: Mapping[str, Any]) -> Settings:
    """Two levels deep. A reward is replaced whole, and a calibration never by none."""
    merged = {**base, **layer}
    for key in base.keys() & layer.keys() & {"robot", "camera"}:
        merged[key] = {**base[key], **layer[key]}
        if "calibration" in base[key] and not merged[key]["calibration"].get("pose"):
            merged[key]["calibration"] = base[key]["calibration"]
    return merged
