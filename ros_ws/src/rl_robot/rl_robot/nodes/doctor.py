"""Listens to the driver and the cameras, for `rl-robot doctor`. It publishes no command."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from example_interfaces.msg import Bool
from sensor_msgs.msg import JointState

from rl_robot.config.errors import UserError
from rl_robot.nodes import names
from rl_robot.nodes.driver import Controllers, Gripper
from rl_robot.nodes.frames import open_camera
from rl_robot.nodes.shell import GIVE_UP_S, Shell
from rl_robot.nodes.subscribing import NEWEST
from rl_robot.workflows import checks
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Progress

DISCOVERY_S = 5.0
"""A driver that is already up announces itself every 3 s."""
LISTEN_S = 1.0


class DoctorNode(Shell):
    def __init__(self, job: Job, progress: Progress) -> None:
        super().__init__("doctor")
        self._config = config = job.config
        self._arrivals: Counter[str] = Counter()
        self._latest: dict[str, Any] = {}
        self._gripper, self._controllers = Gripper(self, config.robot), Controllers(config.robot)
        self.create_subscription(
            JointState, names.JOINT_STATES, partial(self._note, "joints"), NEWEST
        )
        self.create_subscription(Bool, names.DRIVER_FAULT, partial(self._note, "fault"), NEWEST)
        extra = {f"camera {name}": source for name, source in config.camera.extra.items()}
        self._cameras = {checks.TRACKED: config.tracked_source, **extra}
        self._unopened: dict[str, str] = {}
        for name, source in self._cameras.items():
            try:
                open_camera(self, source, partial(self._note, name), name == checks.TRACKED)
            except UserError as error:
                self._unopened[name] = str(error)

    def run(self) -> Mapping[str, Any]:
        config, latest = self._config, self._latest
        awaited = {"joints", *self._cameras} - set(self._unopened)
        if config.simulated:  # it is starting too
            self.spin_until(lambda: "joints" in latest, GIVE_UP_S)
        self.spin_until(lambda: not self._gripper.problem() and awaited <= {*latest}, DISCOVERY_S)
        self._arrivals.clear()
        self.spin_until(lambda: not latest, LISTEN_S)
        rates_hz = {name: self._arrivals[name] / LISTEN_S for name in ("joints", *self._cameras)}
        others = set(self.get_node_names()) - {self.get_name(), self._controllers.get_name()}
        joints = latest["joints"].name if "joints" in latest else []
        faulted = "fault" in latest and latest["fault"].data
        found = [checks.discovery(len(others)), checks.joints(config, joints, rates_hz["joints"])]
        found += [
            checks.camera(config, name, latest[name], rates_hz[name])
            if rates_hz[name]
            else checks.no_camera(name, self._unopened.get(name, "no frames"))
            for name in self._cameras
        ]
        found += checks.driver(self._controllers.problem(), self._gripper.problem(), faulted)
        return {"checks": found}

    def _note(self, name: str, message: Any) -> None:
        self._latest[name] = message
        self._arrivals[name] += 1
