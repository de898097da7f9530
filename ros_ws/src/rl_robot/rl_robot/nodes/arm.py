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
from trajectory_msgs.msg import JointTrajectory

from rl_robot.data.joints import Trajectory
from rl_robot.data.types import Action, Array
from rl_robot.nodes import convert, names
from rl_robot.nodes.driver import NEWEST, Controllers, Gripper
from rl_robot.nodes.shell import Shell
from rl_robot.robot.controller import ArmController
from rl_robot.robot.status import Mode
from rl_robot.robot.watchdog import Watchdog
from rl_robot.workflows.job import Job

STATE_PERIOD_S = 0.01
DRIVER_FAULT = "the driver reports a fault"
STARTED = "the arm node has just started"


class ArmNode(Shell):
    def __init__(self, job: Job) -> None:
        self._config = config = job.config
        self._controller, self._watchdog = ArmController(config), Watchdog(config)
        super().__init__("arm")
        self._gripper, self._controllers = Gripper(self, config.robot), Controllers(config.robot)
        self._last = (0, 0)
        self._holding, self._faulted, self._stop_requested = True, False, False
        self._unreadable, self._dropped, self._published_s = "", 0, 0.0
        self._path: deque[Array] = deque(maxlen=300)
        self._controller.stop(STARTED)
        self._trajectories = self.create_publisher(JointTrajectory, names.TRAJECTORY, 5)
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
        self._stop("the arm node is ending")

    def health(self) -> tuple[str, Mapping[str, object]]:
        now_s, figures = time.monotonic(), {"dropped_commands": float(self._dropped)}
        if not self._config.lockstep:
            figures["joint_state_age_s"] = now_s - self._watchdog.state_s
            figures["frame_age_s"] = now_s - self._watchdog.frame_s
        return self._controller.stop_reason, figures

    def _on_joints(self, message: JointState) -> None:
        self.counts["joint_states"] += 1
        reading, now_s = convert.reading_of(message), time.monotonic()
        if reading.stamp_ns != self._controller.stamp_ns or not reading.stamp_ns:
            try:
                self._controller.read(reading)
            except ValueError as error:  # others may publish on this topic too
                self._unreadable = f" ({error})"
                return
            self._unreadable, self._watchdog.state_s = "", now_s
        if self._controller.stop_reason:
            self._stop(self._controller.stop_reason)
        if self._config.lockstep or now_s - self._published_s >= STATE_PERIOD_S:
            self._publish_state()

    def _on_command(self, message: ArmCommand) -> None:
        if (message.attempt, message.tick) <= self._last or self._controller.stamp_ns < 0:
            self._dropped += 1
            return
        mode = Mode(min(message.mode, Mode.HOLD))
        self._holding = mode is Mode.HOLD  # even if it is dropped: a trajectory ends at rest
        if not self._config.lockstep and not self._admit(message):
            return
        self.counts["commands"] += 1
        self._last = (message.attempt, message.tick)
        command = self._controller.command(mode, Action(message.tool_pose, message.gripper))
        if command.gripper_rad is not None and self._config.lockstep:
            # The goal has a channel of its own, and the simulator steps on the trajectory.
            self._gripper.send(command.gripper_rad, lambda _: self._send(command.trajectory))
        else:
            self._send(command.trajectory)
            if command.gripper_rad is not None:
                self._gripper.send(command.gripper_rad, self._on_gripper_answer)
        self._path.append(self._controller.envelope.rest.tool_pose)

    def _admit(self, message: ArmCommand) -> bool:
        """The sensors come first: from an old reading, even a hold could be a jump."""
        now_s, age_ns = time.monotonic(), time.time_ns() - convert.to_ns(message.header.stamp)
        if fault := self._watchdog.sensor_fault(now_s):
            self._stop(fault)
        if self._controller.stop_reason:
            return False
        admitted = age_ns <= self._config.period_ns and self._watchdog.admit_command(now_s)
        self._dropped += not admitted
        return admitted

    def _on_gripper_answer(self, accepted: bool) -> None:
        if not accepted:
            self._stop("the gripper's controller refused a goal")

    def _on_fault(self, message: Bool) -> None:
        self._faulted = message.data
        if message.data:
            self._stop(DRIVER_FAULT)

    def _on_track(self, message: ObjectTrack) -> None:
        moving = self._controller.engaged and self._controller.envelope.moving
        self._watchdog.saw_frame(time.monotonic(), repeated=message.repeated, moving=moving)

    def _on_stop(self, _: Any, response: Any) -> Any:
        self._stop_requested = response.success = True
        self._stop("a stop was requested")
        return response

    def _watch(self) -> None:
        now_s = time.monotonic()
        if self._controller.engaged and self._watchdog.commands_ceased(now_s):
            self._controller.disengage()
            if not self._holding:
                self._stop("commands ceased")
        moving = self._controller.engaged and not self._holding
        if moving and (fault := self._watchdog.sensor_fault(now_s) or self._gripper.problem()):
            self._stop(fault)
        if self._controller.stamp_ns >= 0 and now_s - self._published_s > 2 * STATE_PERIOD_S:
            self._publish_state()  # so that the commander learns why it is stopped

    def _stop(self, reason: str) -> None:
        self._controller.stop(reason)
        if self._controller.engaged and not self._config.lockstep:
            if self._watchdog.readings_fresh(time.monotonic()):
                self._send(self._controller.halt())
            self._controller.disengage()  # without readings, the last trajectory's end must do

    def _resume(self, request: Any) -> dict[str, Any]:
        if problem := self._not_ready():
            self._stop(problem)  # or the arm would set off, unannounced, when the cause goes
            return {"refusal": problem}
        reason, config = self._controller.stop_reason, self._config
        attended = config.operator or not config.simulated or self._stop_requested
        if reason and attended and not request.confirmed:
            also = f"; {DRIVER_FAULT}" if self._faulted and reason != DRIVER_FAULT else ""
            reason = self._controller.envelope.describe() if reason == STARTED else reason
            return {"refusal": reason + also, "needs_operator": True}
        if problem := self._controllers.recover(faulted=self._faulted):
            return {"refusal": problem}
        if reason or self._config.lockstep:
            self._controller.release()
        self._faulted = self._stop_requested = False
        return {}

    def _not_ready(self) -> str:
        now_s = time.monotonic()
        if not self._config.lockstep:
            if fault := self._watchdog.sensor_fault(now_s):
                return fault + self._unreadable
            if self._controller.stop_reason and not self._watchdog.commands_ceased(now_s - 0.1):
                return "it is still braking"
        if not self._trajectories.get_subscription_count():
            return f"nothing listens on {self._trajectories.topic_name}"
        if self._config.lockstep and not self._controller.stop_reason:
            return self._gripper.problem()
        return self._controllers.problem() or self._gripper.problem()

    def _send(self, trajectory: Trajectory) -> None:
        self._trajectories.publish(convert.trajectory_message(trajectory))

    def _publish_state(self) -> None:
        self._published_s = time.monotonic()
        self._states.publish(convert.state_message(self._controller.status(), *self._last))

    def _publish_path(self) -> None:
        if self._paths.get_subscription_count():
            self._paths.publish(convert.path_message(self._path, self._config.robot.joint_prefix))
