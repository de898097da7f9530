"""What the console knows of the run, and what it may ask of it. Free of HTTP and of ROS."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import cv2

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand
from rl_robot.data.types import Image
from rl_robot.workflows.console.curve import Curve
from rl_robot.workflows.console.driving import DriveGate
from rl_robot.workflows.console.typed import MAX_PX
from rl_robot.workflows.job import Job

SILENT_S = 3.0
"""A node that has said nothing for this long is shown as silent, and a viewer as gone."""
PICTURE_PERIOD_S = 0.1


class Controls(Protocol):
    """The run's side. Each is called from the server's threads."""

    def stop(self) -> bool:
        """Whether the arm acknowledged it."""

    def decide(self, name: str, region: list[int]) -> tuple[bool, str]: ...

    def drive(self, hand: Hand) -> None: ...

    def drivable(self) -> bool:
        """Whether anything listens to `drive`."""


class Heard:
    """The last word from a node, and when it came."""

    def __init__(self) -> None:
        self.last: Any = None
        self._at_s = -math.inf

    def set(self, value: object) -> None:
        self.last, self._at_s = value, time.monotonic()

    def fresh(self) -> Any:
        return self.last if time.monotonic() - self._at_s < SILENT_S else None


class Desk:
    def __init__(self, job: Job, controls: Controls) -> None:
        self.status = Heard()
        """The fields of OperatorStatus."""
        self.arm = Heard()
        """Why the arm is stopped, or an empty string."""
        self.camera = Heard()
        """A function that gives the picture, so that only those which are shown are decoded."""
        self.viewer = Heard()
        self._job, self._controls, self._blind = job, controls, job.verb == "eval"
        self.curve = Curve(job.folder.metrics if job.config.run_dir and not self._blind else None)
        self.drive = DriveGate(controls.drive).take
        self._encoding = threading.Lock()
        self._encoded: Callable[[], Image] | None = None
        self._jpeg, self._encoded_s = b"", -math.inf

    def state(self) -> dict[str, Any]:
        status, arm = self.status.fresh(), self.arm.fresh()
        quiet = {"phase": "", "question": "", "reason": "", "choices": [], "place_at": []}
        return {
            **(status or {**quiet, "task": self._job.config.task.name, "paused": False}),
            "verb": self._job.verb,
            "simulated": self._job.config.simulated,
            "blind": self._blind,
            "coordinator_heard": status is not None,
            "arm_heard": arm is not None,
            "camera_heard": self.camera.fresh() is not None,
            "stop_reason": arm or "",
            "drivable": self._controls.drivable(),
            "curve_rows": len(self.curve.rows()),
            "clock_s": time.monotonic(),
        }

    def picture(self) -> bytes:
        """The latest as a JPEG, shared by all viewers. Empty until there is one."""
        self.viewer.set(True)
        with self._encoding:
            latest, now_s = self.camera.last, time.monotonic()
            if latest is not self._encoded and now_s - self._encoded_s >= PICTURE_PERIOD_S:
                bgr = cv2.cvtColor(latest(), cv2.COLOR_RGB2BGR)
                self._jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
                self._encoded, self._encoded_s = latest, now_s
            return self._jpeg

    def stop(self, _: Mapping[str, Any]) -> tuple[bool, str]:
        if self._controls.stop():
            return True, "the arm acknowledged the stop"
        return False, "the stop was NOT acknowledged: use the arm's emergency stop"

    def decide(self, message: Mapping[str, Any]) -> tuple[bool, str]:
        """A decision that names its `question` is refused once another has taken its place."""
        name, region = message.get("decision"), message.get("region", [])
        if not isinstance(name, str) or not name.isprintable():
            raise UserError("a decision needs its name")
        if not (
            isinstance(region, list)
            and len(region) in ((2, 4) if name == "select" else (0, 2, 4))
            and all(type(part) is int and abs(part) < MAX_PX for part in region)
        ):
            raise UserError(f"'{name}' takes a region in whole pixels, as X,Y or X,Y,W,H")
        asked = (self.status.last or {}).get("question")
        if name != "pause" and message.get("question", asked) != asked:
            return False, "the question has changed, so that answer was dropped"
        return self._controls.decide(name, region)
