"""A video file, played as if it were a camera."""

import time
from pathlib import Path

from rl_robot.data.types import NS_PER_S
from rl_robot.vision.sources.base import DrainedSource
from rl_robot.vision.video import read_frames

FIRST_FRAME_TIMEOUT_S = 15.0
STILL_PERIOD_NS = NS_PER_S // 30
"""How often a file of one frame, which has no rate, is repeated."""


class VideoFileSource(DrainedSource):
    """Plays at the file's own rate. Without `loop` it falls silent at the end."""

    def __init__(self, path: str, loop: bool) -> None:
        self._path = Path(path).expanduser()
        self._loop = loop
        super().__init__()
        self._expect_frame(FIRST_FRAME_TIMEOUT_S, f"the video {path}")

    def _drain(self) -> None:
        due_ns = 0
        period_ns = STILL_PERIOD_NS
        while not self._closed.is_set():
            previous_ns = None
            for image, stamp_ns, _ in read_frames(self._path):
                if previous_ns is not None and stamp_ns > previous_ns:
                    period_ns = stamp_ns - previous_ns
                previous_ns = stamp_ns
                due_ns = due_ns + period_ns if due_ns else time.monotonic_ns()
                if self._closed.wait((due_ns - time.monotonic_ns()) / NS_PER_S):
                    return
                self._offer(image)
            if not self._loop or previous_ns is None:
                return
