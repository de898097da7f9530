"""The tracker node. It lives in the camera node's process, so no frame is copied to it."""

import array
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rl_msgs.msg import ObjectTrack
from rl_msgs.srv import CheckScene, LocateObject, SelectObject
from sensor_msgs.msg import Image as ImageMessage

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Box, Frame, Track
from rl_robot.nodes import convert, names
from rl_robot.nodes.shell import Shell
from rl_robot.vision.depth import NO_DEPTH, DepthTracker
from rl_robot.vision.features import Features
from rl_robot.vision.overlay import annotate
from rl_robot.vision.scene_watch import SceneWatch
from rl_robot.vision.selection import select, select_box
from rl_robot.vision.tracker import Tracker
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.job import Job
from rl_robot.workflows.recording import load_object


class NoTracker:
    """Until an object is selected."""

    def locate(self, frame: Frame) -> Track:
        return Track(0.0, 0.0, 0.0, visible=False)

    update = locate


class TrackerNode(Shell):
    def __init__(self, job: Job, executor: Any) -> None:
        super().__init__("tracker", executor)
        self._config, self._lockstep = job.config, job.config.lockstep
        self._tracker: DepthTracker | NoTracker = NoTracker()
        self._features = Features(job.config)
        if job.source:
            self._follow(load_demonstration(job).source)
        elif job.verb == "record" and (selected := load_object(Path(job.options["to"]))):
            self._follow(selected)
        self._frame = Frame(np.zeros((1, 1, 3), np.uint8), -1)
        self._message = ObjectTrack()
        self._wanted: Any = None
        self._checked_ns = -1
        self._tracks = self.create_publisher(ObjectTrack, names.OBJECT_TRACK, 5)
        self._pictures = self.create_publisher(ImageMessage, names.ANNOTATED_IMAGE, 1)
        self.serve(LocateObject, names.LOCATE, self._locate)
        self.serve(SelectObject, names.SELECT, self._select)
        self.serve(CheckScene, names.CHECK_SCENE, self._check)

    def health(self) -> tuple[str, Mapping[str, object]]:
        if self._features.late:
            return "camera.encoder takes longer than the control period", {}
        return "" if self._message.visible else "the object is not in sight", {}

    def take(self, frame: Frame) -> None:
        last, self._frame, message = self._frame, frame, self._message
        wanted_ns = convert.to_ns(self._wanted.stamp) if self._wanted else None
        if wanted_ns is not None and (
            frame.stamp_ns == wanted_ns if self._lockstep else frame.stamp_ns >= wanted_ns
        ):
            message.attempt, self._wanted = self._wanted.attempt, None
            track = self._tracker.locate(frame)
            self._encode(frame, fresh=True)
        elif self._lockstep and (wanted_ns is not None or frame.stamp_ns == last.stamp_ns):
            track = convert.track_of(message)
        else:
            track = self._tracker.update(frame)
            self._encode(frame, fresh=self._lockstep)
        message.header.stamp = convert.to_time(frame.stamp_ns)
        message.x, message.y, message.angle = map(float, track[:3])
        message.visible, message.depth = bool(track.visible), track.depth_m
        message.repeated = all(  # a few rows settle it for any live camera
            np.array_equal(frame.image[::step], last.image[::step]) for step in (64, 1)
        )
        self._tracks.publish(message)
        self.counts["tracks"] += 1
        if self._pictures.get_subscription_count():
            if isinstance(self._tracker, DepthTracker):
                frame = frame._replace(image=annotate(frame.image, track, self._colour.points))
            self._pictures.publish(convert.image_message(frame))

    def _encode(self, frame: Frame, *, fresh: bool) -> None:
        if self._config.camera.encoder or self._config.pixels:
            features = self._features.of(frame.image, fresh=fresh)
            self._message.image_features = array.array("f", features.tobytes())

    def _follow(self, selected: Mapping[str, Array]) -> None:
        image, box = selected["object_image"], Box(*map(int, selected["object_box"]))
        self._colour, self._watch = Tracker(image, box), SceneWatch(image, box)
        self._tracker = DepthTracker(self._colour, self._config)

    def _select(self, request: Any) -> dict[str, Any]:
        image = np.ascontiguousarray(self._frame.image)
        try:
            region, words = list(request.region), self._config.task.object
            found = select(image, words) if words and not region else select_box(image, region)
            box = np.array(found, np.int32)
            self._follow({"object_image": image, "object_box": box})
        except UserError as error:
            return {"refusal": str(error)}
        return {"box": box, "height": len(image), "image": convert.octets(image.tobytes())}

    def _check(self, request: Any) -> dict[str, Any]:
        if self._frame.stamp_ns in (-1, self._checked_ns):
            return {"problem": "no camera frames"}
        (image, self._checked_ns, _), track = self._frame, self._tracker.locate(self._frame)
        problem = self._watch.problem(image, track, accept=request.accept)
        problem = problem or NO_DEPTH * (self._config.has_depth and not track.depth_m)
        return {"problem": problem, "object": np.array(track, float)}

    def _locate(self, request: Any) -> None:
        self._wanted = request
        if self._lockstep:  # its one frame may have come already
            self.take(self._frame)
