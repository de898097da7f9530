from dataclasses import replace

import numpy as np
import pytest

from rl_robot.config.schema import RobotConfig
from rl_robot.data.joints import Trajectory
from rl_robot.robot.kinematics import Kinematics
from rl_robot.sim.trajectory_controller import TrajectoryController

KINEMATICS = Kinematics(RobotConfig())
NAMES, SECOND, STILL = KINEMATICS.names, 10**9, np.zeros(7)
GOOD = Trajectory(NAMES, (SECOND,), np.full((1, 7), 0.4), np.zeros((1, 7)))
TWO = {"positions": np.zeros((2, 7)), "velocities": np.zeros((2, 7))}
distros = pytest.mark.parametrize("distro", ["jazzy", "humble"])


def followed(trajectory: Trajectory, seconds: list, distro="jazzy", joints=STILL) -> np.ndarray:
    controller = TrajectoryController(KINEMATICS, distro)
    assert not controller.rejection(trajectory, 0, 0)
    controller.follow(trajectory, 0, joints, STILL)
    return controller.sample(np.array(seconds) * SECOND)[0]


@distros
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"names": NAMES[:6]}, "joints"),
        ({"names": [*NAMES, KINEMATICS.gripper_name]}, "joints"),
        ({"names": [*NAMES[:6], NAMES[0]]}, "joints"),
        ({"times_ns": ()}, "no points"),
        ({"positions": np.zeros((1, 0))}, "arrays"),
        ({"velocities": np.zeros((1, 6))}, "arrays"),
        ({"times_ns": (5, 5), **TWO}, "do not increase"),
        ({"times_ns": (5, 4), **TWO}, "do not increase"),
    ],
)
def test_malformed_trajectories_are_rejected(distro: str, change: dict, cause: str) -> None:
    assert cause in TrajectoryController(KINEMATICS, distro).rejection(
        replace(GOOD, **change), 0, 0
    )


@distros
def test_it_may_begin_in_the_past_but_not_end_there(distro: str) -> None:
    controller = TrajectoryController(KINEMATICS, distro)
    assert not controller.rejection(GOOD, SECOND, 2 * SECOND - 1)
    assert "past" in controller.rejection(GOOD, SECOND, 2 * SECOND + 1)


@distros
def test_only_humble_takes_a_final_velocity(distro: str) -> None:
    moving = replace(GOOD, velocities=np.full((1, 7), 0.1))
    assert bool(TrajectoryController(KINEMATICS, distro).rejection(moving, 0, 0)) == (
        distro == "jazzy"
    )


def test_it_interpolates_from_the_measured_state_and_holds_the_end() -> None:
    times, start = np.array([0, 0.25, 0.5, 1, 9]), STILL + 0.2
    share = np.minimum(times, 1)
    np.testing.assert_allclose(
        followed(GOOD, times, joints=start)[:, 1], 0.2 + 0.2 * (3 * share**2 - 2 * share**3)
    )
    linear = replace(GOOD, velocities=np.zeros((1, 0)))
    np.testing.assert_allclose(followed(linear, times, joints=start)[:, 1], 0.2 + 0.2 * share)
    np.testing.assert_allclose(followed(replace(GOOD, times_ns=(0,)), [0.001]), 0.4)


def test_joint_order_is_free_and_neither_limits_nor_nan_are_checked() -> None:
    targets = np.array([[0.1, 3.0, 0.3, np.nan, 0.5, 0.6, 0.7]])
    backwards = replace(GOOD, names=NAMES[::-1], positions=targets[:, ::-1])
    np.testing.assert_allclose(followed(backwards, [1]), targets)


@pytest.mark.parametrize(
    ("distro", "at", "target", "travel"),
    [
        ("jazzy", 3.1, -3.1, 2 * np.pi - 6.2),
        ("humble", 3.1, -3.1, -6.2),
        ("jazzy", 3.1, 3.2, 0.1),
        ("humble", 3.1, 3.2, 0.1),
        ("jazzy", 3.2, 3.3, 0.1),
        ("humble", 3.2, 3.3, 0.1 + 2 * np.pi),  # its reading has flipped to -3.08
        ("humble", 3.2, 3.3 - 2 * np.pi, 0.1),
    ],
)
def test_only_jazzy_takes_the_short_way_round(
    distro: str, at: float, target: float, travel: float
) -> None:
    third = np.eye(7)[2]
    end = followed(replace(GOOD, positions=target * third[None]), [1], distro, at * third)[0]
    np.testing.assert_allclose(end, (at + travel) * third, atol=1e-9)
