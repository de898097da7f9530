"""Every frame source against a real stream on loopback, whose images show their own number."""

import base64
import itertools
import os
import pickle
import re
import socket
import struct
import threading
import time
from contextlib import ExitStack, closing, suppress
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import zmq

from rl_robot.config.errors import UserError
from rl_robot.vision.sources import open_teach, opencv
from rl_robot.vision.sources.open_teach import OpenTeachSource
from rl_robot.vision.sources.opencv import OpenCVSource
from rl_robot.vision.sources.video_file import VideoFileSource
from rl_robot.vision.video import write_video

RATE_HZ = 50
HOST = "127.0.0.1"
ORANGE = (220, 120, 30)
BITS = 12
PATIENCE_S = 60


def picture(number):
    """Orange above, and the number's bits as stripes below."""
    image = np.full((32, 16 * BITS, 3), ORANGE, np.uint8)
    image[16:] = 255 * np.repeat(number >> np.arange(BITS) & 1, 16)[:, None]
    return image


def number_in(frame):
    return int((frame.image[24, 8::16, 0] > 127) @ (1 << np.arange(BITS)))


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def open_teach_message(number):
    jpeg = cv2.imencode(".jpg", picture(number)[..., ::-1])[1]
    content = {"timestamp": np.float64(number), "rgb_image": base64.b64encode(jpeg)}
    return b"rgb_image " + pickle.dumps(content, protocol=-1)


class Server:
    """Runs `serve` in a thread. `number` is the newest picture sent."""

    def __init__(self, port):
        self.port, self.number = port, 0
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def ticks(self):
        while not self.stopped.wait(1 / RATE_HZ):
            self.number += 1
            yield self.number

    def close(self):
        self.stopped.set()
        self.thread.join()


class OpenTeachServer(Server):
    def __init__(self, port=0, message=open_teach_message):
        self.context, self.message = zmq.Context(), message
        self.socket = self.context.socket(zmq.PUB)
        self.socket.linger = 0
        self.socket.bind(f"tcp://{HOST}:{port or '*'}")
        super().__init__(int(self.socket.last_endpoint.rpartition(b":")[2]))

    def serve(self):
        with self.context, self.socket:
            for number in self.ticks():
                self.socket.send(self.message(number))

    def source(self):
        return OpenTeachSource(HOST, self.port)


class RtspServer(Server):
    """H.264 in RTP, interleaved on the RTSP connection (RFC 2326 and RFC 6184)."""

    SDP = f"v=0\r\nc=IN IP4 {HOST}\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

    def __init__(self, port=0):
        self.listener = socket.create_server((HOST, port))
        self.listener.settimeout(0.05)
        super().__init__(self.listener.getsockname()[1])

    def serve(self):
        with self.listener:
            while not self.stopped.is_set():
                with suppress(OSError), self.listener.accept()[0] as client:
                    client.settimeout(PATIENCE_S)
                    self.answer_until_play(client)
                    self.play(client)

    def answer_until_play(self, client):
        while request := client.recv(4096).decode():
            body = self.SDP if request.startswith("DESCRIBE") else ""
            lines = [
                "RTSP/1.0 200 OK",
                re.search(r"CSeq: \d+", request)[0],
                "Session: 1",
                "Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
                f"Content-Length: {len(body)}",
            ]
            client.sendall("\r\n".join([*lines, "", body]).encode())
            if request.startswith("PLAY"):
                return

    def play(self, client):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width = picture(0).shape[:2]
        encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, RATE_HZ)
        encoder.options = {"tune": "zerolatency", "g": "5", "threads": "1"}
        sequence = itertools.count()
        for number in self.ticks():
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture(number), format="rgb24"))
            units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
            for unit in units:
                kind = 96 | (128 if unit is units[-1] else 0)
                rtp = struct.pack(">BBHII", 128, kind, next(sequence), number * 90000 // RATE_HZ, 1)
                client.sendall(struct.pack(">cBH", b"$", 0, len(rtp + unit)) + rtp + unit)

    def source(self):
        return OpenCVSource(f"rtsp://admin:hunter2@{HOST}:{self.port}/color")


@pytest.fixture
def keep():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def clip(folder, frames):
    write_video(folder / "clip.mp4", map(picture, range(frames)), RATE_HZ)
    return str(folder / "clip.mp4")


@pytest.mark.parametrize("server_type", [None, OpenTeachServer, RtspServer])
def test_every_source_gives_a_slow_reader_the_newest_rgb_frame(server_type, keep, tmp_path):
    server = server_type and keep(server_type())
    source = keep(server.source() if server else VideoFileSource(clip(tmp_path, 1500), loop=False))
    first = source.read(PATIENCE_S)
    assert (first.image.shape, first.image.dtype) == (picture(0).shape, np.uint8)
    np.testing.assert_allclose(first.image[4, 4], ORANGE, atol=12)

    due = number_in(first) + 10
    until(lambda: source._newest and number_in(source._newest) >= due)  # while nobody reads
    second = source.read(PATIENCE_S)
    assert number_in(second) >= due
    assert first.stamp_ns < second.stamp_ns <= time.time_ns()
    assert number_in(source.read(PATIENCE_S)) > number_in(second)

    source.close()
    assert source.read(PATIENCE_S) is None
    assert type(source).__name__ not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("server_type", [OpenTeachServer, RtspServer])
def test_a_dropped_stream_times_out_and_then_comes_back(server_type, keep, capfd, caplog):
    server = keep(server_type())
    source = keep(server.source())
    assert source.read(PATIENCE_S)
    server.close()
    assert any(source.read(0.3) is None for _ in range(20))
    keep(server_type(server.port))
    assert source.read(PATIENCE_S)
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize("listening", [False, True])
@pytest.mark.parametrize("url", ["admin:hunter2@{}/color", "{}/video?password=a@hunter2"])
def test_a_refusing_or_silent_camera_is_named_without_its_password(
    url, listening, keep, capfd, monkeypatch
):
    monkeypatch.setattr(opencv, "OPEN_TIMEOUT_S", 0.3)
    silent = keep(socket.socket())
    silent.bind((HOST, 0))
    if listening:
        silent.listen()
    with pytest.raises(UserError, match="cannot read camera rtsp://") as error:
        OpenCVSource("rtsp://" + url.format(f"{HOST}:{silent.getsockname()[1]}"))
    assert "hunter2" not in str(error.value) + "".join(capfd.readouterr())


def test_a_missing_device_or_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cannot read camera .*video0"):
        OpenCVSource(str(tmp_path / "video0"))
    with pytest.raises(UserError, match=r"absent\.mp4: No such file"):
        VideoFileSource(str(tmp_path / "absent.mp4"), loop=True)


def test_a_file_plays_at_its_own_rate_and_then_falls_silent(keep, tmp_path):
    path = clip(tmp_path, 26)
    started_ns = time.time_ns()
    source = keep(VideoFileSource(path, loop=False))
    while number_in(last := source.read(PATIENCE_S)) < 25:
        pass
    assert last.stamp_ns - started_ns >= 25e9 / RATE_HZ
    assert source.read(0.2) is None


@pytest.mark.parametrize("frames", [1, 3])
def test_a_looped_file_goes_on_at_a_camera_s_pace(frames, keep, tmp_path):
    path, started_ns = clip(tmp_path, frames), time.time_ns()
    source = keep(VideoFileSource(path, loop=True))
    stamps_ns = [source.read(PATIENCE_S).stamp_ns for _ in range(10)]
    assert stamps_ns[-1] - started_ns >= 9e9 / RATE_HZ


def test_bad_open_teach_messages_are_skipped_and_their_code_is_not_run(
    keep, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(open_teach, "WARNING_PERIOD_S", np.inf)

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    bad = [
        b"rgb_image " + pickle.dumps({"rgb_image": MakesFolder()}),
        b"rgb_image " + pickle.dumps({"rgb_image": base64.b64encode(b"no picture")}),
        open_teach_message(0)[:-50],
        b"rgb_image ",
    ]
    server = keep(OpenTeachServer(message=lambda number: bad[number % len(bad)]))
    source = keep(server.source())
    until(lambda: "not a whole JPEG" in caplog.text)
    each_sent = server.number + 2 * len(bad)
    until(lambda: server.number > each_sent)
    assert source.read(0) is None
    server.message = open_teach_message
    assert source.read(PATIENCE_S)
    assert not (tmp_path / "ran").exists()
    assert len(caplog.records) == 2, "one warning for each kind of fault"


def test_open_teach_depth_goes_with_the_colour_of_its_timestamp(keep, caplog):
    blosc = pytest.importorskip("blosc")

    def message(key, number, value):
        content = {"timestamp": 1.7e12 + number, key: value}
        return f"{key} ".encode() + pickle.dumps(content, protocol=-1)

    def colour_of(number):
        jpeg = cv2.imencode(".jpg", picture(number)[..., ::-1])[1]
        return message("rgb_image", number, base64.b64encode(jpeg))

    def depth_of(number, kind=np.uint16):
        array = (number + np.indices(picture(0).shape[:2])[1]).astype(kind)
        return message("depth_image", number, blosc.pack_array(array, cname="zstd"))

    colour = keep(OpenTeachServer(message=colour_of))
    depth = keep(OpenTeachServer(message=lambda _: depth_of(colour.number, np.float16)))
    source = keep(OpenTeachSource(HOST, colour.port, depth.port))
    until(lambda: "not 16 bits" in caplog.text)
    assert source.read(0) is None
    depth.message = lambda _: depth_of(colour.number - 2)
    for _ in range(3):
        frame = source.read(PATIENCE_S)
        assert frame.depth_mm[5, [0, 100]].tolist() == [number_in(frame), number_in(frame) + 100]


@pytest.mark.parametrize(("host", "port", "cause"), [(HOST, 70000, "port"), ("a b", 1, "host")])
def test_a_wrong_open_teach_address_is_refused(host, port, cause):
    with pytest.raises(UserError, match=cause):
        OpenTeachSource(host, port)
