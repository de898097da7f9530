"""An MCAP file of a bag, with or without its index."""

import struct
from collections.abc import Mapping
from io import BytesIO
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Schema
from mcap.stream_reader import get_chunk_data_stream
from mcap.writer import MCAP0_MAGIC

from rl_robot.data.formats.bag_storage import (
    NO_INDEX,
    Chunked,
    Kind,
    Message,
    channel_mask,
    ros2_name,
)

RUN_BYTES = 1 << 20
"""So much of an MCAP file that has no chunks counts as one."""


class Mcap(Chunked):
    MAGIC = MCAP0_MAGIC
    _RECORD = struct.Struct("<BQ")
    _MESSAGE = struct.Struct("<BQH4xQ")

    def _index(self, file: BinaryIO) -> bool:
        self._schemas: dict[int, str] = {}
        file.seek(0)
        summary = SeekingReader(file, record_size_limit=self._size).get_summary()
        if summary is None:
            self.problem = NO_INDEX
            return False
        self._schemas = {key: schema.name for key, schema in summary.schemas.items()}
        for channel in summary.channels.values():
            self._on_channel(channel)
        if not (summary.statistics and summary.chunk_indexes):
            return False
        for key, count in summary.statistics.channel_message_counts.items():
            self.counts[self._names[key]] += count
        for chunk in summary.chunk_indexes:
            channels = channel_mask(chunk.message_index_offsets) or -1
            self._chunks.append((chunk.message_start_time, chunk.chunk_start_offset, channels))
        return self.counts.total() == summary.statistics.message_count

    def _next(self, file: BinaryIO, wanted: Mapping[int, str]) -> list[Message]:
        run = bytearray()
        while len(run) < RUN_BYTES:
            offset = file.tell()
            try:
                opcode, size = self._RECORD.unpack(head := self._take(file, self._RECORD.size))
                if not opcode:  # a crash may leave zeros where the file was about to grow
                    self._take(file, self._size)
                if opcode == Opcode.CHUNK and run:
                    raise EOFError
                body = self._take(file, size)
            except EOFError:
                if not run:
                    raise
                file.seek(offset)
                break
            if opcode == Opcode.CHUNK:
                chunk = Chunk.read(ReadDataStream(BytesIO(body)))
                self._check_size(chunk.uncompressed_size)
                stream, size = get_chunk_data_stream(chunk, validate_crc=True)
                return self._parse(stream.read(size), wanted)
            if opcode == Opcode.DATA_END:
                self._ended = True
                break
            run += head + body
        return self._parse(bytes(run), wanted)

    def _parse(self, records: bytes, wanted: Mapping[int, str]) -> list[Message]:
        found: list[Message] = []
        at, end, unpack, message = 0, len(records) - 23, self._MESSAGE.unpack_from, 5
        while at <= end:  # any record that matters has 23 bytes or more
            opcode, size, channel, received_ns = unpack(records, at)
            start, at = at + 9, at + 9 + size
            if opcode == message:
                if channel in wanted:
                    found.append((received_ns, wanted[channel], records[start + 22 : at]))
            elif opcode == Opcode.CHANNEL:
                self._on_channel(Channel.read(ReadDataStream(BytesIO(records[start:at]))))
            elif opcode == Opcode.SCHEMA:
                schema = Schema.read(ReadDataStream(BytesIO(records[start:at])))
                self._schemas[schema.id] = schema.name
        if at > len(records):
            raise ValueError("a record runs past its end")
        return found

    def _on_channel(self, channel: Channel) -> None:
        kind = Kind(ros2_name(self._schemas.get(channel.schema_id, "")), channel.message_encoding)
        self._declare(channel.id, channel.topic, kind)
