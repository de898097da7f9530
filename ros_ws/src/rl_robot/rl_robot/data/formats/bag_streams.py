"""Pairs a bag's joint states, frames and commands into rows, and decodes only what a row uses."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rosbags.serde import SerdeError

from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.formats.bag_window import MAX_GAP_NS, Sample, Window
from rl_robot.data.types import NS_PER_S, Array

_UNREADABLE = (SerdeError, ValueError, IndexError)
"""A bad message counts as a missing one."""


class Row(NamedTuple):
    stamp_ns: int
    position: Array
    effort: Array
    gripper_rad: float
    target: Array | None
    """The joint angles that were commanded on the way here."""
    frame_ns: int
    frame: bytes


class Streams:
    """Rows are asked for in order."""

    def __init__(
        self, bag: Bag, topics: Mapping[str, str], joints: Sequence[str], gripper: str
    ) -> None:
        self._topics, self._joints, self._gripper = topics, joints, gripper
        self.window = Window(bag, topics, joints[0], gripper)
        self._decode = lru_cache(4)(bag.decode)  # the arm's message is mostly the gripper's too
        self._command: Sample | None = None
        self._path: tuple[Array, Array] | None = None
        """That command's times and angles. A planner's is long, and lasts for many rows."""
        self.unfilmed = 0
        """How many rows were asked for where the camera was silent."""

    def row(self, stamp_ns: int, period_ns: int, seen_ns: int | None = None) -> Row | None:
        """None in a gap. A marker gives `seen_ns`, the frame that the robot saw, and the action."""
        self.window.reach(stamp_ns)
        frame = self._frame(stamp_ns, period_ns, seen_ns)
        if not (frame and (state := self._state(stamp_ns))):
            return None
        target = self._target(stamp_ns, period_ns, state[0]) if seen_ns is None else None
        return Row(stamp_ns, *state, self._gripper_rad(stamp_ns), target, *frame[::2])

    def _frame(self, stamp_ns: int, period_ns: int, seen_ns: int | None) -> Sample | None:
        if not self._topics["camera"]:
            return stamp_ns, 0, b""
        wanted_ns = stamp_ns if seen_ns is None else seen_ns
        gap_ns = self.window.gaps_ns["camera"] if seen_ns is None else MAX_GAP_NS
        frame = self.window.nearest("camera", wanted_ns)
        if frame and abs(frame[0] - wanted_ns) <= max(period_ns, gap_ns / 2):
            return frame
        self.unfilmed += 1
        return None

    def _state(self, stamp_ns: int) -> tuple[Array, Array] | None:
        """The angles and the efforts."""
        before, after = self.window.around("joints", stamp_ns)
        if not after or self.window.lost_between(stamp_ns, stamp_ns):
            return None
        with suppress(*_UNREADABLE):
            if after[0] == stamp_ns:
                return self._reading(after)
            if before and after[0] - before[0] <= self.window.gaps_ns["joints"]:
                share = (stamp_ns - before[0]) / (after[0] - before[0])
                position, effort = self._reading(before)
                next_position, next_effort = self._reading(after)
                turn = _wrapped(next_position - position)
                return position + share * turn, effort + share * (next_effort - effort)
        return None

    def _reading(self, sample: Sample) -> tuple[Array, Array]:
        message = self._decode(self._topics["joints"], sample[2])
        order = [message.name.index(name) for name in self._joints]
        position = message.position[order]
        if not np.isfinite(position).all():
            raise ValueError("the joint states are not finite")
        effort = message.effort[order] if len(message.effort) > max(order) else 0 * position
        return position, np.where(np.isfinite(effort), effort, 0)

    def _gripper_rad(self, stamp_ns: int) -> float:
        if sample := self.window.nearest("gripper", stamp_ns):
            with suppress(*_UNREADABLE):
                message = self._decode(self._topics["gripper"], sample[2])
                return float(message.position[message.name.index(self._gripper)])
        return math.nan

    def _target(self, stamp_ns: int, period_ns: int, position: Array) -> Array | None:
        """Where the trajectory in force during this period has the arm one period later."""
        command, _ = self.window.around("commands", stamp_ns - period_ns // 2 + 1)
        if not command:
            return None
        if command is not self._command:
            self._command, self._path = command, None
            with suppress(*_UNREADABLE):
                self._path = self._read_path(command, (self._state(command[0]) or [position])[0])
        if not self._path:
            return None
        (times_ns, angles), since_ns = self._path, stamp_ns - command[0]
        if since_ns > times_ns[-1] + 3 * period_ns // 2:
            return None  # it is over, and whatever moves the arm now is not in this topic
        target = np.array([np.interp(since_ns + period_ns, times_ns, each) for each in angles.T])
        return target if np.isfinite(target).all() else None

    def _read_path(self, command: Sample, origin: Array) -> tuple[Array, Array]:
        """It sets out from where the arm is. One that is empty or lacks a joint is unreadable."""
        message = self._decode(self._topics["commands"], command[2])
        order = [message.joint_names.index(name) for name in self._joints]
        points = np.array([point.positions[order] for point in message.points])
        spans = [point.time_from_start for point in message.points]
        times_ns = np.array([-1, *(span.sec * NS_PER_S + span.nanosec for span in spans)])
        return times_ns, np.vstack([points[0] + _wrapped(origin - points[0]), points])


def _wrapped(angles: Array) -> Array:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
