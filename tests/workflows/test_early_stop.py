"""The training loop, on stages whose validation episodes end as the test says."""

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import best_evaluation, read_metrics, result
from rl_robot.workflows.evaluation import evaluate
from rl_robot.workflows.prepare import training_job
from rl_robot.workflows.training import Training
from tests.rewards.toy import toy_demo, toy_episode

DEMO = toy_demo()
WEIGHTS = safetensors.numpy.save({"centre": np.zeros(1)})


class Scripted:
    """The simulator's truth says the opposite of the camera, and must not be listened to."""

    def __init__(self, root, verdicts):
        self.verdicts, self.commit = list(verdicts), Dataset(root).commit

    def run(self, attempt, weights):
        success = attempt.explore or self.verdicts.pop(0)
        episode = toy_episode(DEMO.arrays["object_track"])
        rows = episode.steps + 1
        flags = dict.fromkeys(("intervened", "constraint"), np.zeros(rows, bool))
        return episode.with_arrays(**flags).with_meta(success=success, true_success=not success)

    def score(self, episode):
        return episode

    def review(self, episode, *, blind):
        return episode

    def learn(self, episodes):
        return lambda: (WEIGHTS, {})


def train(root, verdicts, *words):
    config = compose(["eval.final_episodes=0", "log.videos=false", *words])
    stages = Scripted(root, verdicts)
    ended = Training(config, DEMO, RunFolder(root), stages, lambda *_: None).run()
    assert not stages.verdicts
    return ended["episodes"], ended["holds"]


def test_it_stops_at_the_first_clean_streak_and_a_resume_adds_nothing_unless_asked(tmp_path):
    assert train(tmp_path, [*[True] * 9, False, *[True] * 15]) == (20, True)
    assert train(tmp_path, []) == (20, True)
    assert train(tmp_path, [True] * 5, "eval.stop_after=0") == (30, False)


def test_a_policy_that_keeps_failing_gets_short_evaluations_and_every_episode(tmp_path):
    assert train(tmp_path, [False, True, True, True, True] * 3) == (30, False)


def test_naming_a_number_of_episodes_asks_for_all_of_them(tmp_path):
    def stop_after(*words):
        with training_job([f"run_dir={tmp_path}", "sim.tool_error_m=0", *words]) as job:
            return job.config.eval.stop_after

    assert [stop_after(), stop_after("episodes=50"), stop_after()] == [15, 0, 0]
    assert stop_after("eval.stop_after=9", "episodes=50") == 9


def test_training_on_without_evaluations_leaves_no_evaluation_of_the_policy(tmp_path):
    train(tmp_path, [False] * 5, "episodes=1")
    assert best_evaluation(read_metrics(RunFolder(tmp_path).metrics))["episode"] == 1
    train(tmp_path, [], "episodes=2", "eval.every=0")
    rows = read_metrics(RunFolder(tmp_path).metrics)
    assert (best_evaluation(rows), result(rows)) == (None, {})


def test_a_policy_that_is_always_cut_short_ends_its_evaluation_with_the_cause(tmp_path):
    stages = Scripted(tmp_path, [])
    stages.run = lambda *_: toy_episode(DEMO.arrays["object_track"], "a command was not finite")
    with pytest.raises(UserError, match="10 times: a command was not finite"):
        evaluate(stages, WEIGHTS, 0, "run", 1, lambda *_: None)
