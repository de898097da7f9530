"""Pairs a bag's joint states, frames and commands by stamp, holding a few seconds at a time.

A message is decoded only if a row uses it. Until then, its stamp is read from its first bytes.
"""

import itertools
import math
import struct
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from rosbags.serde import SerdeError

from rl_robot.data.formats.bag_reader import ZSTD, Bag
from rl_robot.data.formats.bag_storage import LOSS, Message
from rl_robot.data.types import NS_PER_S, Array

BATCH_NS = NS_PER_S
"""By time of receipt. One topic may lag another by this much."""
BATCH_STAMPS_NS = 5 * NS_PER_S
"""A batch's limit where the stamps run faster than the recorder's clock."""
GAP_NS = (NS_PER_S // 4, NS_PER_S)
"""A gap is a silence of three usual intervals, but within these bounds."""
OTHER_CLOCK_NS = 2 * NS_PER_S
"""A stamp further than this from the joint states that arrived with it is not on their clock."""

Sample = tuple[int, int, bytes]
"""Its stamp, its time of receipt, and the message."""
_STAMP, _RECEIPT = itemgetter(0), itemgetter(1)
_HEADER = struct.Struct("<4xiI")  # after CDR's four bytes, or after ROS 1's sequence number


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
    """Rows are asked for in order. A clock that steps back ends the stretch that `reach` covers."""

    def __init__(
        self, bag: Bag, topics: Mapping[str, str], joints: Sequence[str], gripper: str
    ) -> None:
        self._bag, self._topics, self._joints, self._gripper = bag, topics, joints, gripper
        self._messages = bag.messages([topics[role] for role in topics if role != "markers"])
        self._held: list[Message] = []
        """The first message of the next stretch, once it has been read."""
        self.unfilmed = 0
        """How many rows were asked for where the camera was silent."""
        self._begin()

    def restart(self, before_ns: float = math.inf) -> bool:
        """Moves on to the next stretch, if one is received before that time."""
        while self._open and self._received_ns < before_ns:
            self._read_batch()
        if found := bool(self._held and self._held[0][0] < before_ns):
            self._begin()
        return found

    def reach(self, stamp_ns: float) -> int | None:
        """Reads up to a time. Returns the first joint state's stamp from then on, if any is."""
        while self._open and (self._horizons[-2] < stamp_ns or self._horizons[-2] == -math.inf):
            self._read_batch()
        arm = self._window["joints"]
        index = bisect_left(arm, stamp_ns, key=_STAMP)
        return arm[index][0] if index < len(arm) else None

    def holds(self, stamp_ns: int) -> bool:
        """Whether this stretch has joint states on both sides of a time."""
        return self.reach(stamp_ns) is not None and self._window["joints"][0][0] <= stamp_ns

    def lost_between(self, first_ns: int, last_ns: int) -> bool:
        return any(first_ns < after and last_ns > before for before, after in self._losses)

    def row(self, stamp_ns: int, period_ns: int, frame_ns: int | None = None) -> Row | None:
        """None in a gap. `frame_ns` is the frame that the robot saw, where that is known."""
        self.reach(stamp_ns)
        frame: Sample | None = (stamp_ns, 0, b"")
        if self._topics["camera"]:
            wanted_ns = stamp_ns if frame_ns is None else frame_ns
            frame = _nearest(self._window["camera"], wanted_ns)
            gap_ns = self._gaps_ns["camera"] if frame_ns is None else GAP_NS[1]
            if frame and abs(frame[0] - wanted_ns) > max(period_ns, gap_ns / 2):
                frame = None
            self.unfilmed += frame is None
        with suppress(SerdeError, ValueError, IndexError):  # a bad message is a missing one
            if frame and (state := self._state(stamp_ns)) is not None:
                target = self._target(stamp_ns, period_ns, state[0])
                return Row(stamp_ns, *state, self._gripper_rad(stamp_ns), target, *frame[::2])
        return None

    def _begin(self) -> None:
        self._window: dict[str, list[Sample]] = {role: [] for role in self._topics}
        self._horizons: deque[float] = deque([-math.inf] * 3, maxlen=3)
        self._losses: list[list[float]] = []
        self._gaps_ns = dict.fromkeys(self._topics, GAP_NS[0])
        self._origin: tuple[int, Array] | None = None
        self._open, self._received_ns = True, 0

    def _state(self, stamp_ns: int) -> tuple[Array, Array] | None:
        arm = self._window["joints"]
        index = bisect_left(arm, stamp_ns, key=_STAMP)
        if index == len(arm) or self.lost_between(stamp_ns, stamp_ns):
            return None
        (after_ns, _, after), (before_ns, _, before) = arm[index], arm[index - 1]
        if after_ns == stamp_ns:
            return self._reading(after)
        if not index or after_ns - before_ns > self._gaps_ns["joints"]:
            return None
        share = (stamp_ns - before_ns) / (after_ns - before_ns)
        (position, effort), (next_position, next_effort) = map(self._reading, (before, after))
        turn = _wrapped(next_position - position)
        return position + share * turn, effort + share * (next_effort - effort)

    def _reading(self, data: bytes) -> tuple[Array, Array]:
        message = self._bag.decode(self._topics["joints"], data)
        order = [message.name.index(name) for name in self._joints]
        position = message.position[order]
        if not np.isfinite(position).all():
            raise ValueError("the joint states are not finite")
        effort = message.effort[order] if len(message.effort) > max(order) else 0 * position
        return position, np.where(np.isfinite(effort), effort, 0)

    def _gripper_rad(self, stamp_ns: int) -> float:
        if not (sample := _nearest(self._window["gripper"], stamp_ns)):
            return math.nan
        message = self._bag.decode(self._topics["gripper"], sample[2])
        return float(message.position[message.name.index(self._gripper)])

    def _target(self, stamp_ns: int, period_ns: int, position: Array) -> Array | None:
        """Where the trajectory in force during this period has the arm one period later."""
        commands = self._window["commands"]
        index = bisect_right(commands, stamp_ns - period_ns // 2, key=_STAMP)
        if not index:
            return None
        start_ns, _, data = commands[index - 1]
        if self._origin is None or self._origin[0] != start_ns:
            self._origin = start_ns, (self._state(start_ns) or [position])[0]
        message = self._bag.decode(self._topics["commands"], data)
        spans = [point.time_from_start for point in message.points]
        times_ns = [span.sec * NS_PER_S + span.nanosec for span in spans]
        whole = all(len(point.positions) == len(message.joint_names) for point in message.points)
        if not (times_ns and whole and {*self._joints} <= {*message.joint_names}):
            return None
        if stamp_ns - start_ns > times_ns[-1] + 3 * period_ns // 2:
            return None  # it is over, and whatever moves the arm now is not in this topic
        order = [message.joint_names.index(name) for name in self._joints]
        points = np.array([point.positions[order] for point in message.points])
        path = np.vstack([points[0] + _wrapped(self._origin[1] - points[0]), points])
        at_ns = stamp_ns + period_ns - start_ns
        target = np.array([np.interp(at_ns, [-1, *times_ns], column) for column in path.T])
        return target if np.isfinite(target).all() else None

    def _read_batch(self) -> None:
        self._forget(self._horizons[-2] - GAP_NS[1])
        others = self._read_joints()
        arm = self._window["joints"]
        for received_ns, role, data in others:
            seconds, nanoseconds = _HEADER.unpack_from(data)
            stamp_ns = seconds * NS_PER_S + nanoseconds
            if arm:
                near = arm[max(bisect_right(arm, received_ns, key=_RECEIPT) - 1, 0)]
                now_ns = near[0] + received_ns - near[1]
                trusted = self._topics["markers"] or abs(stamp_ns - now_ns) < OTHER_CLOCK_NS
                stamp_ns = stamp_ns if stamp_ns and trusted else now_ns
            self._window[role].append((stamp_ns or received_ns, received_ns, data))
        for role, samples in self._window.items():
            if role != "joints":  # which are taken only in order
                samples.sort(key=_STAMP)
            if role in ("joints", "camera") and len(samples) > 2:
                usual_ns = np.median(np.diff([sample[0] for sample in samples[-30:]]))
                self._gaps_ns[role] = int(np.clip(3 * usual_ns, *GAP_NS))
        self._horizons.append(arm[-1][0] if arm else -math.inf)

    def _read_joints(self) -> list[Message]:
        """Takes in a batch's joint states, and returns its other messages with their roles."""
        topics, unpack, expanded = self._topics, _HEADER.unpack_from, self._bag.expanded
        arm, grippers, others = self._window["joints"], self._window["gripper"], list[Message]()
        arm_topic, gripper_topic = topics["joints"], topics["gripper"]
        # A name follows the zero that ends its length. `find` is quicker than `in`, for bytes.
        arm_name, gripper_name = (f"\0{n}".encode() for n in (self._joints[0], self._gripper))
        last_ns = arm[-1][0] if arm else -math.inf
        header_bytes, end_ns, stamps_end_ns = _HEADER.size, 0, 0
        held, self._held = self._held, []
        for received_ns, topic, data in itertools.chain(held, self._messages):
            if data[:4] == ZSTD:
                data = expanded(data)
            if len(data) < header_bytes:
                if topic == LOSS:
                    self._losses.append([last_ns, math.inf])
                continue
            end_ns = end_ns or received_ns + BATCH_NS
            if topic in (arm_topic, gripper_topic):
                seconds, nanoseconds = unpack(data)
                stamp_ns = seconds * NS_PER_S + nanoseconds or received_ns
                sample = stamp_ns, received_ns, data
                if topic == arm_topic and data.find(arm_name) > 0:
                    if stamp_ns > last_ns:
                        arm.append(sample)
                        last_ns = stamp_ns
                        stamps_end_ns = stamps_end_ns or stamp_ns + BATCH_STAMPS_NS
                        if self._losses and self._losses[-1][1] == math.inf:
                            self._losses = [[a, min(b, stamp_ns)] for a, b in self._losses]
                    elif stamp_ns < last_ns - GAP_NS[1]:
                        self._held, self._open = [(received_ns, topic, data)], False
                        return others
                if topic == gripper_topic and data.find(gripper_name) > 0:
                    grippers.append(sample)
            elif topic == topics["camera"]:
                others.append((received_ns, "camera", data))
            elif arm_name in data:
                others.append((received_ns, "commands", data))
            if received_ns > end_ns or 0 < stamps_end_ns < last_ns:
                self._received_ns = received_ns
                return others
        self._open = False
        return others

    def _forget(self, before_ns: float) -> None:
        """Keeps the last sample from before then. With no joint states, frames are of no use."""
        for samples in self._window.values():
            del samples[: max(bisect_left(samples, before_ns, key=_STAMP) - 1, 0)]
        self._losses = [loss for loss in self._losses if loss[1] >= before_ns]
        if self._horizons[0] == self._horizons[-1]:
            for role in ("camera", "gripper", "commands"):
                del self._window[role][:-1]


def _nearest(samples: Sequence[Sample], stamp_ns: int) -> Sample | None:
    index = bisect_left(samples, stamp_ns, key=_STAMP)
    near = samples[max(index - 1, 0) : index + 1]
    return min(near, key=lambda sample: abs(sample[0] - stamp_ns), default=None)


def _wrapped(angles: Array) -> Array:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
