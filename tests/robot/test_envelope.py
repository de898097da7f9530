"""No sequence of commands leaves the envelope, judged on the curves that the driver follows."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.robot.status import Mode
from tests.robot import arms
from tests.robot.arms import DESK, HALL, MODELS, IdealArm, settings

FASTEST = {
    "tool_speed_m_s": 0.5,
    "tool_acceleration_m_s2": 5,
    "turn_speed_rad_s": 1.74,
    "joint_acceleration_rad_s2": 10,
}
CASES = {
    "defaults": {},
    "large workspace": HALL,
    "5 Hz at the fastest": {"rate_hz": 5, **FASTEST},
    "5 Hz at the fastest, large workspace": {"rate_hz": 5, **FASTEST, **HALL},
    "30 Hz, raised table": {"rate_hz": 30, **FASTEST, "table_height_m": 0.06},
    "quarter speed": {"rate_hz": 7, "speed": 0.25},
}
ODD_NUMBERS = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e9, 5e-324, 0.0]
FINGERTIPS = np.array([[x, y, 0.163, 1] for x in (-0.05, 0.05) for y in (-0.011, 0.011)]).T


def drive_wildly(arm: IdealArm, rng: np.random.Generator, steps: int) -> None:
    while len(arm.splines) < steps:
        pose, mode, flicker = np.append(arm.pose, rng.uniform(-1, 2)), Mode.MOVE, False
        if rng.random() < 0.5:
            pose[3:7] = Rotation.random(random_state=rng).as_quat() * rng.choice([-1, 0.6, 1.9])
        match rng.integers(9):
            case 0 | 1:  # a wall, the table, or the end of the arm's reach
                pose[rng.integers(3)] = rng.choice([-3, 3, -1e300, 1e300])
            case 2:
                pose[:3] = rng.normal(0, 1, 3)
            case 3:  # along the table
                pose[:3] = *rng.normal(0, 1, 2), -1
            case 4:  # into the base, and through it
                pose[:2] *= rng.choice([0, -1])
            case 5:  # half a turn
                flip = Rotation.from_rotvec(np.pi * np.eye(3)[rng.integers(3)])
                pose[3:7] = (flip * Rotation.from_quat(arm.pose[3:])).as_quat()
            case 6:
                pose[:3], flicker = rng.normal(0, 5, 3), True
            case 7:
                mode = Mode(rng.integers(1, 3))
            case 8:
                pose[rng.choice([rng.integers(8), slice(3, 7)])] = rng.choice(ODD_NUMBERS)
        for _ in range(rng.integers(1, 4 / arm.period_s)):
            arm.step(pose[:7], pose[7], mode)
            if flicker and rng.random() < 0.4:
                pose[:3] *= -1
            if not arm.speeds.any():
                break
        assert "stands past" not in arm.controller.stop_reason
        if arm.controller.stop_reason:
            arm.controller.release()


def measure(config: Config, arm: IdealArm) -> dict[str, float]:
    """Least clearances, and greatest shares of each limit, over both periods of every curve."""
    model, safety, speed, period_s = (
        config.robot.model,
        config.safety,
        config.robot.speed,
        arm.period_s,
    )
    times = period_s * np.linspace(1e-9, 2 - 1e-9, 16)
    joints, speeds, rates = (np.concatenate([s(times, n) for s in arm.splines]) for n in range(3))

    def tool_and_jacobian(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        links = arms.frames(model, angles)
        tool = links[:, -1, :3] @ [*arm.controller.kinematics.tool_offset_m, 1]
        return tool, arms.jacobians(links, tool)

    links, (tool, jacobian) = arms.frames(model, joints), tool_and_jacobian(joints)
    twist = np.einsum("nij,nj->ni", jacobian, speeds)
    ahead = tool_and_jacobian(joints + 1e-6 * speeds)[1]
    change = (np.einsum("nij,nj->ni", ahead, speeds + 1e-6 * rates) - twist) / 1e-6
    driven = np.concatenate([(times < period_s) & s(period_s, 1).any() for s in arm.splines])
    joint_speed, tool_speed = speed * arms.JOINT_SPEED_RAD_S[model], speed * safety.tool_speed_m_s
    norm = np.linalg.norm
    figures = {
        "box": min((tool - safety.workspace_min_m).min(), (safety.workspace_max_m - tool).min()),
        "table": min(
            (links[:, -1, 2] @ FINGERTIPS).min(), tool[:, 2].min(), links[:, 2:, 2, 3].min() - 0.03
        )
        - safety.table_height_m,
        "base": norm(tool[:, :2], axis=1).min() - 0.14,
        "joint limit": (arms.LIMITS_RAD[model] - np.abs(joints)).min(),
        "singularity": np.linalg.svd(jacobian, compute_uv=False).min() - 0.02,
        "joint speed": np.abs(speeds).max() / joint_speed,
        "joint acceleration": np.abs(rates[driven]).max()
        / speed
        / safety.joint_acceleration_rad_s2,
        "joint braking": np.abs(rates[~driven]).max() * period_s / joint_speed,
        "tool speed": norm(twist[:, :3], axis=1).max() / tool_speed,
        "turn speed": norm(twist[:, 3:], axis=1).max() / speed / safety.turn_speed_rad_s,
        "tool acceleration": norm(change[driven, :3], axis=1).max()
        / speed
        / safety.tool_acceleration_m_s2,
    }
    if model != "gen3":  # a 6-DoF arm changes branch only where this determinant changes sign
        figures["branches"] = len(set(np.sign(np.linalg.det(jacobian))))
    return figures


def assert_within_envelope(config: Config, arm: IdealArm) -> None:
    for spline in arm.splines:
        assert spline.x[-1] <= 2 * arm.period_s + 1e-9
        assert np.abs(spline(spline.x[-1], 1)).max() < 1e-9
    figures = measure(config, arm)
    for name in ("box", "table", "base", "joint limit", "singularity"):
        assert figures.pop(name) >= 0, name
    assert figures["joint speed"] > 0.2
    # The tool's limits hold from one period to the next, and its path curves in between.
    for name, share in figures.items():
        assert share <= {"tool speed": 1.02, "turn speed": 1.02, "tool acceleration": 1.25}.get(
            name, 1 + 1e-6
        ), name


@pytest.mark.parametrize(("model", "case"), list(itertools.product(MODELS, CASES)))
def test_wild_commands_never_leave_the_envelope(model: str, case: str) -> None:
    config = settings(model, **CASES[case])
    arm = IdealArm(config)
    drive_wildly(arm, np.random.default_rng([*f"{model} {case}".encode()]), steps=300)
    assert_within_envelope(config, arm)


def test_long_fast_steps_into_a_wall_do_not_bow_through_it() -> None:
    config = settings(**CASES["5 Hz at the fastest"])
    arm, rng = IdealArm(config), np.random.default_rng(37)  # one of its steps bows by over 2 mm
    for _ in range(6):
        arm.go([*rng.choice([-3, 3], 3), *Rotation.random(random_state=rng).as_quat()], 2)
    assert_within_envelope(config, arm)


def test_a_tool_that_sticks_out_sideways_stays_above_the_table() -> None:
    config = settings(**HALL)
    config = replace(config, robot=replace(config.robot, tool_offset_m=[0.15, 0, 0.12]))
    arm = IdealArm(config)
    tilted = Rotation.from_quat(arm.pose[3:]) * Rotation.from_euler("y", -0.8)
    arm.go([*arm.pose[:2], -1, *tilted.as_quat()], 5)
    assert 0 < arm.pose[2] < 0.02
    assert_within_envelope(config, arm)


@pytest.mark.parametrize("model", MODELS)
def test_reachable_poses_are_reached_without_overshoot(model: str) -> None:
    arm, rng = IdealArm(settings(model)), np.random.default_rng(0)
    down = Rotation.from_quat(arm.pose[3:])
    for _ in range(3):
        start, position = arm.pose[:3], rng.uniform([0.3, -0.15, 0.06], [0.45, 0.15, 0.18])
        turn = Rotation.from_euler("z", rng.uniform(-0.5, 0.5)) * down
        path = np.array([arm.go([*position, *turn.as_quat()], 0.1) for _ in range(45)])
        np.testing.assert_allclose(path[-1], position, atol=2e-4)
        assert (Rotation.from_quat(arm.pose[3:]) * turn.inv()).magnitude() < 1e-3
        assert ((path - position) @ (position - start)).max() < 0.002 * np.linalg.norm(
            position - start
        )
    arm.go([], 4, Mode.HOME)
    assert arm.controller.status().at_home


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("axis", "side"), list(itertools.product(range(3), (0, 1))))
def test_the_tool_slides_along_each_wall_and_leaves_it(model: str, axis: int, side: int) -> None:
    box = np.array([[0.32, -0.1, 0.0], [0.46, 0.1, 0.2]])
    arm = IdealArm(settings(model, workspace_min_m=[*box[0]], workspace_max_m=[*box[1]]))
    target, along = np.array([0.38, 0.0, 0.14]), (axis + 1) % 3
    wall = 0.163 - arms.TOOL_M[model] if (axis, side) == (2, 0) else box[side, axis]
    inside, target[axis] = target.copy(), (-5, 5)[side]
    assert arm.go(target, 2)[axis] == pytest.approx(wall, abs=0.005)
    target[along] -= 0.04
    assert arm.go(target, 1.2)[[axis, along]] == pytest.approx([wall, target[along]], abs=0.005)
    np.testing.assert_allclose(arm.go(inside, 2), inside, atol=0.001)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("target", [(3, 0, 0.2), (0, 0, 0.2), (0.4, 0, 3)], ids=str)
def test_the_arm_returns_from_its_base_and_from_full_stretch(model: str, target: tuple) -> None:
    arm = IdealArm(settings(model, **HALL))
    home = arm.pose
    assert np.linalg.norm(arm.go(target, 5) - home[:3]) > 0.05
    np.testing.assert_allclose(arm.go(home, 7), home[:3], atol=0.001)


def test_an_arm_found_just_outside_comes_in_and_goes_no_further_out() -> None:
    arm = IdealArm(settings(workspace_max_m=[0.41, 0.35, 0.4]))
    start = arm.pose[:3]
    assert start[0] > 0.415
    assert max(arm.go([3, 0, 0.18], 0.1)[0] for _ in range(10)) <= start[0]
    np.testing.assert_allclose(arm.go([0.35, 0, 0.18], 2), [0.35, 0, 0.18], atol=0.001)


def test_an_arm_found_far_outside_is_not_moved() -> None:
    arm = IdealArm(settings(workspace_max_m=[0.35, 0.35, 0.4]))
    start = arm.pose[:3]
    np.testing.assert_allclose(arm.go([0.3, 0, 0.18], 0.5), start, atol=1e-9)
    assert "the workspace's highest x" in arm.controller.stop_reason


@pytest.mark.parametrize("key", [*DESK, "table_height_m"])
def test_nothing_moves_without_a_whole_workspace(key: str) -> None:
    with pytest.raises(UserError, match="no default workspace"):
        IdealArm(settings(**{key: None}))


def test_a_workspace_that_is_inside_out_is_refused() -> None:
    with pytest.raises(UserError, match="is not below"):
        IdealArm(settings(workspace_min_m=[0.7, -0.35, 0]))
