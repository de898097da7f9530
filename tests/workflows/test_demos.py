from dataclasses import replace

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.rewards.base import score
from rl_robot.workflows.demos import read_demonstration
from tests.data.demonstrations import push, settings


def pushed(aside_m, index=0, **meta):
    """The made-up push, in which the object also drifts along x."""
    arrays = push()
    arrays["object_track"][:, 0] += 500 * aside_m * np.maximum(arrays["stamp"] - 2, 0) / 2
    zeros = dict.fromkeys(("observation", "reward", "discount"), np.zeros(41))
    return Episode({**arrays, **zeros}, {"index": index, "outcome": "finished", **meta})


def test_the_most_typical_is_replayed_and_the_best_match_gives_the_reward(tmp_path):
    for index, aside_m in enumerate((-0.08, 0.0, 0.08)):
        Dataset(tmp_path).commit(pushed(aside_m, index))
    Dataset(tmp_path).commit(pushed(0.2, 3, success=False))
    several = Demonstration(read_demonstration(tmp_path, settings()).arrays, settings())
    single, matcher = Demonstration(push(), settings()), build(compose([]).reward)
    np.testing.assert_allclose(several.path, single.path)
    for aside_m in (-0.08, 0.08):
        matched = score(pushed(aside_m), several, matcher)
        assert matched.total_reward == pytest.approx(1, abs=0.01)
        assert matched.meta["success"]
        assert score(pushed(aside_m), single, matcher).total_reward < 0.5
    assert not score(pushed(0.2), several, matcher).meta["success"]


def test_no_demonstration_is_hurried_where_the_base_plays_them_all(tmp_path):
    for index, (aside_m, slower) in enumerate(((-0.08, 2), (0.0, 1), (0.08, 1))):
        episode = pushed(aside_m, index)
        Dataset(tmp_path).commit(episode.with_arrays(stamp=slower * episode["stamp"]))
    config = replace(settings(), base=compose(["base=nearest"]).base)
    assert read_demonstration(tmp_path, config).seconds == pytest.approx(2 * pushed(0).seconds)


def test_a_recording_with_nothing_usable_is_refused(tmp_path):
    Dataset(tmp_path).commit(pushed(0, outcome="no joint states"))
    with pytest.raises(UserError, match="no finished, successful episode"):
        read_demonstration(tmp_path, settings())
