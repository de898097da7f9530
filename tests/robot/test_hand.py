import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.data.formats.keypoints import Keypoints
from rl_robot.robot.hand import Hand, imitate
from tests.data.demonstrations import settings

TIME_S = np.arange(0, 6, 1 / 60)
TIPS_BELOW_TOOL_M = 0.043


def ramp(times_s, values):
    return np.interp(TIME_S, times_s, values)


def pinch(seed=0, noise_m=0.004, yaw=1.2, object_m=0.04, widths=(0.04, 0, 0.04)):
    """Comes down by 1.5 s, pinches by 2 s, carries 10 cm from 2.5 to 4.5 s, and lets go at 5 s."""
    height = ramp([0, 1.5, 2.5, 3.5, 4.5, 5.3, 6], [0.12, 0.03, 0.03, 0.1, 0.03, 0.03, 0.12])
    centre = np.c_[np.full(len(TIME_S), 0.45), ramp([2.5, 4.5], [0, 0.1]), height]
    width = object_m + 0.016 + ramp([1.6, 2, 4.8, 5.1], np.array(widths)[[0, 1, 1, 2]])
    half = width[:, None] / 2 * [np.cos(yaw), np.sin(yaw), 0]
    points = np.stack(
        [centre + np.array([0.06, 0.05, 0.1]), centre - half, *[centre + half] * 2], 1
    )
    return points + np.random.default_rng(seed).normal(0, noise_m, points.shape)


def imitated(points, **robot):
    hand = Hand(Keypoints(TIME_S, points))
    rows, arrays = imitate(hand, (hand.time_s > 2.6) & (hand.time_s < 4.4), settings(**robot))
    return hand.time_s[rows], arrays


@pytest.mark.parametrize("seed", range(6))
def test_a_noisy_pinch_becomes_one_firm_grasp_from_above(seed):
    rng = np.random.default_rng(seed)
    yaw, object_m = rng.uniform(-np.pi, np.pi), rng.uniform(0.002, 0.06)
    time_s, arrays = imitated(pinch(seed, yaw=yaw, object_m=object_m))
    action = arrays["action"]
    closes, opens = np.flatnonzero(np.diff(action[:, 7])) + 1
    assert set(action[:, 7]) == {0, 1}
    assert 1.8 < time_s[closes] < 2.6
    assert 4.4 < time_s[opens] < 5.1
    waited_s = np.sum(time_s == time_s[closes]) / 20
    assert waited_s > 1.6 * (1 - object_m / 0.085) - 0.1
    expected = [0.45, 0, 0.018 + TIPS_BELOW_TOOL_M]
    np.testing.assert_allclose(action[closes, :3], expected, atol=0.004)
    axes = Rotation.from_quat(action[:, 3:7]).as_matrix()
    np.testing.assert_allclose(axes[:, 2, 2], -1)
    assert abs(axes[closes, :2, 0] @ [np.cos(yaw), np.sin(yaw)]) > np.cos(np.radians(12))


def test_the_arm_starts_over_the_wrist_unless_it_has_a_home():
    points = pinch(noise_m=0)
    np.testing.assert_allclose(imitated(points)[1]["action"][0, :2], points[0, 0, :2], atol=1e-3)
    home = [10, 24.8, 180, -104.5, 0, -50.7, 90]
    joints = imitated(points, home_deg=home)[1]["joint_position"]
    np.testing.assert_allclose(np.degrees(joints[0]), home, atol=0.01)


def test_short_gaps_and_spikes_change_nothing_and_long_gaps_are_named():
    whole, points = imitated(pinch(noise_m=0))[1]["action"], pinch(noise_m=0)
    points[160:180], points[100, 1] = np.nan, 2.0
    np.testing.assert_allclose(imitated(points)[1]["action"][:, :7], whole[:, :7], atol=0.002)
    points[180:230, 2] = np.nan
    with pytest.raises(UserError, match=r"index keypoint is missing from 2\.6 to 3\.8 s"):
        imitated(points)
    points = pinch()
    points[160:230] = points[159]
    with pytest.raises(UserError, match=r"missing from 2\.6 to 3\.8 s"):
        imitated(points)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (1000 * pinch(), "must be in metres"),
        (pinch() + np.array([0, 0.3, 0]), r"at 3\.\d s.* highest y"),
        (pinch() - [0, 0, 0.1], "6 cm under the table"),
        (pinch(widths=(0, 0, 0)), "never seen to close"),
    ],
)
def test_a_hand_that_the_arm_cannot_copy_is_refused(points, cause):
    with pytest.raises(UserError, match=cause):
        imitated(points)
