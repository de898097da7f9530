"""Listens to the driver and the cameras, for `rl-robot doctor`. It publishes no command."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from example_interfaces.msg import Bool
from sensor_msgs.msg import JointState

from rl_robot.config.errors import UserError
from rl_robot.data.types import Frame
from rl_robot.nodes import names
from rl_robot.nodes.camera import open_camera
from rl_robot.nodes.driver import NEWEST, Controllers, Gripper
from rl_robot.nodes.shell import GIVE_UP_S, Shell
from rl_robot.robot.kinematics import Kinematics
from rl_robot.workflows.doctor import Check, check
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Progress

DISCOVERY_S = 8.0
LISTEN_S = 2.0
MIN_JOINT_HZ = 50
START_DRIVER = "start Kinova's driver with its gripper, as docs/hardware.md shows"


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
        self._cameras = {"camera": config.tracked_source, **extra}
        self._unopened: dict[str, str] = {}
        for name, source in self._cameras.items():
            try:
                open_camera(self, source, partial(self._note, name), name == "camera")
            except UserError as error:
                self._unopened[name] = str(error)

    def run(self) -> Mapping[str, Any]:
        awaited = {"joints", *self._cameras} - set(self._unopened)
        if self._config.simulated:  # it is starting too
            self.spin_until(lambda: "joints" in self._latest, GIVE_UP_S)
        self.spin_until(
            lambda: awaited <= set(self._latest) and not self._gripper.problem(), DISCOVERY_S
        )
        self._arrivals.clear()
        self.spin_until(lambda: False, LISTEN_S)
        others = set(self.get_node_names()) - {self.get_name(), self._controllers.get_name()}
        gripper, controllers = self._gripper.problem(), self._controllers.problem()
        faulted = "fault" in self._latest and self._latest["fault"].data
        checks = [
            check(
                "discovery",
                others,
                f"{len(others)} other nodes",
                "give the drivers the same ROS_DOMAIN_ID and RMW; for drivers on another "
                "machine, add robot.network=true",
            ),
            self._joints(),
            *map(self._camera, self._cameras),
            check(
                "controllers",
                not controllers,
                controllers or "active",
                f"{START_DRIVER}, or use 'ros2 control switch_controllers --activate NAME'",
            ),
            check("gripper", not gripper, gripper or "its action answers", START_DRIVER),
            check(
                "driver fault",
                not faulted,
                "set" if faulted else "none reported",
                "remove the cause; a run clears the fault once you confirm",
            ),
        ]
        return {"checks": checks}

    def _joints(self) -> Check:
        rate_hz, kinematics = self._rate_hz("joints"), Kinematics(self._config.robot)
        if not rate_hz:
            return check("joint states", False, "none", START_DRIVER)
        wanted = [*kinematics.names, kinematics.gripper_name]
        if missing := [name for name in wanted if name not in self._latest["joints"].name]:
            mend = f"check robot.model and robot.joint_prefix, and {START_DRIVER}"
            return check("joint states", False, f"without {', '.join(missing)}", mend)
        mend = f"{MIN_JOINT_HZ} Hz are needed: use a wired link, and a machine with less load"
        return check("joint states", rate_hz >= MIN_JOINT_HZ, f"{rate_hz:.0f} Hz", mend)

    def _camera(self, name: str) -> Check:
        if not (rate_hz := self._rate_hz(name)):
            found = self._unopened.get(name, "no frames")
            return check(name, False, found, "start the camera, and check camera.source")
        frame: Frame = self._latest[name]
        size = [frame.image.shape[1], frame.image.shape[0]]
        found = f"{size[0]}x{size[1]} at {rate_hz:.0f} Hz"
        if name == "camera" and self._config.camera.calibration.image_size not in (None, size):
            return check(name, False, found, "use the calibrated resolution, or calibrate again")
        enough = rate_hz >= 2 / self._config.safety.frame_timeout_s
        return check(name, enough, found, "raise its frame rate, or lower its resolution")

    def _note(self, name: str, message: Any) -> None:
        self._latest[name] = message
        self._arrivals[name] += 1

    def _rate_hz(self, name: str) -> float:
        return self._arrivals[name] / LISTEN_S
