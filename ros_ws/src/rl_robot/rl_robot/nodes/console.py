"""The console node: it joins the operator's page and terminal to the graph."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from rl_msgs.msg import Drive, OperatorStatus
from rl_msgs.srv import Decide
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand
from rl_robot.nodes import names
from rl_robot.nodes.convert import raw_fields
from rl_robot.nodes.shell import Shell
from rl_robot.vision.encodings import decode_raw
from rl_robot.workflows.console.address import claim
from rl_robot.workflows.console.desk import Desk
from rl_robot.workflows.console.server import Server
from rl_robot.workflows.job import Job

STOP_TRIES, STOP_S = 4, 0.5
DECIDE_S = 4.0

_log = logging.getLogger(__name__)


class ConsoleNode(Shell):
    def __init__(self, job: Job) -> None:
        # The server's threads make calls, which this executor matches to answers under a lock.
        super().__init__("console", SingleThreadedExecutor())
        self._desk, self._pictures = Desk(job, self), None
        self._stop = self.create_client(Trigger, names.STOP)
        self._decide = self.create_client(Decide, names.DECIDE)
        self._drives = self.create_publisher(Drive, names.DRIVE, 1)
        self.create_subscription(OperatorStatus, names.OPERATOR_STATUS, self._on_status, 1)
        self.create_subscription(DiagnosticArray, names.DIAGNOSTICS, self._on_diagnostics, 20)
        self.create_timer(0.2, self._follow_viewers)
        self._server = self._listen(job)

    def close(self) -> None:
        self._server.close()

    def stop(self) -> bool:
        answers = (_call(self._stop, Trigger.Request(), STOP_S) for _ in range(STOP_TRIES))
        return any(answer and answer.success for answer in answers)

    def decide(self, name: str, region: list[int]) -> tuple[bool, str]:
        if answer := _call(self._decide, Decide.Request(decision=name, region=region), DECIDE_S):
            return answer.accepted, answer.message
        return False, f"the coordinator did not answer '{name}'"

    def drive(self, hand: Hand) -> None:
        self._drives.publish(Drive(**hand._asdict()))

    def drivable(self) -> bool:
        return bool(self._drives.get_subscription_count())

    def _listen(self, job: Job) -> Server:
        config, server = job.config, None
        title = " ".join(filter(None, [job.verb, config.task.name, config.run_dir]))
        address = claim(job.to_json(), title, config.run_dir, config.console.port)
        with suppress(UserError):  # its earlier port may have been taken since
            server = Server(self._desk, address.token, address.port)
        server = server or Server(self._desk, address.token, config.console.port)
        address = replace(address, port=server.port)
        address.save()
        _log.info(f"console: {address.url} (or `rl-robot console` in another terminal)")
        return server

    def _on_status(self, message: OperatorStatus) -> None:
        status = {name: getattr(message, name) for name in message.get_fields_and_field_types()}
        place = list(message.place_at)
        self._desk.status.set(
            status | {"place_at": place if all(map(math.isfinite, place)) else []}
        )

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == "rl_robot/arm":
                self._desk.arm.set("" if status.level == DiagnosticStatus.OK else status.message)

    def _on_picture(self, message: Image) -> None:
        self._desk.camera.set(lambda: decode_raw(*raw_fields(message)))

    def _follow_viewers(self) -> None:
        """The tracker draws its picture only while something subscribes."""
        watched = self._desk.viewer.fresh()
        if watched and self._pictures is None:
            topic = names.ANNOTATED_IMAGE
            self._pictures = self.create_subscription(Image, topic, self._on_picture, 1)
        elif not watched and self._pictures is not None:
            self.destroy_subscription(self._pictures)
            self._pictures = None


def _call(client: Any, request: Any, timeout_s: float) -> Any:
    """The response, or None. Another thread spins."""
    deadline_s, future = time.monotonic() + timeout_s, None
    while time.monotonic() < deadline_s and not (future and future.done()):
        if future is None and client.service_is_ready():
            future = client.call_async(request)
        time.sleep(0.005)
    if future is None:
        return None
    client.remove_pending_request(future)
    return future.result() if future.done() else None
