"""The camera node."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rl_msgs.msg import ArmCommand
from rl_msgs.srv import SaveVideo

from rl_robot.data.episode import video_path
from rl_robot.data.types import Frame
from rl_robot.nodes import convert, names
from rl_robot.nodes.frames import open_camera
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.tracker import TrackerNode
from rl_robot.vision.recorder import Recorder
from rl_robot.vision.video import write_video
from rl_robot.workflows.job import Job

TRACKED = ""
FILMED = ("train", "eval", "record")

_log = logging.getLogger(__name__)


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
