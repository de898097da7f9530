"""The listener node: it writes down a bag that is played on the graph, for the importer to read."""

import logging
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rosgraph_msgs.msg import Clock

from rl_robot.data.formats.bag_topics import is_used
from rl_robot.data.formats.bag_writer import BagWriter, Topic, describe_topic
from rl_robot.nodes.convert import to_ns
from rl_robot.nodes.player import CLOCK, PlayerNode, message_class
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.subscribing import best_match, drain
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Progress

QUEUE = 5000
QUIET_S = 0.5

_log = logging.getLogger(__name__)


class ListenerNode(Shell):
    """It has no publisher. A message's time of receipt is that of the player's clock."""

    def __init__(self, job: Job, progress: Progress) -> None:
        super().__init__("listener", diagnostics=False)
        self._options, self._progress = job.options, progress
        self._bag = BagWriter(Path(job.options["to"]))
        self._topics: dict[str, Topic] = {}
        self._heard: set[str] = set()
        self._early: list[tuple[Topic, bytes]] = []
        self._now_ns: int | None = None
        self.create_timer(0.05, self._discover)

    def run(self) -> Mapping[str, Any]:
        if self._options["bag"]:
            player = PlayerNode(self, self.keep, self._progress)
            player.play(
                Path(self._options["bag"]), Path(self._options["to"]), self._options["rate"]
            )
            return {}
        _log.info("ready: with those variables set, run 'ros2 bag play BAG --clock 200 --delay 3'")
        while True:
            before = self.counts["messages"]
            self.spin_until(lambda: False, QUIET_S)
            self._progress("messages", count := self.counts["messages"], 0, "")
            if (
                self._topics
                and count == before
                and not any(map(self.count_publishers, self._heard))
            ):
                return {}

    def close(self) -> None:
        try:
            drain(self)
        finally:
            self._bag.close()

    def keep(self, name: str, kind: str, data: bytes) -> None:
        self.counts["messages"] += 1
        if name not in self._topics:
            self._topics[name] = describe_topic(name, kind, [])
        self._early.append((self._topics[name], data))
        if self._now_ns is not None or CLOCK not in self._heard:
            for topic, content in self._early:
                self._bag.write(topic, content, self._now_ns or time.time_ns())
            self._early.clear()

    def _discover(self) -> None:
        topics = sorted(self.get_topic_names_and_types(), key=lambda topic: topic[0] != CLOCK)
        for name, (kind, *_) in topics:
            wanted = name not in self._heard and (name == CLOCK or is_used(name, kind))
            if not wanted or not self.count_publishers(name):
                continue
            qos = best_match(self, name, QUEUE)
            if name == CLOCK:
                self.create_subscription(Clock, name, self._on_clock, qos)
            else:
                take = partial(self.keep, name, kind)
                self.create_subscription(message_class(kind), name, take, qos, raw=True)
            self._heard.add(name)

    def _on_clock(self, message: Clock) -> None:
        self.counts["clocks"] += 1
        self._now_ns = max(self._now_ns or 1, to_ns(message.clock))
