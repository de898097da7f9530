"""Lets through only those drive messages that show a hand on the controls right now."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand
from rl_robot.data.types import DEAD_MAN_S

REMEMBERED_DRIVERS = 64


class DriveGate:
    """Passes each message on once or never, and makes up none of its own.

    A message names its `driver`, counts up in `sequence`, and has a `stamp_s` on this machine's
    monotonic clock: the last reading that the driver was sent, plus the time since it arrived.
    So its age includes a round trip, and the two machines' clocks need not agree.
    """

    def __init__(self, publish: Callable[[Hand], None]) -> None:
        self._publish, self._lock = publish, threading.Lock()
        self._sequences: dict[str, float] = {}
        self._holder, self._held_until_s = "", 0.0

    def take(self, message: Mapping[str, Any]) -> tuple[bool, str]:
        driver, sequence, stamp_s, hand = _parse(message)
        with self._lock:
            now_s = time.monotonic()
            if sequence <= self._sequences.get(driver, -1):
                return False, ""
            self._sequences.pop(driver, None)
            self._sequences[driver] = sequence
            if len(self._sequences) > REMEMBERED_DRIVERS:
                del self._sequences[next(iter(self._sequences))]
            if driver != self._holder and now_s < self._held_until_s:
                return False, "another console is driving"
            if hand.enabled and not -0.05 <= now_s - stamp_s <= DEAD_MAN_S:
                return False, "the connection is too slow to drive"
            self._holder, self._held_until_s = driver, now_s + DEAD_MAN_S * hand.enabled
            self._publish(hand)
        return True, ""


def _parse(message: Mapping[str, Any]) -> tuple[str, float, float, Hand]:
    match message:
        case {"driver": str(driver), "sequence": int(sequence), "enabled": False}:
            return driver, sequence, 0.0, Hand()
        case {
            "driver": str(driver),
            "sequence": int(sequence),
            "enabled": True,
            "stamp_s": float(stamp_s) | int(stamp_s),
            "twist": list(twist),
            "gripper": -1 | 0 | 1 as gripper,
        } if (
            abs(stamp_s) < 1e12
            and len(twist) == 6
            and all(isinstance(part, int | float) and abs(part) <= 1 for part in twist)
        ):
            return driver, sequence, stamp_s, Hand(True, tuple(map(float, twist)), int(gripper))
    raise UserError(
        "driving takes driver, sequence, enabled, stamp_s, and twist (six) and gripper from -1 to 1"
    )
