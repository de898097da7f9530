import pytest

from rl_robot.workflows.skill_scores import choose
from rl_robot.workflows.tally import Score


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, -100), (50, 1000)])
def test_the_choice_assumes_no_range_of_reward(scale, offset):
    scores = [Score(offset + scale * earned, None, None) for earned in (0, 9, 2, 10)]
    assert choose(scores, 0.1, None) == [3, 1]


def test_a_rewarding_but_unsafe_skill_loses():
    scores = [Score(-10, 1, 0.5), Score(-70, 1, 0), Score(-100, 0, 0)]
    assert choose(scores, 0.1, None) == [1]
    assert choose(scores, 0.5, None) == [0]


def test_equal_skills_qualify_only_by_succeeding():
    assert choose([Score(-100, 0, 0)] * 2, 0.1, None) == []
    assert choose([Score(1, 1, 0)] * 2, 0.1, None) == [0, 1]


def test_none_qualifies_if_all_are_unsafe_or_under_the_threshold():
    assert choose([Score(5, 1, 1), Score(0, 0, 1)], 0.1, None) == []
    assert choose([Score(5, 1, 0), Score(0, 0, 0)], 0.1, 6) == []
