import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import NOT_ROWS, Episode
from rl_robot.robot.tidy import tidy
from tests.robot.stick import STICK_M_S, by_stick, play, show_in_simulation

PIXELS_PER_M = 480
"""What an uncalibrated image of 240 rows is taken to have."""


@pytest.mark.parametrize("task", ["pick", "push"])
def test_a_jerky_demonstration_still_does_its_task_in_a_few_seconds(task):
    config, shown, shown_m = show_in_simulation(0, f"task={task}")
    tidied = tidy(shown, config)
    demo = Demonstration(tidied.arrays, config)
    replayed, replayed_m = play(config, demo.actions)
    assert shown.seconds > 25 and 4.5 < tidied.seconds < 8
    assert replayed.finished and np.linalg.norm(shown_m) > 0.12
    assert np.linalg.norm(replayed_m - shown_m) < 0.005
    assert np.abs(replayed["action"] - tidied["action"]).max() < 0.003
    assert np.linalg.norm(demo.path_of(replayed["object_track"]) - demo.path, axis=1).max() < 0.008
    assert np.abs(replayed["joint_position"] - tidied["joint_position"]).max() < 0.04
    assert np.abs(replayed["gripper"] - tidied["gripper"]).max() < 0.1


def recorded(rows, object_m, rate_hz=10, yaw=0.0, joints_per_m=2.0):
    """An ideal arm, whose gripper stalls half closed, seen from above."""
    count, opening = len(rows), [1.0]
    for goal in np.maximum(rows[1:, 3], 0.5):
        opening.append(opening[-1] + np.clip(goal - opening[-1], -0.625 / rate_hz, 0.625 / rate_hz))
    turn = Rotation.from_rotvec(np.outer(yaw * np.ones(count), [0, 0, 1])).as_quat(canonical=True)
    pose = np.c_[rows[:, :3], turn]
    track = np.c_[100 + PIXELS_PER_M * object_m[:, :2], np.tile([0, 1, 0], (count, 1))]
    arrays = {
        "observation": np.c_[pose, opening, track],
        "action": np.c_[pose, rows[:, 3]],
        "reward": np.zeros(count),
        "discount": np.r_[np.ones(count - 1), 0],
        "stamp": np.arange(count) / rate_hz,
        "tool_pose": pose,
        "gripper": np.array(opening),
        "joint_position": joints_per_m * rows[:, :3],
        "joint_effort": rows[:, :3],
        "object_track": track,
        "object_image": np.zeros((240, 320, 3), np.uint8),
        "object_box": np.array([90, 90, 20, 20]),
    }
    return Episode(arrays, {"outcome": "finished"})


def random_carry(seed, rate_hz=10, **options):
    """The episode and the corners of its path, from the grasp to the release."""
    rng = np.random.default_rng(seed)
    grasp = np.r_[rng.uniform(-0.1, 0.1, 2), 0]
    corners = [grasp, *rng.uniform([-0.1, -0.1, 0.02], 0.1, (3, 3))]
    waypoints = [(grasp + np.array([0, 0, 0.15]), 1), (grasp, 1), *((at, 0) for at in corners)]
    rows = by_stick([0, 0, 0.25], [*waypoints, (corners[-1], 1)], rng, rate_hz)
    first, last = np.flatnonzero(rows[:, 3] == 0)[[0, -1]]
    object_m = rows[np.clip(np.arange(len(rows)), first, last), :3]
    object_m = object_m + rng.normal(0, 2e-4, object_m.shape)
    return recorded(rows, object_m, rate_hz, **options), corners


def distance_to_path(point, path):
    step = np.diff(path, axis=0)
    share = np.sum((point - path[:-1]) * step, axis=1) / (np.sum(step**2, axis=1) + 1e-18)
    return np.linalg.norm(path[:-1] + share.clip(0, 1)[:, None] * step - point, axis=1).min()


def peak(values, order, rate_hz):
    return np.linalg.norm(np.diff(values, order, axis=0), axis=1).max() * rate_hz**order


@pytest.mark.parametrize("seed", range(24))
def test_any_carry_is_shorter_within_the_limits_and_does_the_same(seed):
    config, rate_hz = Config(), [10, 10, 20, 50][seed % 4]
    config.robot.rate_hz = rate_hz
    shown, corners = random_carry(seed, rate_hz, joints_per_m=[2, 2, 8][seed % 3])
    tidied = tidy(shown, config)
    path, goal = tidied["action"][:, :3], tidied["action"][:, 7]

    assert tidied.seconds < 0.5 * shown.seconds
    assert np.allclose(np.diff(tidied["stamp"]), 1 / rate_hz) and tidied["stamp"][0] == 0
    assert np.array_equal(tidied["observation"][0], shown["observation"][0])
    assert np.allclose(path[-round(0.3 * rate_hz) :], shown["action"][-1, :3], atol=1e-6)
    assert peak(path, 1, rate_hz) <= 0.71 * 0.25
    assert peak(np.r_[path[:1], path], 2, rate_hz) <= 0.75 * 1.5
    assert np.abs(np.diff(tidied["joint_position"], axis=0)).max() * rate_hz <= 0.71 * 0.8727

    assert max(distance_to_path(corner, path) for corner in corners) < 0.0025
    closes, opens = np.flatnonzero(np.diff(goal)) + 1
    for row, place in [(closes, corners[0]), (opens, corners[-1])]:
        waiting = path[row : row + round(0.8 * rate_hz)]
        assert np.linalg.norm(waiting - place, axis=1).max() < 0.002
    assert peak(path[closes:opens], 1, rate_hz) <= STICK_M_S * 1.05
    object_m = (tidied["object_track"][:, :2] - 100) / PIXELS_PER_M
    assert np.abs(object_m - path[:, :2])[closes:opens].max() < 0.002
    assert np.abs(tidied["joint_effort"] - path).max() < 0.02

    approach = np.linalg.norm(np.diff(path[:closes], axis=0), axis=1).sum()
    assert approach < np.linalg.norm(corners[0] - [0, 0, 0.1]) + 0.15 + 0.02


def lines(*points, rate_hz=10):
    """Rows through (seconds, x, y, z) points, with the gripper open."""
    points = np.array(points, float)
    times = np.arange(round(points[-1, 0] * rate_hz) + 1) / rate_hz
    columns = [np.interp(times, points[:, 0], column) for column in points[:, 1:].T]
    return np.c_[*columns, np.ones(len(times))]


@pytest.mark.parametrize("retreat", [(0.1, 0, 0), (0.1, 0, 0.2), (-0.1, 0, 0)])
def test_no_time_is_cut_while_the_object_rolls_on(retreat):
    rows = lines((0, 0, 0, 0), (4, 0, 0, 0), (6, 0.1, 0, 0), (12, *retreat), (20, *retreat))
    ball = lines((0, 0, 0, 0), (4, 0, 0, 0), (6, 0.1, 0, 0), (11, 0.25, 0, 0), (20, 0.25, 0, 0))
    tidied = tidy(recorded(rows, ball), Config())
    x_m = (tidied["object_track"][:, 0] - 100) / PIXELS_PER_M
    assert np.diff(x_m[(x_m > 0.105) & (x_m < 0.249)]) == pytest.approx(0.003, abs=1e-5)
    assert tidied.seconds < 9


@pytest.mark.parametrize(("shown_m_s", "wanted_m_s"), [(0.002, 0.1), (0.04, 0.1), (0.16, 0.16)])
def test_a_push_is_gentle_unless_it_was_shown_faster(shown_m_s, wanted_m_s):
    rows = lines((0, 0, 0, 0), (0.3 / shown_m_s, 0.3, 0, 0))
    tidied = tidy(recorded(rows, np.maximum(rows, 0.1)), Config())
    assert peak(tidied["object_track"][:, :2] / PIXELS_PER_M, 1, 10) == pytest.approx(
        wanted_m_s, rel=0.1
    )


def test_wiping_and_a_long_detour_are_not_dithering():
    rows = lines(*[(2 * i, 0.03 * (i % 2), 0, 0) for i in range(7)])
    wiped = tidy(recorded(rows, rows), Config())["action"][:, 0]
    assert np.abs(np.diff(wiped)).sum() > 6 * 0.027
    rows = lines((0, 0, 0, 0), (4, 0, 0.15, 0), (8, 0, 0, 0))
    assert tidy(recorded(rows, 0 * rows), Config())["action"][:, 1].max() > 0.145


def test_a_turn_through_half_a_circle_keeps_its_way_and_its_limit():
    rows = lines((0, 0, 0, 0), (30, 0, 0, 0))
    tidied = tidy(recorded(rows, rows, yaw=np.linspace(2, 4.5, len(rows))), Config())
    turns = Rotation.from_quat(tidied["action"][:, 3:7])
    steps = (turns[1:] * turns[:-1].inv()).as_rotvec()[:, 2]
    assert steps.sum() == pytest.approx(2.5) and 0.6 * 0.085 < steps.max() < 0.73 * 0.085


def test_tidying_is_repeatable_keeps_every_array_and_happens_once():
    shown = random_carry(0)[0]
    before, tidied = shown.to_bytes(), tidy(shown, Config())
    assert shown.to_bytes() == before and tidied.meta == {"outcome": "finished", "tidied": True}
    again = tidy(shown, Config())
    assert all(np.array_equal(tidied[key], again[key]) for key in (*shown.arrays, *NOT_ROWS))
    assert tidied["discount"].tolist() == [1] * tidied.steps + [0]
    assert tidy(tidied, Config()) is tidied


@pytest.mark.parametrize("seconds", [0.1, 300])
def test_an_idle_recording_becomes_a_short_rest(seconds):
    rows = lines((0, 0, 0, 0), (seconds, 0, 0, 0))
    assert tidy(recorded(rows, rows), Config()).seconds < 1


def test_a_broken_recording_is_refused_by_name():
    shown = random_carry(0)[0]
    for key, factor in [("gripper", np.nan), ("stamp", 0)]:
        with pytest.raises(UserError, match=key):
            tidy(shown.with_arrays(**{key: factor * shown[key]}), Config())


def test_a_trembling_pause_beside_the_object_is_cut():
    rows = lines((0, 0, 0, 0), (2, 0.05, 0, 0), (22, 0.05, 0, 0), (24, 0.1, 0, 0))
    pushed = np.maximum(rows, 0.06)
    rows[21:220, 1] += 0.002 * np.sin(2.3 * np.arange(199))
    assert tidy(recorded(rows, pushed), Config()).seconds < 3
