import numpy as np
import pytest
from scipy.stats import binomtest

from rl_robot.workflows.evaluation import wilson_interval


@pytest.mark.parametrize(("successes", "count"), [(0, 1), (0, 50), (7, 20), (45, 50), (50, 50)])
def test_the_interval_is_wilsons(successes, count):
    expected = binomtest(successes, count).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(successes / count, count), expected, atol=1e-4)
