from dataclasses import astuple

import numpy as np
import pytest

from rl_robot.data.joints import JointReading
from rl_robot.data.types import Action
from rl_robot.robot.controller import ArmController
from rl_robot.robot.status import Mode
from tests.robot.arms import IdealArm, settings

AHEAD = [0.6, 0.0, 0.18]


@pytest.fixture
def arm() -> IdealArm:
    return IdealArm(settings())


def test_shuffled_names_mimic_joints_and_nan_efforts_give_the_same_state(arm: IdealArm) -> None:
    position, effort = [*arm.joints + 0.1, 0.2], [1, 2, 3, 4, 5, 6, 0, 0]
    arm.controller.read(JointReading(5, arm.names, position, effort))
    expected, rng = arm.controller.status(), np.random.default_rng(0)
    assert expected.gripper == pytest.approx(0.75)
    names = [*arm.names, "robotiq_85_right_knuckle_joint", "joint_10"]
    columns = np.array([names, [*position, -0.2, np.nan], [*effort[:6], *[np.nan] * 4]], object)
    for _ in range(5):
        other = ArmController(settings())
        other.read(JointReading(5, *columns[:, rng.permutation(len(names))].tolist()))
        np.testing.assert_equal(astuple(other.status()), astuple(expected))


@pytest.mark.parametrize(
    ("position", "cause"), [([0.0] * 7, "lack robotiq_85_left"), ([np.nan] * 8, "not finite")]
)
def test_an_unusable_reading_is_named_and_changes_nothing(
    arm: IdealArm, position: list, cause: str
) -> None:
    before = astuple(arm.controller.status())
    with pytest.raises(ValueError, match=cause):
        arm.controller.read(JointReading(9, arm.names, position, []))
    np.testing.assert_equal(astuple(arm.controller.status()), before)


def test_a_reading_that_flips_at_pi_makes_no_jump(arm: IdealArm) -> None:
    controller, home, pose = arm.controller, arm.joints.copy(), arm.pose
    for reported in (np.pi - 1e-5, -np.pi + 1e-5) * 3:
        position = [*home[:2], reported, *home[3:]]
        controller.read(JointReading(0, arm.names, [*position, 0], []))
        status = controller.status()
        np.testing.assert_allclose(status.joint_position, home, atol=1e-4)
        assert status.at_home and not status.stop_reason
        for trajectory in (
            controller.command(Mode.MOVE, Action(pose, 1)).trajectory,
            controller.halt(),
        ):
            assert np.abs(trajectory.positions - position).max() < 1e-3


def test_an_effort_past_its_threshold_stops_and_the_arm_can_back_away() -> None:
    arm = IdealArm(settings(effort_min_nm=[-5.0] * 7, effort_max_nm=[5.0] * 7))
    arm.go(AHEAD, 0.3)
    arm.report(effort=[4.9, -4.9, 0, 0, 0, 0, 0, 99])
    assert not arm.controller.stop_reason
    pressed = [0, 0, 0, -5.1, 0, 0, 0, 0]
    arm.report(effort=pressed)
    assert arm.controller.stop_reason == "contact: unexpected effort of -5.1 Nm on joint_4"
    np.testing.assert_allclose(np.cos(arm.controller.halt().positions[-1] - arm.joints), 1)
    arm.controller.release()
    arm.step(arm.pose)
    arm.report(effort=pressed)
    assert not arm.controller.stop_reason
    arm.report(effort=np.multiply(pressed, 1.2))
    assert "joint_4" in arm.controller.stop_reason


def test_an_infinite_effort_at_the_start_does_not_switch_the_thresholds_off(arm: IdealArm) -> None:
    broken = [0, np.inf, 0, 0, 0, 0, 0, 0]
    arm.report(effort=broken)
    arm.controller.command(Mode.MOVE, Action(arm.pose, 1))
    arm.report(effort=broken)
    assert "unexpected effort of inf Nm on joint_2" in arm.controller.stop_reason


@pytest.mark.parametrize(("error_rad", "stops"), [(0.05, False), (0.07, True), (-0.07, True)])
def test_a_joint_far_from_its_command_stops_the_arm(
    arm: IdealArm, error_rad: float, stops: bool
) -> None:
    arm.step(arm.pose)
    arm.joints[1] += error_rad
    arm.report()
    assert arm.controller.stop_reason == stops * "contact: joint_2 is 0.07 rad from its command"


def test_a_blocked_arm_is_noticed_and_no_longer_pushed(arm: IdealArm) -> None:
    target = Action(np.array([*AHEAD, *arm.pose[3:]]), 1)
    for _ in range(8):
        arm.controller.command(Mode.MOVE, target)
        arm.report()
    assert "from its command" in arm.controller.stop_reason
    np.testing.assert_allclose(np.cos(arm.controller.halt().positions[-1] - arm.joints), 1)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (0, np.nan, "not finite"),
        (5, np.inf, "not finite"),
        (7, np.nan, "not finite"),
        (slice(3, 7), 0, "unit quaternion"),
        (4, 1e300, "unit quaternion"),
    ],
)
def test_a_bad_command_latches_a_stop(arm: IdealArm, place: int, value: float, cause: str) -> None:
    arm.go(AHEAD, 0.3)
    bad = np.append(arm.pose, 0.0)
    bad[place] = value
    assert arm.step(bad[:7], bad[7]).gripper_rad is None
    stood = arm.pose
    arm.controller.stop("a later reason")
    for mode in Mode:
        assert arm.step([*AHEAD, *stood[3:]], 0.0, mode).gripper_rad is None
    np.testing.assert_allclose(arm.pose, stood, atol=1e-9)
    assert cause in arm.controller.status().stop_reason


def test_after_a_release_motion_starts_where_the_arm_is(arm: IdealArm) -> None:
    arm.go(AHEAD, 0.5)
    arm.controller.stop("a stop was requested")
    arm.controller.halt()
    arm.joints, arm.speeds = arm.controller.kinematics.home - 0.1, 0 * arm.speeds  # moved by hand
    arm.report()
    arm.controller.release()
    stood = arm.pose[:3]
    np.testing.assert_allclose(arm.go([], 0.3, Mode.HOLD), stood, atol=1e-9)
    assert arm.go(AHEAD, 0.3)[0] > stood[0] + 0.01
    assert not arm.controller.stop_reason


def test_a_halt_brakes_short_of_the_checked_rest_point(arm: IdealArm) -> None:
    arm.go(AHEAD, 0.4)
    halt, checked = arm.controller.halt(), arm.splines[-1](0.2)
    moved = (halt.positions[-1] - arm.joints + np.pi) % (2 * np.pi) - np.pi
    assert np.all(moved * (checked - arm.joints - moved) >= -1e-12)
    assert not halt.velocities.any() and halt.times_ns == (100_000_000,)


def test_gripper_goals_go_out_on_change_only(arm: IdealArm) -> None:
    openings = [1, 1, 0.99, 0.5, 0.51, 0.49, 0.01, 0, 0, -3, 7]
    goals = [arm.step(arm.pose, opening).gripper_rad for opening in openings]
    assert goals == pytest.approx([0, None, None, 0.4, None, None, 0.792, 0.8, None, None, 0])
    arm.controller.release()  # a restarted driver has forgotten the goal
    assert arm.step(arm.pose, 1).gripper_rad == 0
