"""The colour and depth streams of an Open-Teach camera server."""

import base64
import logging
import pickletools
import time
from typing import Any

import numpy as np
import zmq

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.data.types import Array
from rl_robot.vision.encodings import decode_compressed
from rl_robot.vision.pairs import Pairs
from rl_robot.vision.sources.base import DrainedSource

KEYS = ("rgb_image", "depth_image")
"""Each is a topic, and the key of the image in that topic's messages."""
PICKLE_BYTES = 1024
"""The most that pickling adds to an array."""
POLL_MS = 50
WARNING_PERIOD_S = 5.0

_log = logging.getLogger(__name__)


class OpenTeachSource(DrainedSource):
    """Subscribes to a server, which may start later or restart.

    Frames are stamped at receipt, as the stamps that servers send differ in clock and unit.
    """

    def __init__(self, host: str, port: int, depth_port: int | None = None) -> None:
        self._address = f"tcp://{host}:{port}"
        ports = [port] if depth_port is None else [port, depth_port]
        for each in ports:
            if not isinstance(each, int) or not 0 < each < 2**16:
                raise UserError(f"the Open-Teach port must be from 1 to 65535, not {each}")
        if depth_port:
            require("formats", "blosc")
        self._pairs = Pairs(0) if depth_port else None
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        # Without keep-alives, a server that lost power would never be dialled again.
        for option in (zmq.TCP_KEEPALIVE, zmq.TCP_KEEPALIVE_IDLE, zmq.TCP_KEEPALIVE_INTVL):
            self._socket.set(option, 1)
        try:
            for key, each in zip(KEYS, ports, strict=False):
                self._socket.subscribe(f"{key} ")
                self._socket.connect(f"tcp://{host}:{each}")
        except zmq.ZMQError as error:
            self._socket.close()
            raise UserError(f"'{host}' is not a host name or address: {error}") from error
        super().__init__()

    def _drain(self) -> None:
        warned_s: dict[str, float] = {}
        with self._socket as socket:
            while not self._closed.is_set():
                if not socket.poll(POLL_MS):
                    continue
                try:
                    if newest := self._receive():
                        (jpeg, stamp_ns), packed = newest
                        image = decode_compressed(base64.b64decode(jpeg))
                        depth_mm = None if packed is None else _unpack(packed[0], image.shape[:2])
                        self._offer(image, stamp_ns, depth_mm)
                except (UserError, ValueError) as error:
                    kind, now_s = type(error).__name__, time.monotonic()
                    if kind not in warned_s or now_s - warned_s[kind] > WARNING_PERIOD_S:
                        warned_s[kind] = now_s
                        _log.warning("skipping bad messages from %s: %s", self._address, error)

    def _receive(self) -> tuple[Any, Any] | None:
        """The newest colour and its depth, still packed, each with the time of its receipt."""
        newest = None
        while self._socket.poll(0):
            topic, _, content = self._socket.recv_multipart()[0].partition(b" ")
            key, arguments = topic.decode(), _scan(content)
            item = _after(key, bytes, arguments), time.time_ns()
            if self._pairs is None:
                newest = item, None
            else:  # a frame's two messages bear one timestamp
                stamp = _after("timestamp", float | int, arguments)
                newest = self._pairs.add(KEYS.index(key), stamp, item) or newest
        return newest


def _scan(content: bytes) -> list[Any]:
    """The texts, bytes and numbers in a pickle. Unpickling can run code, so it is only scanned."""
    try:
        steps = pickletools.genops(content)
        return [value for code, value, _ in steps if value is not None and "PUT" not in code.name]
    except ValueError as error:
        raise ValueError(f"it is not a whole pickle ({error})") from error


def _after(key: str, kind: Any, arguments: list[Any]) -> Any:
    """A dict's value, which follows its key."""
    rest = arguments[arguments.index(key) + 1 :] if key in arguments else []
    if (value := next((each for each in rest if isinstance(each, kind)), None)) is None:
        raise ValueError(f"it holds no '{key}'")
    return value


def _unpack(packed: bytes, shape: tuple[int, ...]) -> Array:
    """What `blosc.pack_array` makes: a compressed pickle, whose pixels lie in one piece."""
    import blosc

    size = 2 * shape[0] * shape[1]
    if not blosc.cbuffer_validate(packed):
        raise ValueError("its depth is damaged")
    if blosc.get_cbuffer_sizes(packed)[0] <= size + PICKLE_BYTES:
        try:
            arguments = _scan(blosc.decompress(packed))
        except blosc.blosc_extension.error as error:
            raise ValueError("its depth is damaged") from error
        for each in arguments if "u2" in arguments else ():
            if isinstance(each, bytes | bytearray) and len(each) == size:
                return np.frombuffer(each, "<u2").reshape(shape)
    raise ValueError("its depth is not 16 bits for each pixel of its colour")
