"""Training and evaluation with resets by hand, verdicts and interventions."""

import shutil
import time

import numpy as np
import pytest
from rl_msgs.msg import ArmState

from rl_robot.data.dataset import Dataset
from rl_robot.nodes import names
from rl_robot.runs.metrics import read_metrics
from tests.graph.harness import QUICK, Run
from tests.graph.player import PATIENT, Player, answer_until

WORLD = (*QUICK, "sim.camera_error_deg=0", *PATIENT)


def offered(run, probe, choice):
    return answer_until(run, probe, lambda status: choice in status.choices)


@pytest.mark.long
def test_a_hand_or_a_misplaced_object_delays_the_start_and_the_operator_has_the_last_word(tmp_path):
    words = ("episodes=1", "sim.reset=manual", "sim.faults=[hand,misplaced]", f"run_dir={tmp_path}")
    with Run("train", *WORLD, *words, "--json") as run:
        probe = run.join()
        states = probe.watch(ArmState, names.ARM_STATE)
        probe.attend(lambda: "such as a hand" in probe.status().reason)
        assert len(probe.status().place_at) == 3
        probe.set_fault("hand", False)
        probe.attend(lambda: "cm outside the region" in probe.status().reason)
        assert all(state.at_home for state in states)
        probe.set_fault("misplaced", False)

        assert "succeeded, by the camera" in offered(run, probe, "redo").question
        assert states[-1].at_home
        assert states[-1].gripper > 0.9
        heights = [s.tool_pose[2] for s in states if 0.6 < s.gripper < 0.9]
        assert max(heights[-20:]) < 0.06  # it put the cube down before it let go
        probe.answer("redo")

        with Player(run, probe) as player:
            probe.attend(lambda: not states[-1].at_home)
            player.held.add("deadman")
            player.stick = np.array([0, 0, 1.0])
            time.sleep(1)
            player.held.clear()
            offered(run, probe, "failure")
        probe._press("failure")
        run.result()
    (episode,) = Dataset(tmp_path)
    assert (episode.meta["success"], episode.meta["labels"]) == (False, "operator")
    assert len(list(tmp_path.glob("discarded/*/*.npz"))) == 1
    steered = episode["intervened"]
    assert 5 <= steered.sum() <= 20
    residual = episode["residual"][steered]
    assert residual[-1, 2] > 0.015
    executed = episode["action"][steered][-1, :3] - episode["base_action"][steered][-1, :3]
    np.testing.assert_allclose(executed[2], residual[-1, 2], atol=0.005)


@pytest.mark.long
def test_a_comparison_is_blind_takes_verdicts_and_carries_on_after_a_stop(untrained, tmp_path):
    shutil.copytree(untrained, tmp_path, dirs_exist_ok=True)
    words, asked = ("eval", tmp_path, "episodes=2", "operator=true", "--json"), []

    def judge(run, probe, verdict):
        status = offered(run, probe, verdict)
        asked.append(status.question)
        assert "confirm" not in status.choices
        logged = len(read_metrics(trials))
        probe._press(verdict)
        run.until(lambda: len(read_metrics(trials)) != logged or not trials.exists())

    trials = tmp_path / "evaluation" / "trials.jsonl"
    with Run(*words) as run:
        probe = run.join()
        for verdict in ("success", "failure", "failure"):
            judge(run, probe, verdict)
    before = read_metrics(trials)
    with Run(*words) as run:
        judge(run, run.join(), "failure")
        result = run.result()
    assert [row["pair"] for row in before] == [0, 0, 1]
    assert before[0]["start"] == before[1]["start"]
    first = "success" if before[0]["policy"] == "learned" else "base_success"
    assert result[first] == result["success"] + result["base_success"] == 0.5
    assert result["labels"] == "operator"
    assert len(set(asked)) == 1
    assert "operator" in (tmp_path / "report.html").read_text()
