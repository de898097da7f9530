"""A ROS 1 bag, with or without its index."""

import bz2
import struct
from collections.abc import Mapping
from typing import BinaryIO

import lz4.frame

from rl_robot.config.errors import UserError
from rl_robot.data.formats.bag_storage import (
    NO_INDEX,
    Chunked,
    Kind,
    Message,
    channel_mask,
    ros2_name,
)


class Ros1(Chunked):
    MAGIC = b"#ROSBAG V2.0\n"
    _CHUNK, _CONNECTION = b"\5", b"\7"

    def _index(self, file: BinaryIO) -> bool:
        header, _ = self._record(file)
        self.problem = NO_INDEX
        offset = _number(header[b"index_pos"])
        if header.get(b"encryptor") or not 0 < offset <= self._size:
            return False
        file.seek(offset)
        for _ in range(_number(header[b"conn_count"]) + _number(header[b"chunk_count"])):
            fields, data = self._record(file)
            if fields[b"op"] == self._CONNECTION:
                self._on_connection(fields, data)
            elif counts := dict(struct.iter_unpack("<II", data)):
                for channel, count in counts.items():
                    self.counts[self._names[channel]] += count
                place = _ros1_ns(fields[b"start_time"]), _number(fields[b"chunk_pos"])
                self._chunks.append((*place, channel_mask(counts)))
        self.problem = ""
        return True

    def _next(self, file: BinaryIO, wanted: Mapping[int, str]) -> list[Message]:
        header, records = self._record(file)
        if header.get(b"encryptor"):
            raise UserError(f"{self.path} is encrypted; run 'rosbag decrypt' on it first")
        if header[b"op"] != self._CHUNK:
            return []
        self._check_size(size := _number(header[b"size"]))
        if not size:  # a chunk is given its sizes once it is whole
            self._take(file, self._size)
        if header[b"compression"] == b"bz2":
            records = bz2.BZ2Decompressor().decompress(records, size)
        elif header[b"compression"] == b"lz4":
            records = lz4.frame.LZ4FrameDecompressor().decompress(records, size)
        if len(records) != size:
            raise ValueError("it has the wrong size")
        found: list[Message] = []
        at = 0
        while at < size:
            middle = at + 4 + _number(records[at : at + 4])
            fields = _fields(records[at + 4 : middle])
            at = middle + 4 + _number(records[middle : middle + 4])
            if fields[b"op"] == self._CONNECTION:
                self._on_connection(fields, records[middle + 4 : at])
            elif topic := wanted.get(_number(fields[b"conn"])):
                found.append((_ros1_ns(fields[b"time"]), topic, records[middle + 4 : at]))
        return found

    def _record(self, file: BinaryIO) -> tuple[dict[bytes, bytes], bytes]:
        header, data = (self._take(file, _number(self._take(file, 4))) for _ in range(2))
        if not header:
            self._take(file, self._size)
        return _fields(header), data

    def _on_connection(self, fields: Mapping[bytes, bytes], data: bytes) -> None:
        kind = Kind(ros2_name(_fields(data)[b"type"].decode()), "ros1")
        self._declare(_number(fields[b"conn"]), fields[b"topic"].decode(), kind)


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(header):
        start, at = at + 4, at + 4 + _number(header[at : at + 4])
        name, _, fields[name] = header[start:at].partition(b"=")
    return fields


def _number(content: bytes) -> int:
    return int.from_bytes(content, "little")


def _ros1_ns(content: bytes) -> int:
    return _number(content[:4]) * 10**9 + _number(content[4:])
