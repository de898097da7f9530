from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import RobotConfig
from rl_robot.robot.kinematics import Kinematics, tool_error
from tests.robot import arms
from tests.robot.arms import MODELS

PAIRS = [  # joints in degrees; the flange, the tool, and the tool's x and z axes
    ((0, 0, 0, 0, 0, 0, 0), (0, -0.02485, 1.18739), (0, -0.02485, 1.30739), (1, 0, 0), (0, 0, 1)),
    (
        (0, 15, 180, -130, 0, 55, 90),
        (0.45667, 0.00135, 0.43372),
        (0.57667, 0.00135, 0.43372),
        (0, 1, 0),
        (1, 0, 0),
    ),
    (
        (0, -20, 180, -146, 0, -50, 90),
        (0.12210, 0.00135, 0.32837),
        (0.13047, 0.00135, 0.20866),
        (0, 1, 0),
        (0.06976, 0, -0.99756),
    ),
    (
        (30, 45, -60, 70, 20, -40, 10),
        (0.67798, -0.00999, 0.63639),
        (0.77707, 0.00962, 0.70117),
        (0.48082, 0.29622, -0.82527),
        (0.82579, 0.16341, 0.53978),
    ),
    (
        (-90, 30, 150, -90, 45, -60, 120),
        (-0.10974, 0.49632, 0.36541),
        (-0.07610, 0.53640, 0.25742),
        (-0.16073, -0.90795, -0.38702),
        (0.28033, 0.33398, -0.89993),
    ),
]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: str(pair[0]))
def test_the_gen3_gives_the_reference_poses(pair: tuple) -> None:
    posture = Kinematics(RobotConfig()).forward(np.radians(pair[0]))
    axes = Rotation.from_quat(posture.tool_pose[3:]).as_matrix().T
    found = [posture.flange[:, 3], posture.tool_pose[:3], axes[0], axes[2]]
    np.testing.assert_allclose(found, pair[1:], atol=2e-5)


@pytest.mark.parametrize("offset", [None, [0.02, -0.03, 0.2]], ids=str)
@pytest.mark.parametrize("model", MODELS)
def test_poses_and_jacobians_match_the_published_chain(model: str, offset: list | None) -> None:
    kinematics = Kinematics(RobotConfig(model=model, tool_offset_m=offset))
    joints = np.random.default_rng(0).uniform(-2, 2, (20, len(kinematics.names)))
    links = arms.frames(model, joints)
    tool = links[:, -1, :3] @ [*(offset or [0, 0, arms.TOOL_M[model]]), 1]
    postures = [kinematics.forward(row) for row in joints]
    poses = np.array([posture.tool_pose for posture in postures])
    np.testing.assert_allclose(poses[:, :3], tool, atol=1e-9)
    np.testing.assert_allclose(
        Rotation.from_quat(poses[:, 3:]).as_matrix(), links[:, -1, :3, :3], atol=1e-9
    )
    np.testing.assert_allclose(
        [p.jacobian for p in postures], arms.jacobians(links, tool), atol=1e-9
    )


@pytest.mark.parametrize("model", MODELS)
def test_limits_are_the_published_ones_and_home_points_down(model: str) -> None:
    kinematics, limits = Kinematics(RobotConfig(model=model)), arms.LIMITS_RAD[model]
    np.testing.assert_allclose([-kinematics.lower, kinematics.upper], [limits] * 2, atol=1e-3)
    np.testing.assert_array_equal(kinematics.continuous, np.isinf(limits))
    home = kinematics.forward(kinematics.home)
    np.testing.assert_allclose(home.flange[:, 2], [0, 0, -1], atol=0.01)
    np.testing.assert_allclose(home.tool_pose[:3], [0.42, 0, 0.18], atol=0.005)


@pytest.mark.parametrize("model", MODELS)
def test_a_solved_step_makes_the_motion_asked_for(model: str) -> None:
    kinematics = Kinematics(RobotConfig(model=model))
    start, motion = kinematics.forward(kinematics.home), np.array([1, -2, 1, 3, -2, 4]) / 200
    end = kinematics.forward(start.joints + kinematics.solve(start, motion)).tool_pose
    turn = Rotation.from_quat(end[3:]) * Rotation.from_quat(start.tool_pose[3:]).inv()
    made = [*(end - start.tool_pose)[:3], *turn.as_rotvec()]
    np.testing.assert_allclose(made, motion, atol=1e-4)
    np.testing.assert_allclose(tool_error(end * [1, 1, 1, -1, -1, -1, -1], start.tool_pose), made)


def test_a_prefix_names_every_joint_and_home_needs_one_angle_each() -> None:
    robot = RobotConfig(model="gen3_lite", joint_prefix="left_")
    assert Kinematics(robot).names == [f"left_joint_{i}" for i in range(1, 7)]
    assert Kinematics(robot).gripper_name == "left_right_finger_bottom_joint"
    with pytest.raises(UserError, match="home_deg has 7 values for 6 joints"):
        Kinematics(replace(robot, home_deg=[0.0] * 7))
