"""Which commands reach the driver, when the arm is stopped, and when it may move again."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from rl_robot.config.schema import Config
from rl_robot.data.joints import JointReading, Trajectory
from rl_robot.data.types import Action
from rl_robot.robot.controller import ArmController
from rl_robot.robot.status import Mode
from rl_robot.robot.watchdog import Watchdog

DRIVER_FAULT = "the driver reports a fault"
STARTED = "the arm node has just started"
SETTLE_S = 0.1
"""From the end of the last trajectory until a stopped arm is taken to be at rest."""


class Driver(Protocol):
    """Each problem is "" while there is none."""

    def follow(self, trajectory: Trajectory) -> None: ...

    def grip(self, position_rad: float, answered: Callable[[bool], None]) -> None:
        """Returns at once. `answered` is told whether the goal was accepted."""

    def gripper_problem(self) -> str: ...

    def problem(self, *, ask_controllers: bool) -> str:
        """Asking blocks, so it is only for an arm that stands still."""

    def recover(self, *, faulted: bool) -> str:
        """Clears a fault, and returns what went wrong in that."""


class Refusal(NamedTuple):
    reason: str = ""
    needs_operator: bool = False
    """Their word is all that is missing."""


class Guard:
    """The arm begins stopped. In lockstep no clock runs, so nothing is ever late or missing."""

    def __init__(
        self, config: Config, driver: Driver, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._config, self._driver, self._clock_s = config, driver, clock_s
        self.controller, self._watchdog = ArmController(config), Watchdog(config)
        self.last = (0, 0)
        """The attempt and the tick of the last command that was carried out."""
        self._holding, self._faulted, self._stop_requested = True, False, False
        self._unreadable, self._dropped = "", 0
        self.controller.stop(STARTED)

    def figures(self) -> dict[str, float]:
        now_s, figures = self._clock_s(), {"dropped_commands": float(self._dropped)}
        if not self._config.lockstep:
            figures["joint_state_age_s"] = now_s - self._watchdog.state_s
            figures["frame_age_s"] = now_s - self._watchdog.frame_s
        return figures

    def read(self, reading: JointReading) -> bool:
        """Whether it could be used, since others may publish joint states too."""
        if reading.stamp_ns != self.controller.stamp_ns or not reading.stamp_ns:
            try:
                self.controller.read(reading)
            except ValueError as error:
                self._unreadable = f" ({error})"
                return False
            self._unreadable, self._watchdog.state_s = "", self._clock_s()
        if self.controller.stop_reason:
            self.stop(self.controller.stop_reason)
        return True

    def saw_frame(self, *, repeated: bool) -> None:
        moving = self.controller.engaged and self.controller.envelope.moving
        self._watchdog.saw_frame(self._clock_s(), repeated=repeated, moving=moving)

    def saw_fault_flag(self, faulted: bool) -> None:
        self._faulted = faulted
        if faulted:
            self.stop(DRIVER_FAULT)

    def command(self, number: tuple[int, int], mode: Mode, action: Action, age_ns: int) -> bool:
        """Whether it was carried out. `number` is its attempt and its tick."""
        if number <= self.last or self.controller.stamp_ns < 0:
            self._dropped += 1
            return False
        self._holding = mode is Mode.HOLD  # even if it is dropped: a trajectory ends at rest
        if not self._config.lockstep and not self._admit(age_ns):
            return False
        self.last, driver = number, self._driver
        command = self.controller.command(mode, action)
        if command.gripper_rad is not None and self._config.lockstep:
            # The goal has a channel of its own, and the simulator steps on the trajectory.
            driver.grip(command.gripper_rad, lambda _: driver.follow(command.trajectory))
        else:
            driver.follow(command.trajectory)
            if command.gripper_rad is not None:
                driver.grip(command.gripper_rad, self._on_gripper_answer)
        return True

    def watch(self) -> None:
        """Call it many times a period, to notice what has gone quiet."""
        now_s = self._clock_s()
        if self.controller.engaged and self._watchdog.commands_ceased(now_s):
            self.controller.disengage()
            if not self._holding:
                self.stop("commands ceased")
        moving = self.controller.engaged and not self._holding
        if moving and (
            fault := self._watchdog.sensor_fault(now_s) or self._driver.gripper_problem()
        ):
            self.stop(fault)

    def stop(self, reason: str) -> None:
        self.controller.stop(reason)
        if self.controller.engaged and not self._config.lockstep:
            if self._watchdog.readings_fresh(self._clock_s()):
                self._driver.follow(self.controller.halt())
            self.controller.disengage()  # without readings, the last trajectory's end must do

    def request_stop(self) -> None:
        """Even an unattended simulation waits for a confirmation after this one."""
        self._stop_requested = True
        self.stop("a stop was requested")

    def resume(self, *, confirmed: bool) -> Refusal:
        if problem := self._not_ready():
            self.stop(problem)  # or the arm would set off, unannounced, when the cause goes
            return Refusal(problem)
        reason, config = self.controller.stop_reason, self._config
        attended = config.operator or not config.simulated or self._stop_requested
        if reason and attended and not confirmed:
            also = f"; {DRIVER_FAULT}" if self._faulted and reason != DRIVER_FAULT else ""
            reason = self.controller.envelope.describe() if reason == STARTED else reason
            return Refusal(reason + also, needs_operator=True)
        if problem := self._driver.recover(faulted=self._faulted):
            return Refusal(problem)
        if reason or config.lockstep:
            self.controller.release()
        self._faulted = self._stop_requested = False
        return Refusal()

    def _admit(self, age_ns: int) -> bool:
        """The sensors come first: from an old reading, even a hold could be a jump."""
        now_s = self._clock_s()
        if fault := self._watchdog.sensor_fault(now_s):
            self.stop(fault)
        if self.controller.stop_reason:
            return False
        admitted = age_ns <= self._config.period_ns and self._watchdog.admit_command(now_s)
        self._dropped += not admitted
        return admitted

    def _on_gripper_answer(self, accepted: bool) -> None:
        if not accepted:
            self.stop("the gripper's controller refused a goal")

    def _not_ready(self) -> str:
        now_s, stopped = self._clock_s(), bool(self.controller.stop_reason)
        if self._config.lockstep:
            return self._driver.problem(ask_controllers=stopped)
        if fault := self._watchdog.sensor_fault(now_s):
            return fault + self._unreadable
        if stopped and not self._watchdog.commands_ceased(now_s - SETTLE_S):
            return "it is still braking"
        return self._driver.problem(ask_controllers=True)
