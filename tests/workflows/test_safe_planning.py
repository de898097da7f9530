"""`offline method=safe_mpc`, on scripted episodes."""

import json
from pathlib import Path

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Ask
from rl_robot.learners.safe_sets import Lesson, Memory
from rl_robot.policies.agent import load_agent
from rl_robot.policies.bundle import Bundle
from tests.workflows.offline_runs import rl_robot
from tests.workflows.scripted_bots import scripted

TINY = ("offline.hidden=[8]", "method.members=1", "method.candidates=20", "method.iterations=1")
TINY += ("method.horizon=1", "eval.every=0")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("rl_robot.workflows.method_run.report", lambda *_: "")


def offline(data, run, *words):
    words = ("method=safe_mpc", f"data={data}", f"run_dir={run}", "device=cpu", *words)
    return rl_robot("offline", *words)


def bare(root: Path, rewards, constraint):
    """As an import has them: no `achieved`, no success, and a reset's reward of 0."""
    for index, (reward, violated) in enumerate(zip(rewards, constraint, strict=True)):
        rows = np.arange(len(reward) + 1.0)[:, None]
        arrays = {"observation": rows + index, "action": 1 + 0 * rows, "discount": 1 + 0 * rows}
        arrays |= {"reward": np.r_[0, reward], "constraint": np.r_[0, violated]}
        Dataset(root).commit(Episode(arrays, {"index": index}))
    return root


def test_from_scripted_episodes_it_goes_round_the_block_and_rejects_a_plan_through_it(tmp_path):
    small = ("offline.hidden=[32,32]", "method.members=2", "method.candidates=60", "method.lr=0.01")
    words = ("task=point_bot", "steps=1200", "method.initial_steps=1200", "eval.episodes=2")
    result = offline(scripted(tmp_path / "data"), tmp_path / "run", *small, *words)
    assert (result["data_episodes"], result["data_violating"]) == (130, 100)
    assert (result["success"], result["violations"]) == (1, 0)
    planner = load_agent(Bundle.load(tmp_path / "run" / "policy").weights)
    planner.begin([Ask(0)])
    towards, away = planner.risks(np.float32([[66, 75]]), np.float32([[[1, 0], [-1, 0]]]), 5)[0]
    assert away < planner.max_risk < towards


def test_a_transition_pairs_a_state_with_the_next_action_and_ends_where_it_sticks():
    states, actions = np.array([[0.0, 1, 3, 6, 6, 6], [0, 1, 2, 3, 4, 5]])[..., None]
    crash = Lesson(states, actions, np.arange(6) >= 3, np.arange(6) == 2)
    memory = Memory([crash], discount=0.5)
    assert [len(part) for part in (memory.all, memory.violating, memory.arriving)] == [3, 1, 1]
    assert np.unique(memory.sample(np.random.default_rng(0), 50), axis=0).tolist() == [
        [0, 0, 0.25, 1, 1, 0, 0.5],
        [1, 0, 0.5, 2, 3, 0, 1],
        [3, 0, 1, 3, 6, 1, 0],
    ]


def test_a_goal_that_is_reached_after_a_violation_is_no_success():
    rows = np.arange(4)
    assert not Lesson(rows[:, None], rows[:, None], rows == 1, rows == 3).nearness(0.9).any()


def test_every_round_is_stored_forgetting_fires_at_round_25_and_a_resume_is_exact(tmp_path):
    data = scripted(tmp_path / "data", 2, 4)
    words = ("task=point_bot", "action_repeat=50", *TINY, "method.round_episodes=2")
    words += ("method.initial_steps=2", "method.round_steps=2")
    offline(data, tmp_path / "whole", *words, "steps=54")
    for steps in (49, 51, 54):
        offline(data, tmp_path / "parts", *words, f"steps={steps}")
    rows = map(json.loads, (tmp_path / "parts" / "metrics.jsonl").read_text().splitlines())
    assert [row["online_episodes"] for row in rows if row["kind"] == "update"] == [48, 2, 4]
    assert len(Dataset(tmp_path / "parts")) == 52
    whole, parts = (Bundle.load(tmp_path / name / "policy") for name in ("whole", "parts"))
    assert whole.weights == parts.weights
    scripted(data, 2, 5)
    with pytest.raises(UserError, match="no longer what"):
        offline(data, tmp_path / "parts", *words, "steps=55")


def test_a_sparse_reward_marks_the_goal_and_the_resets_does_not(tmp_path):
    data = bare(tmp_path / "data", [[-1, -1, 0], [-1, -1]], [[0, 0, 0], [0, 1]])
    result = offline(data, tmp_path / "run", *TINY, "steps=1")
    assert (result["data_successes"], result["data_violating"]) == (1, 1)


def test_a_dense_reward_needs_its_goal_named(tmp_path):
    data = bare(tmp_path / "data", [[1, 2, 7], [3, 4]], [[0, 0, 0], [0, 1]])
    with pytest.raises(UserError, match=r"from 1 to 7; give method\.goal_reward"):
        offline(data, tmp_path / "run", *TINY, "steps=1")
    result = offline(data, tmp_path / "run", *TINY, "steps=1", "method.goal_reward=5")
    assert result["data_successes"] == 1


def test_data_with_no_violation_is_refused_unless_the_checks_are_off(tmp_path):
    data = bare(tmp_path / "data", [[-1, 0]], [[0, 0]])
    with pytest.raises(UserError, match="holds no violation"):
        offline(data, tmp_path / "run", *TINY, "steps=1")
    assert offline(data, tmp_path / "run", *TINY, "steps=1", "method.checks=false")["steps"] == 1


def test_data_with_no_success_gives_a_planner_that_holds_still(tmp_path, caplog):
    data = bare(tmp_path / "data", [[-1, -1, -1]], [[0, 0, 1]])
    offline(data, tmp_path / "run", *TINY, "steps=5")
    assert "will hold still" in caplog.text
    planner = load_agent(Bundle.load(tmp_path / "run" / "policy").weights)
    planner.begin([Ask(0)])
    assert planner.act(np.zeros((1, 1), np.float32))["held"].all()
    with pytest.raises(UserError, match="has no simulator; name its environment"):
        rl_robot("eval", tmp_path / "run")


@pytest.mark.parametrize(
    "word", ["lr=0", "horizn=3", "horizon=0", "max_risk=1", "margin=-1", "candidates=99999999"]
)
def test_a_wrong_setting_is_refused(tmp_path, word):
    data = bare(tmp_path / "data", [[-1, 0], [-1]], [[0, 0], [1]])
    with pytest.raises(UserError, match=word.partition("=")[0]):
        offline(data, tmp_path / "run", f"+method.{word}")
