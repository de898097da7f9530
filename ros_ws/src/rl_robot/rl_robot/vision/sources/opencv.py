"""A USB camera or a network stream, through OpenCV."""

import logging
import re
import time

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.vision.sources.base import DrainedSource

OPEN_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 2.0
FIRST_FRAME_TIMEOUT_S = 15.0
RETRY_S = 0.5
SETTLE_S = 0.5
"""Frames queue while a stream is opened and probed, so the first ones are old and are dropped."""

_log = logging.getLogger(__name__)


class OpenCVSource(DrainedSource):
    """`address` is a device's number or path, or a URL such as `rtsp://192.168.1.10/color`.

    The camera must answer at the start. After that it is reopened whenever it drops.
    """

    def __init__(self, address: int | str) -> None:
        self._address = str(address)
        self._name = f"camera {_without_secrets(self._address)}"
        super().__init__()
        self._expect_frame(FIRST_FRAME_TIMEOUT_S, self._name)

    def _drain(self) -> None:
        if not self._stream() and not self._closed.is_set():
            hint = "its address and password" if "://" in self._address else "its cable and rights"
            raise UserError(f"cannot read {self._name}: check {hint}, and that it is not in use")
        while not self._closed.is_set():
            _log.warning("lost %s; reconnecting", self._name)
            while not self._closed.wait(RETRY_S) and not self._stream():
                pass

    def _stream(self) -> bool:
        """Offers frames for as long as one connection lasts, and says whether there were any."""
        capture = self._open()
        settled_s = time.monotonic() + SETTLE_S
        streamed = False
        try:
            while not self._closed.is_set() and capture.grab():
                if time.monotonic() < settled_s:
                    continue
                stamp_ns = time.time_ns()
                decoded, bgr = capture.retrieve()
                if not decoded:
                    break
                self._offer(np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8), stamp_ns)
                streamed = True
        finally:
            capture.release()
        return streamed

    def _open(self) -> cv2.VideoCapture:
        if self._address.isdecimal():
            return cv2.VideoCapture(int(self._address))
        if "://" not in self._address:
            return cv2.VideoCapture(self._address, cv2.CAP_V4L2)
        options = [
            *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(OPEN_TIMEOUT_S * 1000)),
            *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(READ_TIMEOUT_S * 1000)),
            *(cv2.CAP_PROP_N_THREADS, 1),  # Each further decoding thread holds back one frame.
        ]
        # The backend is named, as the others that OpenCV would try print the URL when they fail.
        return cv2.VideoCapture(self._address, cv2.CAP_FFMPEG, options)


def _without_secrets(address: str) -> str:
    """A URL's scheme and host. Cameras take passwords in the path and the query too."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address.rpartition("@")[2].partition("?")[0]
    before, _, after = rest.rpartition("@")
    host = "..." if "=" in before else re.split("[/?#]", after)[0]  # That @ may be in a query.
    return f"{scheme}://{host}"
