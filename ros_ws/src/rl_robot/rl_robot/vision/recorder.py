"""Keeps the frames that an episode saw, out of all that a camera gives."""

from collections import deque
from collections.abc import Sequence

from rl_robot.data.types import Frame, Image

RECENT_FRAMES = 48


class Recorder:
    def __init__(self) -> None:
        self.recent: deque[Frame] = deque(maxlen=RECENT_FRAMES)
        self._kept: dict[int, Image] = {}

    def clear(self) -> None:
        self._kept.clear()

    def keep(self, stamp_ns: int) -> None:
        """Holds on to the recent frame nearest a stamp."""
        if self.recent and stamp_ns not in self._kept:
            nearest = min(reversed(self.recent), key=lambda frame: abs(frame.stamp_ns - stamp_ns))
            self._kept[stamp_ns] = nearest.image

    def clip(self, stamps_ns: Sequence[int]) -> list[Image]:
        """One frame for each stamp, or none if the camera has missed the episode."""
        if not self.recent or (len(stamps_ns) > 1 and stamps_ns[0] not in self._kept):
            return []
        for stamp_ns in stamps_ns:
            self.keep(stamp_ns)
        return [self._kept[stamp_ns] for stamp_ns in stamps_ns]
