"""A camera's frames, delivered to a node: from ROS topics, or from a `FrameSource`."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sensor_msgs.msg import Image

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.types import Array, Frame
from rl_robot.nodes import convert, names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.subscribing import best_match
from rl_robot.vision.encodings import decode_compressed, decode_depth, decode_raw
from rl_robot.vision.movement import MUST_BE_FIXED
from rl_robot.vision.pairs import Pairs

POLL_S = 0.002
PAIRED_WITHIN_NS = 17_000_000
"""Half a frame at 30 Hz, for drivers that do not give depth and colour one stamp."""
UNPAIRED_FRAMES = 60
WRIST_FRAME, WRIST_URL = "camera_color_frame", re.compile(r"rtsp://[^/]+/color")
"""Of Kinova's vision module. Its topics alone do not tell: older RealSense drivers use them too."""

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
            if names.COMPRESSED in str(self._depth_topic):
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
        elif pair := self._pairs.add(stream, convert.taken_ns(message), message):
            self._unpaired, frames = 0, [each.header.frame_id for each in pair]
            if all(frames) and frames[0] != frames[1]:
                raise UserError(
                    f"{self._depth_topic} is in the frame {frames[1]} and colour in {frames[0]}; "
                    "it must be aligned depth"
                )
            self._decode(pair[0], decode_depth(*convert.raw_fields(pair[1])))
        elif stream == 0:
            self._unpaired += 1
            if self._unpaired == UNPAIRED_FRAMES:
                _log.warning(
                    f"colour frames come, but none on {self._depth_topic} with their stamps"
                )

    def _decode(self, message: Any, depth_mm: Array | None) -> None:
        if isinstance(message, Image):
            image = decode_raw(*convert.raw_fields(message))
        else:
            try:
                image = decode_compressed(message.data)
            except UserError:  # one damaged frame is a dropped frame
                return
        self._deliver(Frame(image, convert.taken_ns(message), depth_mm))


class ImageTopic:
    """Subscribes anew whenever the publishers call for another reliability."""

    def __init__(self, shell: Shell, topic: str, take: Callable[[Any], None]) -> None:
        self._shell, self._topic, self._take = shell, shell.resolve_topic_name(topic), take
        self._subscription: Any = None
        self._match()
        shell.create_timer(0.5, self._match)

    def _match(self) -> None:
        qos = best_match(self._shell, self._topic, depth=1)
        if self._subscription is not None:
            if self._subscription.qos_profile.reliability == qos.reliability:
                return
            self._shell.destroy_subscription(self._subscription)
        kind = convert.image_kind(self._topic)
        self._subscription = self._shell.create_subscription(kind, self._topic, self._take, qos)
