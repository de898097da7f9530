"""The bag writer node: a recording's topics, as a bag that standard ROS 2 tools read."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.serialization import deserialize_message, serialize_message
from rl_msgs.msg import ArmCommand, ArmState, Drive, ObjectTrack, OperatorStatus
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, Joy
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from rl_robot.control.gamepad import check_devices
from rl_robot.data.formats import bag_markers
from rl_robot.data.formats.bag_writer import BagWriter, Topic, describe_topic
from rl_robot.data.types import NS_PER_S, Frame
from rl_robot.nodes import convert, names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.subscribing import drain, qos
from rl_robot.vision.encodings import decode_raw
from rl_robot.workflows.job import Job

TOPICS = {
    names.JOINT_STATES: JointState,
    names.TRAJECTORY: JointTrajectory,
    names.COMMAND: ArmCommand,
    names.ARM_STATE: ArmState,
    names.OBJECT_TRACK: ObjectTrack,
    names.DRIVE: Drive,
    names.OPERATOR_STATUS: OperatorStatus,
}
FLUSH_S = 0.4
FILM_AFTER_COMMAND_NS = NS_PER_S


class BagWriterNode(Shell):
    """It subscribes with best effort, which matches any publisher and asks nothing of it.

    Markers are the exception, and so is the simulator in lockstep, which says each thing once.
    Images are kept as JPEG, about one for each control period, while the arm is commanded.
    A thread encodes and writes, so that a slow disk does not delay the times of receipt.
    """

    def __init__(self, job: Job) -> None:
        config = job.config
        super().__init__("bag_writer")
        root = Path(job.options["to"]) if job.verb == "record" else job.folder.root
        self._bag = BagWriter(root / "bags")
        self._period_ns, self._commanded_ns = config.period_ns, -math.inf
        self._lockstep = config.lockstep
        self._batch: list[tuple[Topic, bytes | Image, int]] = []
        self._writer = ThreadPoolExecutor(1)
        self._written = self._writer.submit(self._bag.flush)
        self._topics: dict[str, Topic] = {}
        self._filmed_ns: dict[str, int] = {}
        kinds = TOPICS | {
            pad.joy_topic: Joy for pad in check_devices(config.teleop.devices).values()
        }
        sources = [config.camera.source, *config.camera.extra.values()]
        for camera in {str(source["topic"]) for source in sources if "topic" in source}:
            kinds[names.camera_info(camera)] = CameraInfo
            kind, depth = convert.image_kind(camera), 200 if config.lockstep else 5
            self._subscribe(camera, kind, self._on_image, depth, reliable=config.lockstep)
        for name, kind in kinds.items():
            self._subscribe(name, kind, reliable=config.lockstep and name in TOPICS)
        # An empty verdict says that the bag is marked, even if no episode follows.
        name, empty = self.resolve_topic_name(bag_markers.TOPIC), bag_markers.verdict_marker()
        self._keep(name, name, String, serialize_message(String(data=empty)))
        self._subscribe(bag_markers.TOPIC, String, reliable=True)  # last: episodes wait for it

    def run(self) -> None:
        while True:  # not a timer, since the executor prints a traceback for a callback's error
            self.spin_until(lambda: False, FLUSH_S)
            self._hand_over()

    def close(self) -> None:
        try:
            drain(self)
            self._hand_over()
            self._written.result()
        finally:
            self._bag.close()

    def _subscribe(
        self,
        name: str,
        kind: Any,
        handler: Callable[..., None] | None = None,
        depth: int = 2000,
        *,
        reliable: bool,
    ) -> None:
        callback = partial(handler or self._on_message, self.resolve_topic_name(name), kind)
        self.create_subscription(kind, name, callback, qos(depth, reliable=reliable), raw=True)

    def _on_message(self, name: str, kind: Any, data: bytes) -> None:
        if kind is ArmCommand:
            self._commanded_ns = time.time_ns()
        self._keep(name, name, kind, data)

    def _on_image(self, name: str, kind: Any, data: bytes) -> None:
        if not self._lockstep and time.time_ns() - self._commanded_ns > FILM_AFTER_COMMAND_NS:
            return
        message = deserialize_message(data, kind)
        stamp_ns = convert.taken_ns(message)
        if abs(stamp_ns - self._filmed_ns.get(name, -math.inf)) >= 0.8 * self._period_ns:
            self._filmed_ns[name] = stamp_ns
            stored_as = name.removesuffix(names.COMPRESSED) + names.COMPRESSED
            self._keep(stored_as, name, CompressedImage, message if kind is Image else data)

    def _keep(self, name: str, source: str, kind: Any, data: bytes | Image) -> None:
        if name not in self._topics:
            publishers = self.get_publishers_info_by_topic(source)
            offers = [convert.qos_words(each.qos_profile) for each in publishers]
            type_name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
            self._topics[name] = describe_topic(name, type_name, offers)
        self.counts["messages"] += 1
        self._batch.append((self._topics[name], data, time.time_ns()))

    def _hand_over(self) -> None:
        self._written.result()  # raises its error, and keeps batches from piling up
        self._written, self._batch = self._writer.submit(self._write, self._batch), []

    def _write(self, batch: list[tuple[Topic, bytes | Image, int]]) -> None:
        for topic, data, received_ns in batch:
            self._bag.write(topic, data if isinstance(data, bytes) else _jpeg(data), received_ns)
        self._bag.flush()


def _jpeg(raw: Image) -> bytes:
    message = convert.compressed_message(Frame(decode_raw(*convert.raw_fields(raw)), 0))
    message.header = raw.header
    return bytes(serialize_message(message))
