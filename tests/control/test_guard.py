"""The arm node's rules, on a clock that the test turns."""

from unittest.mock import Mock

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.control.guard import Guard
from rl_robot.data.joints import JointReading
from rl_robot.data.types import Action
from rl_robot.robot.status import Mode

PERIOD_S = 0.1


class Arm:
    """It stands at home, behind a healthy driver."""

    def __init__(self, *words):
        self.now_s, self.tick = 100.0, 0
        healthy = {f"{name}.return_value": "" for name in ("problem", "gripper_problem", "recover")}
        self.driver = Mock(**healthy)
        self.guard = Guard(compose(list(words)), self.driver, lambda: self.now_s)
        self.wait(PERIOD_S)

    @property
    def reason(self):
        return self.guard.controller.stop_reason

    def wait(self, seconds, *, joints=True):
        self.now_s += seconds
        kinematics = self.guard.controller.kinematics
        names, position = [*kinematics.names, kinematics.gripper_name], [*kinematics.home, 0.0]
        if joints:
            self.guard.read(JointReading(round(self.now_s * 1e9), names, position, []))
        self.guard.saw_frame(repeated=False)
        self.guard.watch()

    def command(self, mode=Mode.MOVE, age_s=0.0, gripper=1.0):
        self.tick += 1
        action = Action(self.guard.controller.status().tool_pose, gripper)
        return self.guard.command((1, self.tick), mode, action, round(age_s * 1e9))


@pytest.fixture
def arm():
    arm = Arm("sim.realtime=true", "operator=true")
    refusal = arm.guard.resume(confirmed=False)
    assert refusal.needs_operator and "will keep its tool" in refusal.reason and not arm.command()
    assert not arm.guard.resume(confirmed=True).reason
    return arm


def test_old_early_and_repeated_commands_reach_nothing(arm):
    assert not arm.command(age_s=1.1 * PERIOD_S)
    assert arm.command()
    arm.wait(0.6 * PERIOD_S)
    assert not arm.command()
    arm.wait(0.4 * PERIOD_S)
    arm.tick -= 2
    assert not arm.command()
    assert arm.driver.follow.call_count == 1 and not arm.reason


@pytest.mark.parametrize(("mode", "reason"), [(Mode.MOVE, "commands ceased"), (Mode.HOLD, "")])
def test_silence_stops_a_moving_arm_but_not_one_that_was_told_to_hold(arm, mode, reason):
    arm.command(mode)
    arm.wait(2.1 * PERIOD_S)
    assert arm.reason == reason


def test_without_readings_nothing_is_sent_and_no_word_clears_the_stop(arm):
    arm.command()
    arm.wait(0.16, joints=False)
    assert not arm.command(Mode.HOLD) and arm.driver.follow.call_count == 1
    assert arm.guard.resume(confirmed=True) == ("no joint states", False)
    arm.wait(1)
    assert arm.guard.resume(confirmed=False) == ("no joint states", True)


def test_a_drivers_fault_brakes_and_is_cleared_only_at_rest_and_on_the_operators_word(arm):
    arm.command()
    arm.guard.saw_fault_flag(True)
    assert not np.any(arm.driver.follow.call_args.args[0].velocities)
    arm.driver.recover.reset_mock()
    assert arm.guard.resume(confirmed=True).reason == "it is still braking"
    arm.wait(1)
    assert arm.guard.resume(confirmed=False).needs_operator and not arm.driver.recover.called
    assert not arm.guard.resume(confirmed=True).reason
    arm.driver.recover.assert_called_once_with(faulted=True)


def test_in_lockstep_a_trajectory_waits_for_its_gripper_goal_and_a_requested_stop_for_a_word():
    arm = Arm()
    assert not arm.guard.resume(confirmed=False).reason
    assert arm.command(gripper=0.0) and not arm.driver.follow.called
    arm.driver.grip.call_args.args[1](True)
    assert arm.driver.follow.called
    arm.guard.request_stop()
    assert arm.guard.resume(confirmed=False).needs_operator
