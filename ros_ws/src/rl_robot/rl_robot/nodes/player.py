"""The player node. It publishes what a bag's sensors and markers said, and never a command."""

import logging
import pkgutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rosgraph_msgs.msg import Clock

from rl_robot.config.errors import UserError
from rl_robot.data.files import reading
from rl_robot.data.formats.bag_reader import ENCODINGS, Bag
from rl_robot.data.formats.bag_storage import LOSS
from rl_robot.data.formats.bag_topics import TRAJECTORY, is_used
from rl_robot.data.types import NS_PER_S
from rl_robot.nodes.convert import to_time
from rl_robot.nodes.shell import GIVE_UP_S, Shell
from rl_robot.workflows.stages import Progress

CLOCK = "/clock"
EMPTY = "std_msgs/msg/Empty"
LONGEST_PAUSE_S = 1.0

_log = logging.getLogger(__name__)


def message_class(kind: str) -> Any:
    return pkgutil.resolve_name(kind.replace("/msg/", ".msg:"))


class PlayerNode(Shell):
    """It shares the listener's process, and waits for it at each message, so none is dropped.

    Commands, from which the actions come, go to `keep` and not onto the graph.
    """

    def __init__(
        self, listener: Shell, keep: Callable[[str, str, bytes], None], progress: Progress
    ) -> None:
        super().__init__("player", listener.loop, diagnostics=False)
        self._listener, self._keep, self._progress = listener, keep, progress
        self._clock_out = self.create_publisher(Clock, CLOCK, 10)

    def play(self, path: Path, scratch: Path, rate: float) -> None:
        with reading(path), closing(Bag(path, scratch)) as bag:
            kinds = {
                topic: kind.type
                for topic, kind in bag.kinds.items()
                if bag.counts[topic] and kind.encoding in ENCODINGS and is_used(topic, kind.type)
            }
            publishers = {t: self._publisher(t, k) for t, k in kinds.items() if k != TRAJECTORY}
            everyone = [self._clock_out, *publishers.values()]
            self._await(lambda: all(out.get_subscription_count() for out in everyone))
            total, now_ns, due_s = sum(bag.counts[topic] for topic in kinds), None, time.monotonic()
            for index, (received_ns, topic, data) in enumerate(bag.messages(kinds)):
                if topic == LOSS:
                    self._keep(LOSS, EMPTY, b"")
                    continue
                if received_ns != now_ns:
                    pause_s = (received_ns - (now_ns or received_ns)) / NS_PER_S / rate
                    due_s, now_ns = due_s + min(max(pause_s, 0), LONGEST_PAUSE_S), received_ns
                    self.spin_until(lambda: False, due_s - time.monotonic())
                    self._send(self._clock_out, Clock(clock=to_time(received_ns)))
                if topic not in publishers:
                    self._keep(topic, kinds[topic], bag.payload(topic, data))
                elif payload := bag.payload(topic, data):
                    self._send(publishers[topic], payload)
                if index % 1000 == 0 or index == total - 1:
                    self._progress("messages", index + 1, total, path.name)
            for problem in bag.problems:
                _log.warning(problem)
                self._keep(LOSS, EMPTY, b"")

    def _publisher(self, topic: str, kind: str) -> Any:
        try:
            return self.create_publisher(message_class(kind), f"/{topic.lstrip('/')}", 10)
        except InvalidTopicNameException:
            raise UserError(f"ROS 2 has no topic like '{topic}'; import this bag") from None

    def _send(self, publisher: Any, message: Any) -> None:
        before = self._listener.counts.total()
        publisher.publish(message)
        self._await(lambda: self._listener.counts.total() > before)

    def _await(self, heard: Callable[[], bool]) -> None:
        if not self.spin_until(heard, GIVE_UP_S):
            raise UserError(f"the listener node has not answered for {GIVE_UP_S:.0f} s")
