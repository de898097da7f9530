"""The teleop node: each device's `Joy` messages become drives, decisions and stops."""

import logging
import time
from functools import partial
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from rl_msgs.msg import ArmState, Drive, OperatorStatus
from rl_msgs.srv import Decide
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger

from rl_robot.control.gamepad import STOP, Device, check_devices
from rl_robot.nodes import names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.subscribing import NEWEST
from rl_robot.workflows.job import Job

_log = logging.getLogger(__name__)


class TeleopNode(Shell):
    def __init__(self, job: Job) -> None:
        layouts = check_devices(job.config.teleop.devices)
        super().__init__("teleop")
        self._choices: list[str] = []
        self._arm_state = b""
        self._drives = self.create_publisher(Drive, names.DRIVE, 5)
        self._decide = self.create_client(Decide, names.DECIDE)
        self._stop = self.create_client(Trigger, names.STOP)
        self.create_subscription(OperatorStatus, names.OPERATOR_STATUS, self._on_status, NEWEST)
        self.create_subscription(ArmState, names.ARM_STATE, self._on_arm_state, NEWEST, raw=True)
        for name, layout in layouts.items():
            on_joy = partial(self._on_joy, name, Device(layout))
            self.create_subscription(Joy, layout.joy_topic, on_joy, qos_profile_sensor_data)

    def _on_joy(self, name: str, device: Device, message: Joy) -> None:
        self.counts[name] += 1
        hand, presses = device.read(
            message.axes, message.buttons, time.monotonic(), self._gripper_goal()
        )
        if hand is not None:
            self._drives.publish(Drive(**hand._asdict()))
        for meanings in presses:
            if STOP in meanings:
                self._call(self._stop, Trigger.Request())
            elif offered := [meaning for meaning in meanings if meaning in self._choices]:
                self._call(self._decide, Decide.Request(decision=offered[0]))

    def _call(self, client: Any, request: Any) -> None:
        if client.service_is_ready():
            client.call_async(request)
        else:
            _log.warning(f"a button was pressed, but nothing serves {client.srv_name}")

    def _gripper_goal(self) -> float:
        if not self._arm_state:
            return 1.0
        return float(deserialize_message(self._arm_state, ArmState).executed[-1])

    def _on_status(self, message: OperatorStatus) -> None:
        self._choices = message.choices

    def _on_arm_state(self, serialized: bytes) -> None:
        self._arm_state = serialized
