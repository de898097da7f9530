"""Pairs a camera's depth images with its colour ones."""

from collections import deque
from typing import Any


class Pairs:
    """Matches what two streams give by stamp, whichever comes first."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._waiting: list[deque[tuple[float, Any]]] = [deque(maxlen=8), deque(maxlen=8)]

    def add(self, stream: int, stamp: float, item: Any) -> tuple[Any, Any] | None:
        """Stream 0's item and stream 1's, once both are there. Older ones are then dropped."""
        mine, others = self._waiting[stream], self._waiting[1 - stream]
        gaps = [abs(stamp - other) for other, _ in others]
        if not gaps or min(gaps) > self._tolerance:
            mine.append((stamp, item))
            return None
        mine.clear()
        partner = [others.popleft() for _ in range(gaps.index(min(gaps)) + 1)][-1][1]
        return (partner, item) if stream else (item, partner)
