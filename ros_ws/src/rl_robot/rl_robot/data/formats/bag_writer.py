"""Writes a rosbag2 folder as Jazzy does: MCAP files, and a `metadata.yaml` of version 9.

Each flush ends the open file with a footer, which the next one overwrites. So a killed recorder
leaves a whole bag, whose last file lacks only its index.
"""

import itertools
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from mcap.data_stream import RecordBuilder
from mcap.records import DataEnd, Footer
from mcap.writer import MCAP0_MAGIC, Writer

from rl_robot.config.errors import UserError
from rl_robot.data.files import write_atomically, writing

CHUNK_BYTES = 4 << 20
CHUNKS_PER_FILE = 1000
"""The index of a file is held in memory until the file ends."""


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    definition: str
    """The type's `.msg` text, followed by that of each type within it."""
    type_hash: str
    qos: Sequence[Mapping[str, Any]]
    """What each publisher offers, in the words of `metadata.yaml`."""


def describe_topic(name: str, kind: str, qos: Sequence[Mapping[str, Any]]) -> Topic:
    """For an installed type, such as `sensor_msgs/msg/Joy`."""
    described = json.loads(_installed(f"{kind}.json"))
    hashes = {entry["type_name"]: entry["hash_string"] for entry in described["type_hashes"]}
    definition = _installed(f"{kind}.msg")
    for part in sorted(hashes.keys() - {kind}):
        definition += (
            f"\n{'=' * 80}\nMSG: {part.replace('/msg/', '/')}\n{_installed(f'{part}.msg')}"
        )
    return Topic(name, kind, definition, hashes[kind], qos)


def _installed(name: str) -> str:
    prefixes = [*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix]
    for path in (Path(prefix, "share", name) for prefix in prefixes if prefix):
        if path.is_file():
            return path.read_text(encoding="utf-8")
    raise UserError(f"share/{name} is in neither AMENT_PREFIX_PATH nor {sys.prefix}")


class BagWriter:
    """Makes a new bag in `parent`. After a failed write it stays as the last flush left it."""

    def __init__(self, parent: Path) -> None:
        self.folder = _new_folder(parent)
        self._topics: dict[str, Topic] = {}
        self._counts: Counter[str] = Counter()
        self._spans: dict[str, _Span] = {}
        self._whole, self._closed = _Span(), False
        self._open_file()

    def write(self, topic: Topic, data: bytes, received_ns: int) -> None:
        if self._chunks >= CHUNKS_PER_FILE:
            self._finish_file()
            self._open_file()
        if topic.type not in self._schemas:
            text = topic.definition.encode()
            self._schemas[topic.type] = self._mcap.register_schema(topic.type, "ros2msg", text)
        if topic.name not in self._channels:
            notes = {"offered_qos_profiles": _yaml(topic.qos), "topic_type_hash": topic.type_hash}
            schema = self._schemas[topic.type]
            self._channels[topic.name] = self._mcap.register_channel(
                topic.name, "cdr", schema, notes
            )
            self._topics[topic.name] = topic
        self._mcap.add_message(self._channels[topic.name], received_ns, data, received_ns)
        self._counts[topic.name] += 1
        for span in (self._whole, self._spans[self._path.name]):
            span.add(received_ns)
        self._pending_bytes += len(data)
        if self._pending_bytes > CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        """What has been written so far will survive a kill."""
        if self._pending_bytes:
            self._seal()

    def close(self) -> None:
        if not self._closed:
            self._finish_file()

    def _open_file(self) -> None:
        self._path = self.folder / f"{self.folder.name}_{len(self._spans)}.mcap"
        self._spans[self._path.name] = _Span()
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._chunks = self._sealed_at = 0
        with writing(self._path):
            self._file = self._path.open("xb")
        self._closed = False
        self._mcap = Writer(self._file, chunk_size=sys.maxsize)  # only a flush writes
        with self._writing():
            self._mcap.start(profile="ros2")
            self._embed_metadata()
        self._seal()

    def _seal(self) -> None:
        with self._writing():
            self._mcap.flush()
            end = self._file.tell()
            self._file.write(_footer())
            self._file.flush()
            self._file.seek(end)
            os.fsync(self._file)
            self._write_metadata()
        self._sealed_at, self._pending_bytes, self._chunks = end, 0, self._chunks + 1

    def _finish_file(self) -> None:
        self.flush()
        with self._writing():
            self._embed_metadata()
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file)
            self._file.close()
        self._closed = True

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A failure cuts the file back to its last footer, for which there was room."""
        try:
            with writing(self._path):
                yield
        except UserError:
            self._closed = True
            with suppress(OSError):
                self._file.close()
            with suppress(OSError), self._path.open("r+b") as file:
                file.seek(self._sealed_at)
                file.write(_footer())
                file.truncate()
            raise

    def _write_metadata(self) -> None:
        text = _yaml({"rosbag2_bagfile_information": self._metadata()})
        write_atomically(self.folder / "metadata.yaml", text.encode())

    def _embed_metadata(self) -> None:
        """It tells rosbag2 which version's words the QoS is in, when a file is read alone."""
        self._mcap.add_metadata("rosbag2", {"serialized_metadata": _yaml(self._metadata())})

    def _metadata(self) -> dict[str, Any]:
        topics = [
            {
                "topic_metadata": {
                    "name": name,
                    "type": topic.type,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": topic.qos,
                    "type_description_hash": topic.type_hash,
                },
                "message_count": self._counts[name],
            }
            for name, topic in self._topics.items()
        ]
        return {
            "version": 9,
            "storage_identifier": "mcap",
            **self._whole.fields(),
            "topics_with_message_count": topics,
            "compression_format": "",  # MCAP's own compression is not declared here
            "compression_mode": "",
            "relative_file_paths": list(self._spans),
            "files": [{"path": name, **span.fields()} for name, span in self._spans.items()],
            "custom_data": None,
            "ros_distro": os.environ.get("ROS_DISTRO") or "jazzy",
        }


class _Span:
    first_ns = last_ns = count = 0

    def add(self, time_ns: int) -> None:
        self.first_ns = min(self.first_ns, time_ns) if self.count else time_ns
        self.last_ns, self.count = max(self.last_ns, time_ns), self.count + 1

    def fields(self) -> dict[str, Any]:
        return {
            "starting_time": {"nanoseconds_since_epoch": self.first_ns},
            "duration": {"nanoseconds": self.last_ns - self.first_ns},
            "message_count": self.count,
        }


def _new_folder(parent: Path) -> Path:
    name = time.strftime("%Y_%m_%d-%H_%M_%S")
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for again in itertools.count():
            with suppress(FileExistsError):
                (folder := parent / (f"{name}-{again}" if again else name)).mkdir()
                break
    return folder


def _footer() -> bytes:
    records = RecordBuilder()
    DataEnd(data_section_crc=0).write(records)
    Footer(summary_start=0, summary_offset_start=0, summary_crc=0).write(records)
    return bytes(records.end()) + MCAP0_MAGIC


def _yaml(value: object) -> str:
    return str(yaml.safe_dump(value, sort_keys=False))
