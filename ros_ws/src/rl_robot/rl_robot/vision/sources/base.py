"""What every camera offers, and the thread that keeps only a stream's newest frame."""

import threading
import time
from abc import ABC, abstractmethod
from typing import Protocol

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Frame, Image

CLOSE_TIMEOUT_S = 6.0


class FrameSource(Protocol):
    def read(self, timeout_s: float) -> Frame | None:
        """The newest frame not yet read, waiting for one if need be; None if none comes in time.

        Its stamp is `time.time_ns()` at capture or receipt.
        """

    def close(self) -> None: ...


class DrainedSource(ABC):
    """Drains a stream in a thread, since a queue would hand a slow reader old frames.

    A subclass calls this constructor last. If its `_drain` raises, so does `read`.
    """

    def __init__(self) -> None:
        self._closed = threading.Event()
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name=type(self).__name__, daemon=True)
        self._thread.start()

    def read(self, timeout_s: float) -> Frame | None:
        with self._changed:
            self._wait(timeout_s)
            frame, self._newest = self._newest, None
            return None if self._closed.is_set() else frame

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(CLOSE_TIMEOUT_S)

    @abstractmethod
    def _drain(self) -> None:
        """Calls `_offer` with each image until `_closed` is set, then releases the stream."""

    def _offer(
        self, image: Image, stamp_ns: int | None = None, depth_mm: Array | None = None
    ) -> None:
        with self._changed:
            self._newest = Frame(image, stamp_ns or time.time_ns(), depth_mm)
            self._changed.notify_all()

    def _expect_frame(self, timeout_s: float, name: str) -> None:
        """Lets a constructor fail on a stream that never starts."""
        try:
            with self._changed:
                self._wait(timeout_s)
            if self._newest is None:
                raise UserError(f"{name} gave no frame within {timeout_s:g} s")
        except BaseException:
            self.close()
            raise

    def _wait(self, timeout_s: float) -> None:
        self._changed.wait_for(
            lambda: self._newest or self._error or self._closed.is_set(), timeout_s
        )
        if self._error and self._newest is None:
            raise self._error

    def _run(self) -> None:
        try:
            self._drain()
        except Exception as error:  # Raised again in the reader's thread.
            with self._changed:
                self._error = error
                self._changed.notify_all()
