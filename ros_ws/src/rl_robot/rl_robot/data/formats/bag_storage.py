"""One file of a bag, as a stream of undecoded messages: what MCAP, SQLite and ROS 1 share.

`rosbags` reads nothing from a file that is cut short, as a killed recorder's is, and holds all of
a ROS 1 index in memory. `mcap` makes an object of every message, which is several times as slow.
So the records are walked by our own code.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rl_robot.config.errors import UserError

Message = tuple[int, str, bytes]
"""The time of receipt in nanoseconds, the topic, and the serialised message."""
LOSS = "/rl_robot/loss"
"""The topic of an empty message that stands where others were lost."""
MAX_CHUNK_BYTES = 1 << 30
NO_INDEX = "it has no index, as when its recorder is killed; the end may be lost"
_TIME = itemgetter(0)


class Kind(NamedTuple):
    type: str
    encoding: str


class Storage(ABC):
    """It is handed the file each time, since that may be a decompressed copy of `path`."""

    def __init__(self, path: Path, plain: Path) -> None:
        self.path = path
        self.kinds: dict[str, Kind] = {}
        self.counts: Counter[str] = Counter()
        self.problem = ""
        self._names: dict[int, str] = {}
        self._open(plain)

    @abstractmethod
    def messages(self, plain: Path, topics: Collection[str]) -> Iterator[Message]:
        """In order of receipt. Damage sets `problem`, and leaves a `LOSS` in its place."""

    @abstractmethod
    def _open(self, plain: Path) -> None:
        """Finds the topics and their counts, or raises if nothing can be read."""

    def _declare(self, channel: int, topic: str, kind: Kind) -> None:
        self._names[channel], self.kinds[topic] = topic, kind

    def _wanted(self, topics: Collection[str]) -> dict[int, str]:
        return {channel: topic for channel, topic in self._names.items() if topic in topics}

    def _check_size(self, size: int) -> None:
        if size > MAX_CHUNK_BYTES:
            raise UserError(f"{self.path} needs over {MAX_CHUNK_BYTES >> 20} MiB in memory at once")


class Chunked(Storage):
    """Chunks may overlap in time, so each waits for those that begin before it ends."""

    MAGIC: bytes

    def messages(self, plain: Path, topics: Collection[str]) -> Iterator[Message]:
        wanted, waiting = self._wanted(topics), list[Message]()
        mask = channel_mask(wanted)
        with plain.open("rb") as file:
            for start_ns, offset, channels in self._chunks:
                if not channels & mask:
                    continue
                ready = bisect_left(waiting, start_ns, key=_TIME)
                yield from waiting[:ready]
                del waiting[:ready]
                self._check_size(sum(len(message[2]) for message in waiting))
                file.seek(offset)
                waiting += self._chunk(file, wanted) or [(start_ns, LOSS, b"")] * self._failed
                waiting.sort(key=_TIME)
        yield from waiting
        if self._cut:
            yield waiting[-1][0] if waiting else 0, LOSS, b""

    @abstractmethod
    def _index(self, file: BinaryIO) -> bool:
        """Takes the topics, their counts and the chunks from the file's index, if it has one."""

    @abstractmethod
    def _next(self, file: BinaryIO, wanted: Mapping[int, str]) -> list[Message]:
        """The messages of the chunk that is next in the file. EOFError: it is not all there."""

    def _open(self, plain: Path) -> None:
        self._chunks: list[tuple[int, int, int]] = []
        """The first time in each, its offset, and a bit for each channel that it may hold."""
        self._size, self._cut = plain.stat().st_size, False
        with plain.open("rb") as file:
            if file.read(len(self.MAGIC)) != self.MAGIC:
                raise ValueError(f"it is {'not a bag' if self._size else 'empty'}")
            indexed = False
            with suppress(Exception):  # whatever is wrong with the index, the chunks may be whole
                indexed = self._index(file)
            if not indexed:
                self._scan(file)
        self._chunks.sort()

    def _scan(self, file: BinaryIO) -> None:
        self._chunks, self.counts, last_ns = [], Counter(), 0
        file.seek(len(self.MAGIC))
        self._ended = False
        while not (self._ended or self._cut):
            offset = file.tell()
            if found := self._chunk(file, self._names):
                self._chunks.append((min(map(_TIME, found)), offset, -1))
                self.counts.update(map(itemgetter(1), found))
                last_ns = max(map(_TIME, found))
            elif self._failed and file.tell() < self._size:
                self._chunks.append((last_ns + 1, offset, -1))
            elif self._failed:
                self._cut = True
                self.problem = (
                    f"it is cut short, as by a killed recorder: its last {self._size - offset} "
                    f"bytes are lost, and the {self.counts.total()} messages before them are used"
                )

    def _chunk(self, file: BinaryIO, wanted: Mapping[int, str]) -> list[Message]:
        offset, self._failed = file.tell(), False
        try:
            return self._next(file, wanted)
        except UserError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            self._failed = True
            self.problem = self.problem or f"the chunk at byte {offset} is damaged ({error})"
            return []

    def _take(self, file: BinaryIO, size: int) -> bytes:
        if file.tell() + size > self._size:
            file.seek(self._size)
            raise EOFError("it runs past the end of the file")
        self._check_size(size)
        return file.read(size)


def ros2_name(name: str) -> str:
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def channel_mask(channels: Collection[int]) -> int:
    return sum({1 << (channel % 256) for channel in channels})
