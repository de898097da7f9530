"""What was measured for one demonstration, camera or tool is not used for another."""

from dataclasses import replace

import numpy as np
import pytest

from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import REQUIRED, Episode
from rl_robot.workflows.effort import save_efforts, with_effort_limits
from rl_robot.workflows.prepare import RECORDING, training_job
from tests.data.demonstrations import OVERHEAD, push, settings


def test_effort_thresholds_hold_only_for_the_replayed_path_at_no_more_than_its_speed(tmp_path):
    arm = settings(driver="kinova", speed=0.5)
    shown, other = push(), push()
    other["action"][20:, 0] += 0.01
    efforts = np.array([[-1.0] * 7, [2.0] * 7])
    replayed = Episode({**dict.fromkeys(REQUIRED, np.zeros(2)), "joint_effort": efforts})
    save_efforts(arm, tmp_path, Demonstration(shown, arm), replayed)

    safety = with_effort_limits(arm, tmp_path, Demonstration(shown, arm)).safety
    assert safety.effort_min_nm == pytest.approx([-1 - 0.2 * 39] * 4 + [-1 - 0.2 * 9] * 3)
    assert safety.effort_max_nm == pytest.approx([2 + 0.2 * 39] * 4 + [2 + 0.2 * 9] * 3)
    for config, arrays in ((arm, other), (settings(driver="kinova", speed=1.0), shown)):
        with pytest.raises(UserError, match="rl-robot replay"):
            with_effort_limits(config, tmp_path, Demonstration(arrays, config))


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("camera.calibration.pose=[0.5,0,1,1,0,0,0]", "camera.calibration"),
        ("robot.tool_offset_m=[0,0,0.2]", "robot.tool_offset_m"),
        ("robot.model=gen3_lite", "robot.model"),
    ],
)
def test_a_recording_refuses_another_calibration_or_tool(tmp_path, word, cause):
    config = compose(["task=own"])
    config = replace(config, camera=replace(config.camera, calibration=OVERHEAD))
    (tmp_path / RECORDING).write_text(to_yaml(config))
    words = [f"demo={tmp_path}", f"run_dir={tmp_path / 'run'}", word]
    with pytest.raises(UserError, match=f"recording was made with {cause}"), training_job(words):
        pass
    assert not (tmp_path / "run").exists()
