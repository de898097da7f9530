import numpy as np
import pytest

from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.demonstration import Demonstration
from rl_robot.policies.replay import Replay
from tests.data.demonstrations import push, seen, settings


def shifts(policy: Replay, dx_m: float, dy_m: float) -> np.ndarray:
    """How far each action of an episode is from the demonstration's."""
    policy.reset(0)
    first = policy.act(seen(dx_m, dy_m))
    actions = [first, *(policy.act(seen(0.1, 0.1)) for _ in range(39))]
    return np.array([action.vector() for action in actions]) - push()["action"][1:]


@pytest.mark.parametrize(("goal", "kept"), [("object", 1), ("world", 0)])
def test_the_tool_meets_the_object_where_it_starts_and_ends_at_the_goal(
    goal: str, kept: int
) -> None:
    policy = Replay(Demonstration(push(), settings(goal)), retarget=True)
    for offset in (np.array([0.02, -0.03]), np.array([-0.01, 0.0])):
        shift = shifts(policy, *offset)
        np.testing.assert_allclose(
            shift[[15, 19, 39], :2], [offset, offset, kept * offset], atol=1e-9
        )
        np.testing.assert_allclose(shift[:, 2:], 0, atol=1e-9)
        assert np.abs(np.diff(shift, axis=0, prepend=0)).max() < 0.004, "no jump, even from home"


def test_nothing_is_moved_when_told_not_to_or_without_a_calibration() -> None:
    for config, retarget in (
        (settings(), False),
        (settings(calibration=CalibrationConfig()), True),
    ):
        policy = Replay(Demonstration(push(), config), retarget)
        np.testing.assert_allclose(shifts(policy, 0.02, -0.03), 0, atol=1e-9)


def test_the_last_action_is_held() -> None:
    policy = Replay(Demonstration(push(), settings()), retarget=True)
    shifts(policy, 0, 0)
    np.testing.assert_allclose(policy.act(seen(0, 0)).vector(), push()["action"][-1], atol=1e-9)
