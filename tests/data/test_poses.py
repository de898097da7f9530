import numpy as np
import pytest

from rl_robot.data.poses import difference, displaced


@pytest.mark.parametrize("size", [0, 1e-4, 1])
def test_one_pose_is_displaced_as_scipy_displaces_many(size):
    pose, offset = np.array([0.4, 0, 0.1, 0.5, -0.1, 0.7, 0.5]), size * np.linspace(-1, 0.5, 6)
    moved = displaced(pose, offset)
    np.testing.assert_allclose(moved, displaced(pose[None], offset[None])[0], atol=1e-15)
    np.testing.assert_allclose(difference(moved, pose), offset, atol=1e-12)
