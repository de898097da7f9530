"""The weights are a function of the seed and the stored episodes, and of nothing else."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.dataset import Dataset
from rl_robot.rewards.base import score
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.learning import Learning
from tests.rewards.toy import toy_demo, toy_episode

CONFIG = compose(["device=cpu", "learner.search_episodes=3", "learner.updates_per_episode=4"])
DEMO = toy_demo()
OUTCOMES = ["finished", "contact: effort", "finished", "camera lost", "finished", "finished"]


def folder_with(root, outcomes, aborted_steps=2):
    rng, matcher = np.random.default_rng(0), build(CONFIG.reward)
    for index, outcome in enumerate(outcomes):
        track = DEMO.arrays["object_track"][: None if outcome == "finished" else aborted_steps + 1]
        episode = toy_episode(track, outcome, rng.uniform(-1, 1, 7) * CONFIG.residual.limit)
        Dataset(root).commit(score(episode, DEMO, matcher).with_meta(index=index))
    return RunFolder(root)


def test_a_restart_after_any_episode_changes_nothing(tmp_path):
    unbroken = Learning(CONFIG, DEMO, folder_with(tmp_path / "unbroken", OUTCOMES))
    folder = folder_with(tmp_path / "restarted", OUTCOMES)
    for episodes in range(len(OUTCOMES) + 1):
        expected = unbroken.catch_up(episodes)
        assert Learning(CONFIG, DEMO, folder).catch_up(episodes) == expected
        assert Learning(CONFIG, DEMO, folder).catch_up(episodes) == expected
    assert "actor_loss" in expected[1]


def test_a_checkpoint_that_is_ahead_or_missing_changes_nothing(tmp_path):
    folder = folder_with(tmp_path, OUTCOMES)
    learning = Learning(CONFIG, DEMO, folder)
    early, late = learning.catch_up(2), learning.catch_up(6)
    assert early != late
    assert Learning(CONFIG, DEMO, folder).catch_up(2) == early
    folder.checkpoint.unlink()
    assert Learning(CONFIG, DEMO, folder).catch_up(6) == late


def test_an_episode_that_a_fault_cut_short_teaches_nothing(tmp_path):
    learning = Learning(CONFIG, DEMO, folder_with(tmp_path, OUTCOMES))
    assert learning.catch_up(3)[0] == learning.catch_up(4)[0]


@pytest.mark.parametrize(
    ("outcomes", "steps"), [([], 0), (["finished"], 0), (["contact"], 0), (["contact"], 1)]
)
def test_it_copes_with_no_episode_one_or_a_very_short_one(tmp_path, outcomes, steps):
    learning = Learning(CONFIG, DEMO, folder_with(tmp_path, outcomes, steps))
    weights, metrics = learning.catch_up(len(outcomes))
    assert all(np.isfinite(array).all() for array in safetensors.numpy.load(weights).values())
    assert np.isfinite(list(metrics.values())).all()


def test_another_learners_checkpoint_is_named(tmp_path):
    folder = folder_with(tmp_path, ["finished"])
    Learning(CONFIG, DEMO, folder).catch_up(1)
    with pytest.raises(UserError, match=r"learner\.pt .* does not fit this run"):
        Learning(replace(CONFIG, learner=CONFIG.learner | {"hidden": 8}), DEMO, folder)
