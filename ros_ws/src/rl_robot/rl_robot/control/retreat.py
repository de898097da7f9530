"""The way home: put down what is held, let go, lift clear, and only then travel."""

from collections.abc import Callable

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.control.hardware import Fault, Hardware
from rl_robot.data.episode import CONTACT
from rl_robot.data.types import Action
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.status import ArmStatus, Mode

LOWERING_M_S = 0.08
ARRIVED_M = 0.002
STAGE_TIMEOUT_S = 10.0
NEAR_M = 0.02
OPEN, SHUT = 0.95, 0.05


class Retreat:
    def __init__(self, config: Config, hardware: Hardware) -> None:
        self._hardware = hardware
        kinematics = Kinematics(config.robot)
        self._home_pose = kinematics.forward(kinematics.home).tool_pose
        self._lowering_m = LOWERING_M_S * config.robot.speed / config.robot.rate_hz
        self._max_steps = round(STAGE_TIMEOUT_S * config.robot.rate_hz / config.robot.speed)
        self._grip = 1.0
        self._lowest_grip_m = self._shut_at_m = np.inf

    def note(self, status: ArmStatus) -> None:
        """Watches an episode, to learn the height at which an object was picked up."""
        if status.stop_reason:  # a stop forgets the gripper's goal, but the object is still held
            return
        self._grip, height_m = status.executed[7], status.tool_pose[2]
        if status.gripper >= SHUT:
            self._shut_at_m = np.inf
        elif self._shut_at_m == np.inf:
            self._shut_at_m = height_m
        gripping = status.gripper > self._grip + SHUT or status.gripper < SHUT
        self._lowest_grip_m = min(self._lowest_grip_m, height_m) if gripping else np.inf

    def run(self, status: ArmStatus) -> None:
        self._status = status
        if status.at_home and status.gripper > OPEN:
            return
        pose = status.tool_pose.copy()
        # Shut fingers may hold something thin, unless they shut in the air and then went down.
        empty = status.gripper < SHUT and self._lowest_grip_m < self._shut_at_m - NEAR_M / 2
        if status.gripper < OPEN and not empty:
            while pose[2] > self._lowest_grip_m + ARRIVED_M:
                pose[2] = max(pose[2] - self._lowering_m, self._lowest_grip_m + ARRIVED_M)
                self._step(Mode.MOVE, Action(pose.copy(), self._grip))
            self._until("let go", Mode.MOVE, Action(pose, 1.0), lambda s: s.gripper > OPEN)
        self._lowest_grip_m = self._shut_at_m = np.inf
        height_m = max(pose[2], self._home_pose[2])
        lifted = Action(np.array([*pose[:2], height_m, *pose[3:]]), round(self._status.gripper))
        self._until("lift clear", Mode.MOVE, lifted, lambda s: s.tool_pose[2] > height_m - NEAR_M)
        opened = Action(self._home_pose, 1.0)
        self._approach(opened)
        self._until("go home", Mode.HOME, opened, lambda s: s.at_home and s.gripper > OPEN)
        self._step(Mode.HOME, opened)
        self._step(Mode.HOLD, opened)

    def _approach(self, home: Action) -> None:
        """The tool's own line slides along a wall, where the joints' line would stop at it."""
        for _ in range(self._max_steps):
            before = self._status.executed[:3]
            if np.linalg.norm(before - home.tool_pose[:3]) < ARRIVED_M:
                return
            self._step(Mode.MOVE, home)
            if np.array_equal(before, self._status.executed[:3]):
                return

    def _until(
        self, aim: str, mode: Mode, action: Action, done: Callable[[ArmStatus], bool]
    ) -> None:
        for _ in range(self._max_steps):
            if done(self._status):
                return
            self._step(mode, action)
        raise Fault(f"the arm could not {aim} within the workspace")

    def _step(self, mode: Mode, action: Action) -> None:
        self._status = self._hardware.command(mode, action)
        if self._status.stop_reason.startswith(CONTACT):  # the next try lets go where it stands
            self._lowest_grip_m = np.inf
        if self._status.stop_reason:
            raise Fault(self._status.stop_reason)
