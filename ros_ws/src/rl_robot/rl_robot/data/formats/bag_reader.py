"""A bag of any ROS release, read from its storage files and with no ROS install.

`metadata.yaml` only says what should be there: it may be missing, or disagree with the files.
"""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml
import zstandard

from rl_robot.config.errors import UserError
from rl_robot.data.files import naturally, writing
from rl_robot.data.formats.bag_mcap import Mcap
from rl_robot.data.formats.bag_ros1 import Ros1
from rl_robot.data.formats.bag_sqlite import Sqlite
from rl_robot.data.formats.bag_storage import LOSS, MAX_CHUNK_BYTES, Message, Storage

STORAGES: dict[str, type[Storage]] = {"mcap": Mcap, "db3": Sqlite, "bag": Ros1}
FILE = re.compile(r"([^.].*?)(?:_\d{4}(?:-\d\d){5})?(?:_\d+)?\.(mcap|db3|bag)(\.zstd|\.active)?")
"""The bag's name, then the date and number of a split's part, the storage, and its state."""
METADATA = "metadata.yaml"
ENCODINGS = ("cdr", "ros1")
MAX_FILES = 10_000
MAX_BYTES = 2 << 40
ZSTD = b"\x28\xb5\x2f\xfd"


def is_bag(path: Path) -> bool:
    """A storage file, or a folder that holds those of one bag. By names alone."""
    if not path.is_dir():
        return bool(FILE.fullmatch(path.name)) or (path.name == METADATA and is_bag(path.parent))
    names = {found[1] for child in _files(path) if (found := FILE.fullmatch(child.name))}
    listed = _metadata(path) is not None
    return listed or (len(names) == 1 and not any(map(Path.is_dir, path.glob("[!.]*"))))


class Bag:
    """A file that is damaged is named in `problems`, and the others are used."""

    def __init__(self, path: Path, scratch: Path) -> None:
        """A file that rosbag2 compressed whole is unpacked in `scratch`, one at a time."""
        self.path = path = path.parent if path.name == METADATA else path
        self._scratch, self._unpacked = scratch, (path, scratch / "none")
        self._listed = (_metadata(path) if path.is_dir() else None) or {}
        self._faults: dict[Path, str] = {}
        self._zstd = zstandard.ZstdDecompressor()
        paths = self._paths()
        size = sum(file.stat().st_size for file in paths if file.exists())
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_FILES} files or {MAX_BYTES >> 40} TiB")
        self._parts = [self._open(file) for file in paths]
        self.files = [part for part in self._parts if part]
        if not self.files:
            raise UserError(f"cannot read {next(iter(self.problems), f'{path}: it has no files')}")
        self.kinds = {topic: kind for file in self.files for topic, kind in file.kinds.items()}
        self.counts = Counter(dict.fromkeys(self.kinds, 0))
        for file in self.files:
            self.counts.update(file.counts)
        encodings = {kind.encoding or "raw" for kind in self.kinds.values()}
        if encodings and encodings.isdisjoint(ENCODINGS) and not self._listed:
            found = " and ".join(sorted(encodings))
            raise UserError(f"{path} is not from ROS: its messages are {found}, and not CDR")

    @property
    def problems(self) -> list[str]:
        """Damage within a file that has its index shows only once that part is read."""
        faults = {file.path: file.problem for file in self.files if file.problem} | self._faults
        problems = [f"{path}: {fault}" for path, fault in sorted(faults.items())]
        listed, held = self._listed.get("message_count"), sum(f.counts.total() for f in self.files)
        if not problems and isinstance(listed, int) and listed > held:
            return [f"{self.path / METADATA}: it lists {listed} messages; the files hold {held}"]
        return problems

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """In order of receipt, with a `LOSS` wherever some are missing."""
        topics = {*topics, LOSS}
        for part in self._parts:
            if part is None:
                yield 0, LOSS, b""
            elif not topics.isdisjoint(part.counts) or part.problem:
                yield from part.messages(self._plain(part.path), topics)

    def payload(self, topic: str, data: bytes) -> bytes:
        """A message as CDR, whether rosbag2 compressed it or it is from ROS 1."""
        kind = self.kinds[topic]
        if kind.encoding == "ros1":
            return bytes(typestore().ros1_to_cdr(data, kind.type))
        return self.expanded(data)

    def expanded(self, data: bytes) -> bytes:
        """Undoes rosbag2's compression of single messages. One that is damaged comes back empty."""
        if data[:4] == ZSTD:
            with suppress(zstandard.ZstdError):
                if 0 <= zstandard.frame_content_size(data) <= MAX_CHUNK_BYTES:
                    return self._zstd.decompress(data)
            return b""
        return data

    def decode(self, topic: str, data: bytes) -> Any:
        """For the standard types, which have not changed since ROS 1."""
        return typestore().deserialize_cdr(self.payload(topic, data), self.kinds[topic].type)

    def _paths(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        found = {file.name.removesuffix(".zstd"): file for file in reversed(_files(self.path))}
        with suppress(TypeError):
            for name in self._listed.get("relative_file_paths", ()):
                if FILE.fullmatch(name := Path(name).name):
                    found.setdefault(name.removesuffix(".zstd"), self.path / name)
        return sorted(found.values(), key=naturally)

    def _open(self, path: Path) -> Storage | None:
        try:
            name = FILE.fullmatch(path.name)
            return STORAGES[name[2]](path, self._plain(path)) if name else None
        except UserError:
            raise
        except Exception as error:  # sqlite3, zstandard and the system share no base class
            cause = getattr(error, "strerror", None) or error
            self._faults.setdefault(path, str(cause) if path.exists() else "it is missing")
            return None

    def _plain(self, path: Path) -> Path:
        if path.suffix != ".zstd":
            return path
        if self._unpacked[0] != path or not self._unpacked[1].exists():
            self._unpacked[1].unlink(missing_ok=True)  # whoever reads it still has it open
            with (
                path.open("rb") as file,
                writing(self._scratch),
                tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as plain,
            ):
                self._unpacked = path, Path(plain.name)
                reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
                try:
                    shutil.copyfileobj(reader, plain)
                except zstandard.ZstdError as error:
                    self._faults[path] = f"it is damaged ({error}), and is read up to the damage"
        return self._unpacked[1]

    def close(self) -> None:
        self._unpacked[1].unlink(missing_ok=True)


@cache
def typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_HUMBLE)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if FILE.fullmatch(path.name) and path.is_file())


def _metadata(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, yaml.YAMLError, TypeError, KeyError, ValueError):
        return dict(yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"])
    return None
