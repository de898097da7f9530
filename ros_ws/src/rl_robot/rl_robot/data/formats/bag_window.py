"""The few seconds of a bag that are in memory: its messages by role, in order of their stamps.

Nothing is decoded here. A message's stamp is read from its first bytes.
"""

import itertools
import math
import struct
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping
from operator import itemgetter

import numpy as np

from rl_robot.data.formats.bag_reader import ZSTD, Bag
from rl_robot.data.formats.bag_storage import LOSS, Message
from rl_robot.data.types import NS_PER_S

BATCH_NS = NS_PER_S
"""By time of receipt. One topic may lag another by this much."""
BATCH_STAMPS_NS = 5 * NS_PER_S
"""A batch's limit where the stamps run faster than the recorder's clock."""
MIN_GAP_NS, MAX_GAP_NS = NS_PER_S // 4, NS_PER_S
"""A gap is a silence of three usual intervals, but within these bounds."""
OTHER_CLOCK_NS = 2 * NS_PER_S
"""A stamp further than this from the joint states that arrived with it is not on their clock."""

Sample = tuple[int, int, bytes]
"""Its stamp, its time of receipt, and the message."""
_STAMP, _RECEIPT = itemgetter(0), itemgetter(1)
_HEADER = struct.Struct("<4xiI")  # after CDR's four bytes, or after ROS 1's sequence number


class Window:
    """It only moves forwards. A clock that steps back ends the stretch that `reach` covers."""

    def __init__(self, bag: Bag, topics: Mapping[str, str], joint: str, gripper: str) -> None:
        """Messages that name `joint` are the arm's, since several nodes may share a topic."""
        self._bag, self._topics = bag, topics
        # A name follows the zero that ends its length.
        self._names = f"\0{joint}".encode(), f"\0{gripper}".encode()
        self._messages = bag.messages([topics[role] for role in topics if role != "markers"])
        self._held: list[Message] = []
        """The first message of the next stretch, once it has been read."""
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
        _, after = self.around("joints", stamp_ns)
        return after[0] if after else None

    def holds(self, stamp_ns: int) -> bool:
        """Whether this stretch has joint states on both sides of a time."""
        return self.reach(stamp_ns) is not None and self._samples["joints"][0][0] <= stamp_ns

    def lost_between(self, first_ns: int, last_ns: int) -> bool:
        return any(first_ns < after and last_ns > before for before, after in self._losses)

    def around(self, role: str, stamp_ns: float) -> tuple[Sample | None, Sample | None]:
        """The last sample before a time, and the first from then on."""
        samples = self._samples[role]
        index = bisect_left(samples, stamp_ns, key=_STAMP)
        return (
            samples[index - 1] if index else None,
            samples[index] if index < len(samples) else None,
        )

    def nearest(self, role: str, stamp_ns: int) -> Sample | None:
        near = filter(None, self.around(role, stamp_ns))
        return min(near, key=lambda sample: abs(sample[0] - stamp_ns), default=None)

    def _begin(self) -> None:
        self._samples: dict[str, list[Sample]] = {role: [] for role in self._topics}
        self._horizons: deque[float] = deque([-math.inf] * 3, maxlen=3)
        """The last joint state's stamp, after each of the last batches."""
        self._losses: list[list[float]] = []
        self.gaps_ns = {"joints": MIN_GAP_NS, "camera": MIN_GAP_NS}
        self._open, self._received_ns = True, 0

    def _read_batch(self) -> None:
        self._forget(self._horizons[-2] - MAX_GAP_NS)
        others = self._read_joints()
        arm = self._samples["joints"]
        for received_ns, role, data in others:
            seconds, nanoseconds = _HEADER.unpack_from(data)
            stamp_ns = seconds * NS_PER_S + nanoseconds
            if arm:
                near = arm[max(bisect_right(arm, received_ns, key=_RECEIPT) - 1, 0)]
                now_ns = near[0] + received_ns - near[1]
                trusted = self._topics["markers"] or abs(stamp_ns - now_ns) < OTHER_CLOCK_NS
                stamp_ns = stamp_ns if stamp_ns and trusted else now_ns
            self._samples[role].append((stamp_ns or received_ns, received_ns, data))
        for role, samples in self._samples.items():
            if role != "joints":  # which are taken only in order
                samples.sort(key=_STAMP)
            if role in self.gaps_ns and len(samples) > 2:
                usual_ns = np.median(np.diff([sample[0] for sample in samples[-30:]]))
                self.gaps_ns[role] = int(np.clip(3 * usual_ns, MIN_GAP_NS, MAX_GAP_NS))
        self._horizons.append(arm[-1][0] if arm else -math.inf)

    def _read_joints(self) -> list[Message]:
        """Takes in a batch's joint states, and returns its other messages with their roles.

        It runs for every message, so it keeps to local names, and to `find`, which beats `in`.
        """
        topics, unpack, expanded = self._topics, _HEADER.unpack_from, self._bag.expanded
        arm, grippers, others = self._samples["joints"], self._samples["gripper"], list[Message]()
        arm_topic, gripper_topic = topics["joints"], topics["gripper"]
        arm_name, gripper_name = self._names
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
                    elif stamp_ns < last_ns - MAX_GAP_NS:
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
        for samples in self._samples.values():
            del samples[: max(bisect_left(samples, before_ns, key=_STAMP) - 1, 0)]
        self._losses = [loss for loss in self._losses if loss[1] >= before_ns]
        if self._horizons[0] == self._horizons[-1]:
            for role in ("camera", "gripper", "commands"):
                del self._samples[role][:-1]
