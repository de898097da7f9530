"""The arm node. Every motion passes through it, and it alone speaks to the driver."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from example_interfaces.msg import Bool
from nav_msgs.msg import Path
from rl_msgs.msg import ArmCommand, ArmState, ObjectTrack
from rl_msgs.srv import Resume
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from rl_robot.control.guard import Guard
from rl_robot.data.types import Action, Array
from rl_robot.nodes import convert, names
from rl_robot.nodes.driver import GraphDriver
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.subscribing import NEWEST
from rl_robot.robot.status import Mode
from rl_robot.workflows.job import Job

STATE_PERIOD_S = 0.01


class ArmNode(Shell):
    def __init__(self, job: Job) -> None:
        super().__init__("arm")
        self._config = config = job.config
        self._guard = Guard(config, GraphDriver(self, config.robot))
        self._controller, self._published_s = self._guard.controller, 0.0
        self._path: deque[Array] = deque(maxlen=300)
        self._states = self.create_publisher(ArmState, names.ARM_STATE, 5)
        self._paths = self.create_publisher(Path, names.TOOL_PATH, 1)
        sensor = 5 if config.lockstep else NEWEST
        self.create_subscription(JointState, names.JOINT_STATES, self._on_joints, sensor)
        self.create_subscription(ArmCommand, names.COMMAND, self._on_command, 5)
        self.create_service(Trigger, names.STOP, self._on_stop)
        self.serve(Resume, names.RESUME, self._resume)
        self.create_timer(0.5, self._publish_path)
        if not config.lockstep:
            self.create_subscription(Bool, names.DRIVER_FAULT, self._on_fault, NEWEST)
            self.create_subscription(ObjectTrack, names.OBJECT_TRACK, self._on_track, 5)
            self.create_timer(STATE_PERIOD_S, self._watch)

    def close(self) -> None:
        self._guard.stop("the arm node is ending")

    def health(self) -> tuple[str, Mapping[str, object]]:
        return self._controller.stop_reason, self._guard.figures()

    def _on_joints(self, message: JointState) -> None:
        self.counts["joint_states"] += 1
        due = self._config.lockstep or time.monotonic() - self._published_s >= STATE_PERIOD_S
        if self._guard.read(convert.reading_of(message)) and due:
            self._publish_state()

    def _on_command(self, message: ArmCommand) -> None:
        mode = Mode(min(message.mode, Mode.HOLD))
        action = Action(message.tool_pose, message.gripper)
        age_ns = time.time_ns() - convert.to_ns(message.header.stamp)
        if self._guard.command((message.attempt, message.tick), mode, action, age_ns):
            self.counts["commands"] += 1
            self._path.append(self._controller.envelope.rest.tool_pose)

    def _on_fault(self, message: Bool) -> None:
        self._guard.saw_fault_flag(message.data)

    def _on_track(self, message: ObjectTrack) -> None:
        self._guard.saw_frame(repeated=message.repeated)

    def _on_stop(self, _: Any, response: Any) -> Any:
        self._guard.request_stop()
        response.success = True
        return response

    def _resume(self, request: Any) -> dict[str, Any]:
        reason, needs_operator = self._guard.resume(confirmed=request.confirmed)
        return {"refusal": reason, "needs_operator": needs_operator}

    def _watch(self) -> None:
        self._guard.watch()
        quiet = time.monotonic() - self._published_s > 2 * STATE_PERIOD_S
        if quiet and self._controller.stamp_ns >= 0:
            self._publish_state()  # so that the commander learns why it is stopped

    def _publish_state(self) -> None:
        self._published_s = time.monotonic()
        self._states.publish(convert.state_message(self._controller.status(), *self._guard.last))

    def _publish_path(self) -> None:
        if self._paths.get_subscription_count():
            self._paths.publish(convert.path_message(self._path, self._config.robot.joint_prefix))
