import unittest

import numpy as np
import pytest
from dm_env import test_utils

from rl_robot.control.env import RobotEnv
from rl_robot.control.hardware import Fault
from rl_robot.control.local import LocalHardware
from rl_robot.control.rollout import run_episode
from rl_robot.policies.replay import Playback
from rl_robot.sim.world import World
from rl_robot.vision.tracker import Tracker
from tests.sim.worlds import nominal


def robot_env(*words: str, steps: int = 4, tracked: bool = True) -> RobotEnv:
    world = World(config := nominal(*words))
    tracker = Tracker(world.frame().image, world.camera.object_box()) if tracked else None
    return RobotEnv(config, LocalHardware(config, world, tracker), steps)


class TestTheDmEnvContract(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self) -> RobotEnv:
        return robot_env()

    def make_action(self) -> np.ndarray:
        return np.array([0.42, 0.02, 0.2, 0.5**0.5, 0.5**0.5, 0, 0, 1])


def test_an_episode_records_what_was_executed_and_not_what_was_asked() -> None:
    env = robot_env(steps=20)
    asked = env.reset().observation[:8] + 9 * np.eye(8)[1] - 9 * np.eye(8)[7]
    episode, _ = run_episode(env, Playback(asked[None]), seed=0)
    assert episode.finished and episode["discount"].tolist() == [1] * 20 + [0]
    np.testing.assert_allclose(episode["stamp"], np.arange(21) / 10)
    np.testing.assert_array_equal(episode["base_action"][1:], [asked] * 20)
    np.testing.assert_allclose(episode["action"][-1, [1, 7]], [0.35, 0], atol=0.005)
    assert episode["tool_pose"][:, 1].max() < 0.35
    assert np.diff(episode["tool_pose"][:, 1]).max() <= 0.025


def test_a_bad_action_ends_the_episode_and_the_next_one_runs() -> None:
    env = robot_env()
    good = env.reset().observation[:8]
    assert env.step(good * np.nan).last() and env.outcome == "a command was not finite"
    assert env.step(good).first() and env.step(good).mid()


def test_pressing_on_a_table_that_is_higher_than_was_said_ends_in_contact() -> None:
    env = robot_env(
        "safety.table_height_m=-0.2", "safety.workspace_min_m=[0.2,-0.3,-0.2]", steps=30
    )
    down = env.reset().observation[:8] + 0.1 * np.eye(8)[1] - np.eye(8)[2]
    episode, _ = run_episode(env, Playback(down[None]), seed=0)
    assert episode.meta["outcome"].startswith("contact") and episode["constraint"][-1]
    assert episode["tool_pose"][:, 2].min() > 0.02


def test_no_episode_begins_without_the_object_in_sight() -> None:
    with pytest.raises(Fault, match="not in sight"):
        robot_env(tracked=False).reset()
