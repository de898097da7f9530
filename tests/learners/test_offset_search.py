"""The search finds the middle of a small region that works."""

import numpy as np
import pytest

from rl_robot.learners.offset_search import MAX_EPISODES, OffsetSearch

LIMIT = np.array([0.05, 0.05, 0.02, 0, 0, 0.2, 0])


def searched(earn, episodes=20):
    search, rng, probe, count = OffsetSearch(LIMIT, episodes), np.random.default_rng(0), [0] * 4, 0
    while not search.finished:
        search.add(probe, earn(np.array(probe)))
        centre, probe = search.propose(rng)
        count += 1
    return centre, count


@pytest.mark.parametrize("middle", [(0.6, 0.0), (-0.5, 0.5), (0.1, -0.6)])
def test_it_ends_well_inside_a_plateau(middle):
    centre, _ = searched(lambda offset: 0.9 * (np.abs(offset[:2] - middle).max() < 0.35))
    assert centre[:2] == pytest.approx(middle, abs=0.2)


def test_it_moves_a_narrow_axis_when_that_is_what_is_wrong():
    centre, _ = searched(lambda offset: np.exp(-2 * np.square(offset - [0, 0, 0.7, 0]).sum()))
    assert centre[2] > 0.3


def test_where_nothing_works_it_ends_at_the_base_policy():
    centre, count = searched(lambda offset: 0.0)
    assert count == MAX_EPISODES
    assert not centre.any()
