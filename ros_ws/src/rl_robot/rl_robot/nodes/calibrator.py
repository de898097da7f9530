"""The node that leads `calibrate`: the camera's lens, the operator's word, and the survey."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sensor_msgs.msg import CameraInfo

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.control.hardware import Fault
from rl_robot.data.types import Action, Frame, Image
from rl_robot.nodes import names
from rl_robot.nodes.convert import USE_BOARD, lens_of
from rl_robot.nodes.frames import open_camera
from rl_robot.nodes.link import ANSWER_S, GraphHardware
from rl_robot.nodes.operator import Operator
from rl_robot.nodes.permit import Permit
from rl_robot.nodes.shell import GIVE_UP_S
from rl_robot.nodes.subscribing import NEWEST
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.workflows.calibration import given_lens, imported
from rl_robot.workflows.calibration_survey import Survey, check_size
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Progress

T = TypeVar("T")
INFO_S = 5.0
MAX_FAULTS = 5
GO_HOME = "empty the gripper, clear the table and stand back: the arm will go home and open"
GRIP = (
    "hold the marker's tab between the fingers, with your hand clear of them, or stick the marker "
    "to the gripper, facing the camera if you can: the gripper will close"
)
CARRY = "check that the marker cannot slip, and stand clear: the arm will carry it around"

_log = logging.getLogger(__name__)


class CalibratorNode(GraphHardware):
    def __init__(self, job: Job, progress: Progress) -> None:
        super().__init__(job.config, "coordinator")
        self._job, self._progress = job, progress
        self._operator = Operator(self, "calibration")
        self._permit = Permit(self, job.config, self._operator)
        self._frame: Frame | None = None
        self._info: Any = None
        self._started: ArmStatus | None = None
        # A device opens only once, so its frames come through the camera node.
        self._topic = str(job.config.camera.source.get("topic", names.ANNOTATED_IMAGE))
        open_camera(self, {"topic": self._topic}, lambda f: setattr(self, "_frame", f), True)
        self._infos = self.create_subscription(
            CameraInfo, names.camera_info(self._topic), lambda m: setattr(self, "_info", m), NEWEST
        )

    def run(self) -> Mapping[str, Any]:
        config = self._config
        lens = self._until_done(self._lens)
        if self._job.options["pose"]:
            return imported(self._job, lens)
        survey = Survey(config, lens, self, self._fresh_image)
        if not config.lockstep:
            self._until_done(lambda: survey.present(self._ready()), GO_HOME)
        self._until_done(lambda: survey.grip(self._ready()), GRIP)
        self._until_done(lambda: survey.collect(self._ready(), self._progress), CARRY)
        if config.operator:
            _log.info("the gripper still holds the marker; take it out before the next command")
        return survey.result()

    def _until_done(self, stage: Callable[[], T], question: str = "") -> T:
        for _ in range(MAX_FAULTS):
            if self._config.operator and question:
                self._operator.ask(question)
            try:
                return stage()
            except Fault as fault:
                reason, self._started = str(fault), None
                _log.warning(f"stopped: {reason}")
        raise UserError(f"the calibration was stopped {MAX_FAULTS} times, the last by: {reason}")

    def _ready(self) -> ArmStatus:
        """In lockstep a reset starts the simulator. It opens the gripper, so it is done once."""
        self._permit.wait()
        if status := self.begin_attempt(0):
            return status
        if self._started is None:
            self._started = self.reset_scene(self._config.seed)
        return self.command(Mode.HOLD, Action(self._started.tool_pose, 0.0))

    def _lens(self) -> CalibrationConfig:
        """Nothing moves for this. In lockstep only a step makes the camera speak."""
        if self._config.lockstep:
            self._ready()
        if not self.spin_until(lambda: self._frame, ANSWER_S):
            self._operator.explain(f"no frames on {self._topic}")
            if not self.spin_until(lambda: self._frame, GIVE_UP_S):
                raise UserError(f"no frames on {self._topic}; 'rl-robot doctor' checks the camera")
            self._operator.explain("")
        lens, deadline_s = given_lens(self._job), time.monotonic() + INFO_S
        while lens is None and not self.spin_until(lambda: self._info, 0.2):
            if time.monotonic() > deadline_s:
                raise UserError(f"no intrinsics on {self._infos.topic_name}; {USE_BOARD}")
            if self._config.lockstep:
                self._ready()
        lens = lens or lens_of(self._info, self._topic)
        assert self._frame is not None
        check_size(lens, self._frame.image)
        return lens

    def _fresh_image(self, stamp_ns: int) -> Image:
        lockstep = self._config.lockstep
        if not lockstep:  # a camera's clock may be wrong, so arrival decides
            self._frame = None
        arrived = self.spin_until(
            lambda: self._frame and (not lockstep or self._frame.stamp_ns == stamp_ns),
            max(ANSWER_S, self._config.safety.frame_timeout_s),
        )
        if not arrived or self._frame is None:
            raise Fault("no camera frames")
        return self._frame.image
