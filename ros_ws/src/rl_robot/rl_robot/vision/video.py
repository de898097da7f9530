"""Reading and writing video files, a frame at a time."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from rl_robot.config.errors import UserError
from rl_robot.data.files import replacing
from rl_robot.data.types import NS_PER_S, Array, Frame, Image

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
_UNSTATED_RATE_HZ = 25
_ENCODER_OPTIONS = {"preset": "ultrafast", "qp": "22", "threads": "1"}
"""A fixed quantiser skips the rate control's analysis, which is much of this preset's work."""


def read_frames(path: Path) -> Iterator[Frame]:
    """Streams a video's frames, upright and in RGB, with the file's own timestamps."""
    count = 0
    try:
        # Given a file object, FFmpeg cannot take a name with a colon for a network address.
        with path.open("rb") as file:
            if not file.peek(1):
                raise ValueError("the file is empty")
            with av.open(file, "r") as container:
                for frame in _decode(container, path.stat().st_size or math.inf):
                    yield frame
                    count += 1
        if not count:
            raise ValueError("it has no frames")
    except av.FFmpegError as error:
        cause = f"it is damaged after frame {count}" if count else "it is damaged or not a video"
        raise UserError(f"cannot read the video {path}: {cause}") from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read the video {path}: {reason}") from error


def stated_seconds(path: Path) -> float:
    """The length that a readable video claims, or 0."""
    with path.open("rb") as file, av.open(file, "r") as container:
        return float((container.duration or 0) / av.time_base)


def _decode(container: InputContainer, size_bytes: float) -> Iterator[Frame]:
    if not container.streams.video:
        raise ValueError("it has no video stream")
    stream = container.streams.video[0]
    stream.codec_context.thread_count = 1
    period_s = 1 / Fraction(stream.guessed_rate or _UNSTATED_RATE_HZ)
    stamp_s = -period_s
    for frame in container.decode(stream):
        if frame.pts is None or frame.time_base is None:
            stamp_s += period_s
        else:
            stamp_s = frame.pts * frame.time_base
        image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
        yield Frame(np.ascontiguousarray(image, np.uint8), round(stamp_s * NS_PER_S))
    # FFmpeg ends a file that was cut between two frames as if it were whole.
    if any(entry.pos + entry.size > size_bytes for entry in stream.index_entries):
        raise av.InvalidDataError(0, "cut short")


def write_video(path: Path, images: Iterable[Image], rate_hz: float) -> None:
    """Writes an H.264 mp4 atomically. Browsers need even sides, so an odd one gains a pixel."""
    remaining = iter(images)
    first = next(remaining, None)
    if first is None:
        raise UserError(f"cannot write {path}: there are no frames")
    with (
        replacing(path) as temporary,
        av.open(str(temporary.absolute()), "w", "mp4", {"movflags": "+faststart"}) as container,
    ):
        rate = Fraction(rate_hz).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, _ENCODER_OPTIONS)
        stream.height, stream.width = (side + side % 2 for side in first.shape[:2])
        stream.pix_fmt = "yuv420p"
        for image in chain([first], remaining):
            container.mux(stream.encode(_to_yuv(image)))
        container.mux(stream.encode())


def _to_yuv(image: Image) -> av.VideoFrame:
    height, width = image.shape[:2]
    even: Array = image
    if height % 2 or width % 2:
        even = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    planes = np.asarray(cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420), np.uint8)
    return av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
