import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import Demonstration
from rl_robot.robot.preview import check_path, residual_reach
from tests.data.demonstrations import push, settings


@pytest.mark.parametrize(
    ("shift_m", "cause"),
    [
        ((0.21, 0, 0), "highest x"),
        ((0, 0, -0.03), "the table, with the gripper"),
        ((0, -0.4, 0), "lowest y"),
    ],
)
def test_a_path_that_leaves_the_envelope_is_refused_at_its_step(shift_m: tuple, cause: str) -> None:
    arrays, config = push(), settings()
    with pytest.raises(UserError, match=r"begins 17 cm from robot\.home_deg"):
        check_path(config, Demonstration(arrays, config))
    arrays["tool_pose"][0, :3] = 0.42, 0, 0.18
    check_path(config, Demonstration(arrays, config))
    arrays["action"][30:, :3] += shift_m
    with pytest.raises(UserError, match=f"{cause} at step 30"):
        check_path(config, Demonstration(arrays, config))


def test_a_home_outside_the_workspace_is_refused() -> None:
    config = settings(home_deg=[90, 24.8, 180, -104.5, 0, -50.7, 90])
    with pytest.raises(UserError, match="home is past"):
        check_path(config, Demonstration(push(), config))


def test_only_the_residuals_that_meet_a_bound_are_listed() -> None:
    arrays, config = push(), settings()
    arrays["action"][:, :3] += np.array([0.17, 0, 0.05])
    (line,) = residual_reach(config, Demonstration(arrays, config))
    assert line.startswith("+5 cm in x") and "highest x" in line
