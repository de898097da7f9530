import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import Demonstration
from tests.data.demonstrations import push, settings

START = np.array([0.47, -0.03, 0, 0])


def test_the_path_is_in_metres_with_turns_scaled_by_the_radius() -> None:
    demo = Demonstration(push(), settings())
    np.testing.assert_allclose(
        demo.path[[0, 20, 40]], [[0.45, 0, 0, 0], [0.45, 0, 0, 0], [0.45, 0.1, 0, 0]], atol=1e-9
    )
    assert abs(demo.path_of(np.array([160, 120, 0.5, 1, 0]))[2]) == pytest.approx(0.02 * 0.5)


@pytest.mark.parametrize(
    ("goal", "end"), [("object", [0.47, 0.07, 0, 0]), ("world", [0.45, 0.1, 0, 0])]
)
def test_the_goal_moves_with_the_object_or_stays_in_the_world(goal: str, end: list) -> None:
    demo = Demonstration(push(), settings(goal))
    np.testing.assert_allclose(demo.target(START)[[0, 20, 40]], [START, START, end], atol=1e-9)
    for miss_m, visible, achieved in ((0.02, 1, True), (0.04, 1, False), (0, 0, False)):
        last = [160 + 500 * (end[0] + miss_m - 0.45), 120 - 500 * end[1], 0, visible, 0]
        assert demo.achieved(np.array([[170, 135, 0, 1, 0], last])) is achieved


@pytest.mark.parametrize(
    ("rate_hz", "speed", "steps"), [(10, 1, 40), (10, 0.25, 160), (25, 0.5, 200), (5, 1, 20)]
)
def test_retiming_keeps_the_path_and_the_track_aligned(
    rate_hz: int, speed: float, steps: int
) -> None:
    source = push()
    source["action"][::2, 3:7] *= -1  # the same rotations
    demo = Demonstration(source, settings(rate_hz=rate_hz, speed=speed))
    times = np.linspace(0, 4, steps + 1)[1:]
    assert demo.steps == steps
    np.testing.assert_allclose(demo.actions[:, 1], 0.05 * times - 0.12, atol=1e-9)
    yaw = Rotation.from_quat(demo.actions[:, 3:7]).as_euler("xyz")[:, 2]
    np.testing.assert_allclose(yaw, np.pi / 2 + 0.1 * times)
    np.testing.assert_array_equal(demo.actions[:, 7], times < 1.001)
    np.testing.assert_allclose(demo.path[1:, 1], 0.05 * np.maximum(times - 2, 0), atol=1e-9)


@pytest.mark.parametrize(
    ("key", "damage", "cause"),
    [
        ("object_box", None, "has no object_box"),
        ("action", lambda a: a[:, :7], "action must be numbers of shape"),
        ("action", lambda a: a * np.nan, "action is not finite"),
        ("action", lambda a: a * 0, "unit quaternions"),
        ("tool_pose", lambda a: a * 0, "unit quaternions"),
        ("stamp", lambda a: a[::-1], "stamps that increase"),
        ("stamp", lambda a: a.astype(str), "stamp must be numbers"),
        ("stamp", lambda a: a * 1e9, "the most is"),
        ("object_track", lambda a: a * 0 + a[0], "does not move"),
    ],
)
def test_a_damaged_demonstration_is_refused_by_its_cause(key: str, damage, cause: str) -> None:
    arrays = push()
    value = arrays.pop(key)
    with pytest.raises(UserError, match=cause):
        Demonstration({**arrays, key: damage(value)} if damage else arrays, settings())
