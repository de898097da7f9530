import pytest

from rl_robot.config.errors import UserError
from rl_robot.workflows.calibration import calibration_job


def test_forgetting_the_real_arm_does_not_cost_its_calibration(tmp_path):
    file, real = tmp_path / "calibration.yaml", "camera: {calibration: {}}\n"
    file.write_text(real)
    with pytest.raises(UserError, match="add robot=kinova"):
        calibration_job([], file, None, None, None)
    file.write_text(real + "sim: {draw: {}}\n")
    assert calibration_job([], file, None, None, None).config.simulated
