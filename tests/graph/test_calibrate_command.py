"""`rl-robot calibrate` in simulation, against the camera and the arm of the MuJoCo model."""

import numpy as np
import pytest
from rl_msgs.msg import ArmState

from rl_robot.nodes import names
from tests.graph.harness import Run
from tests.graph.player import answer_until
from tests.workflows.test_calibrating import assert_true_to_its_world


def test_the_graph_calibrates_on_the_operators_word_and_keeps_its_grip(tmp_path):
    file = tmp_path / "calibration.yaml"
    with Run(
        "calibrate", "--json", "seed=41", "operator=true", "calibrate.poses=16", cwd=tmp_path
    ) as run:
        probe = run.join()
        states = probe.watch(ArmState, names.ARM_STATE)
        assert "will keep its tool between" in probe.question().question
        answer_until(run, probe, lambda status: "the gripper will close" in status.question)
        assert all(state.gripper > 0.95 for state in run.until(lambda: states))
        answer_until(run, probe, lambda status: "the arm will carry it" in status.question)
        assert np.ptp([state.tool_pose[:3] for state in states], axis=0).max() < 0.001
        gripped = run.until(lambda: states[-1].gripper < 0.05 and len(states))
        probe.attend(lambda: run.over)
        result = run.result()
    errors = assert_true_to_its_world(file)
    assert (result["position_error_m"], result["rotation_error_deg"]) == pytest.approx(errors)
    assert 0 < result["held_out_error_mm"] < 2
    assert max(state.gripper for state in states[gripped:]) < 0.05
    assert min(state.tool_pose[2] for state in states[gripped + 10 :]) > 0.19
