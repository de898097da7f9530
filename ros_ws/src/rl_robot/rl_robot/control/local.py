"""Hardware in this process: the arm's controller and the tracker, around a simulated device."""

from typing import Protocol

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.data.joints import JointReading, Trajectory
from rl_robot.data.types import Action, Array, Frame, Image, Track
from rl_robot.robot.controller import ArmController
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.vision.depth import DepthTracker, ObjectTracker
from rl_robot.vision.features import encode


class Device(Protocol):
    gripper_goal_rad: float

    def reset(self, seed: int, *, move_arm: bool) -> None: ...
    def follow(self, trajectory: Trajectory) -> str: ...
    def advance(self, duration_ns: int) -> None: ...
    def reading(self) -> JointReading: ...
    def frame(self) -> Frame: ...


class LocalHardware:
    """Without a tracker nothing is rendered, and the object is never seen."""

    def __init__(self, config: Config, device: Device, tracker: ObjectTracker | None) -> None:
        self._config, self._device = config, device
        self._tracker = DepthTracker(tracker, config) if tracker else None
        self._features: Array = np.zeros(0, np.float32)
        self._controller = ArmController(config)
        self._track = Track(0.0, 0.0, 0.0, visible=False)
        self.images: list[Image] = []
        """One for each observation since the reset."""

    def begin_attempt(self, episode: int) -> None:
        self._controller.release()

    def command(self, mode: Mode, action: Action) -> ArmStatus:
        command = self._controller.command(mode, action)
        if command.gripper_rad is not None:
            self._device.gripper_goal_rad = command.gripper_rad
        if rejection := self._device.follow(command.trajectory):
            raise RuntimeError(f"the driver rejected a trajectory: {rejection}")
        self._device.advance(self._config.period_ns)
        if self._tracker:
            self._track = self._tracker.update(self._capture())
        return self._read()

    def reset_scene(self, seed: int) -> ArmStatus:
        self._device.reset(seed, move_arm=True)
        self.images = []
        if self._tracker:
            self._track = self._tracker.locate(self._capture())
        return self._read()

    def sighting(self) -> tuple[Track, int, Array]:
        return self._track, self._controller.stamp_ns, self._features

    def _capture(self) -> Frame:
        frame = self._device.frame()
        self.images.append(frame.image)
        self._features = encode(self._config, frame.image)
        return frame

    def _read(self) -> ArmStatus:
        self._controller.read(self._device.reading())
        return self._controller.status()
