"""The camera node."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rl_msgs.msg import ArmCommand
from rl_msgs.srv import SaveVideo
from sensor_msgs.msg import CompressedImage, Image

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.episode import video_path
from rl_robot.data.types import Array, Frame
from rl_robot.nodes import convert, names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.tracker import TrackerNode
from rl_robot.vision.depth import Pairs
from rl_robot.vision.encodings import decode_compressed, decode_depth, decode_raw
from rl_robot.vision.movement import MUST_BE_FIXED
from rl_robot.vision.recorder import Recorder
from rl_robot.vision.video import write_video
from rl_robot.workflows.job import Job

POLL_S = 0.002
PAIRED_WITHIN_NS = 17_000_000
"""Half a frame at 30 Hz, for drivers that do not give depth and colour one stamp."""
UNPAIRED_FRAMES = 60
WRIST_FRAME, WRIST_URL = "camera_color_frame", re.compile(r"rtsp://[^/]+/color")
"""Of Kinova's vision module. Its topics alone do not tell: older RealSense drivers use them too."""
TRACKED = ""
FILMED = ("train", "eval", "record")

_log = logging.getLogger(__name__)


def open_camera(
    shell: Shell, source: Mapping[str, Any], deliver: Callable[[Frame], None], tracked: bool = False
) -> None:
    """Has `shell` call `deliver` with each frame of a ROS topic or a `FrameSource`."""
    if "topic" in source:
        RosCamera(shell, source, deliver, tracked)
    else:
        if tracked and WRIST_URL.fullmatch(str(source.get("address"))):
            raise UserError(f"{source['address']} is Kinova's wrist camera. {MUST_BE_FIXED}")
        frames = build(source)
        shell.create_timer(POLL_S, lambda: deliver(new) if (new := frames.read(0.0)) else None)


class RosCamera:
    """With a `depth_topic`, a frame waits for the depth image that has its stamp."""

    def __init__(
        self,
        shell: Shell,
        source: Mapping[str, Any],
        deliver: Callable[[Frame], None],
        tracked: bool,
    ) -> None:
        self._topic, self._depth_topic = source["topic"], source.get("depth_topic")
        self._deliver, self._tracked = deliver, tracked
        self._pairs, self._unpaired = Pairs(PAIRED_WITHIN_NS), 0
        ImageTopic(shell, str(self._topic), partial(self._take, 0))
        if self._depth_topic:
            if "/compressed" in str(self._depth_topic):
                raise UserError(f"depth_topic takes raw images, not {self._depth_topic}")
            ImageTopic(shell, str(self._depth_topic), partial(self._take, 1))

    def _take(self, stream: int, message: Any) -> None:
        if self._tracked and stream == 0 and message.header.frame_id == WRIST_FRAME:
            raise UserError(
                f"{self._topic} is Kinova's wrist camera, by its frame {WRIST_FRAME}. "
                + MUST_BE_FIXED
            )
        if not self._depth_topic:
            self._decode(message, None)
        elif pair := self._pairs.add(stream, _stamp_ns(message), message):
            self._unpaired, frames = 0, [each.header.frame_id for each in pair]
            if all(frames) and frames[0] != frames[1]:
                raise UserError(
                    f"{self._depth_topic} is in the frame {frames[1]} and colour in {frames[0]}; "
                    "it must be aligned depth"
                )
            self._decode(pair[0], decode_depth(*_fields(pair[1])))
        elif stream == 0:
            self._unpaired += 1
            if self._unpaired == UNPAIRED_FRAMES:
                _log.warning(
                    f"colour frames come, but none on {self._depth_topic} with their stamps"
                )

    def _decode(self, message: Any, depth_mm: Array | None) -> None:
        if isinstance(message, Image):
            image = decode_raw(*_fields(message))
        else:
            try:
                image = decode_compressed(message.data)
            except UserError:  # one damaged frame is a dropped frame
                return
        self._deliver(Frame(image, _stamp_ns(message), depth_mm))


def _fields(m: Image) -> tuple[Any, ...]:
    return m.data, m.height, m.width, m.step, m.encoding, m.is_bigendian


def _stamp_ns(message: Any) -> int:
    return convert.to_ns(message.header.stamp) or time.time_ns()


class ImageTopic:
    """Subscribes reliably where the publisher allows it, since best effort loses large frames."""

    def __init__(self, shell: Shell, topic: str, take: Callable[[Any], None]) -> None:
        self._shell, self._topic, self._take = shell, shell.resolve_topic_name(topic), take
        self._subscription: Any = None
        self._match()
        shell.create_timer(0.5, self._match)

    def _match(self) -> None:
        publishers = self._shell.get_publishers_info_by_topic(self._topic)
        lossy = any(p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers)
        wanted = ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE
        if self._subscription is None or self._subscription.qos_profile.reliability != wanted:
            if self._subscription is not None:
                self._shell.destroy_subscription(self._subscription)
            kind = CompressedImage if self._topic.endswith("/compressed") else Image
            qos = QoSProfile(depth=1, reliability=wanted)
            self._subscription = self._shell.create_subscription(kind, self._topic, self._take, qos)


class CameraNode(Shell):
    """Reads every camera, and writes each episode's videos in the background."""

    def __init__(self, job: Job) -> None:
        super().__init__("camera")
        camera, self._rate_hz = job.config.camera, job.config.robot.rate_hz
        self._tracker = TrackerNode(job, self.loop)
        sources = {**camera.extra, TRACKED: job.config.tracked_source}
        self._recorders = {name: Recorder() for name in sources}
        self._attempt = 0
        self._encoder = ThreadPoolExecutor(1)
        self._writing: list[Future[None]] = []
        for name, source in sources.items():
            open_camera(self, source, partial(self._on_frame, name), name == TRACKED)
        if job.verb in FILMED:
            self.create_subscription(ArmCommand, names.COMMAND, self._on_command, 50)
        self.serve(SaveVideo, names.SAVE_VIDEO, self._save)

    def close(self) -> None:
        self._encoder.shutdown()

    def _on_frame(self, name: str, frame: Frame) -> None:
        self.counts[f"{name}_frames".lstrip("_")] += 1
        if name == TRACKED:
            self._tracker.take(frame)
        self._recorders[name].recent.append(frame._replace(depth_mm=None))

    def _on_command(self, message: ArmCommand) -> None:
        for recorder in self._recorders.values():
            if message.attempt != self._attempt:
                recorder.clear()
            if stamp_ns := convert.to_ns(message.frame_stamp):
                recorder.keep(stamp_ns)
        self._attempt = message.attempt

    def _save(self, request: Any) -> None:
        while self._writing:
            self._writing.pop().result()
        for name, recorder in self._recorders.items() if request.path else ():
            path = video_path(Path(request.path), name)
            if images := recorder.clip(request.frame_stamps_ns):
                self._writing.append(self._encoder.submit(write_video, path, images, self._rate_hz))
            else:
                _log.warning(f"the camera missed this episode, so there is no {path}")
