"""What every shipped reward promises, and what the time warp and the last frames add."""

from functools import cache

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.resources import resource
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.rewards.base import ABORTED, coupling, score
from rl_robot.rewards.dtw import TimeWarp
from tests.rewards.toy import toy_demo, toy_episode, track_of

NAMES = sorted(path.stem for path in resource("configs", "reward").glob("*.yaml"))
EVERY = pytest.mark.parametrize("name", NAMES)
SHOWN = np.linspace(-1, 1, 21).clip(0)


@cache
def matcher(name):
    return build(compose([f"reward={name}"]).reward)


def seen(progress):
    """An episode with made-up image features, which bend as the object slides."""
    features = np.column_stack([np.cos(progress), np.sin(progress), 0 * progress + 3])
    return toy_episode(track_of(progress)).with_arrays(image_features=features)


def demo(progress=SHOWN, other=None):
    keys = {"object_track": "other_tracks", "image_features": "other_image_features"}
    arrays = toy_demo().source | {key: seen(progress)[key] for key in keys}
    if other is not None:
        arrays |= {name: seen(other)[key][:, None] for key, name in keys.items()}
    return Demonstration(arrays, Config())


def earned(name, progress, shown=None):
    return score(seen(progress), shown or demo(), matcher(name))["reward"]


@EVERY
def test_the_return_grows_with_the_motion_from_nothing_to_one(name):
    opposite, untouched, tenth, half, whole = (
        earned(name, share * SHOWN).sum() for share in (-1, 0, 0.1, 0.5, 1)
    )
    assert [opposite, untouched, whole] == pytest.approx([0, 0, 1], abs=1e-6)
    assert 0 < tenth < 0.2 < half < 0.8
    assert earned(name, np.append(0, SHOWN[:0:-1])).sum() < 0.8, "the frames reversed"


@EVERY
@pytest.mark.parametrize("steps", [1, 3, 20, 1000])
def test_any_episode_gets_one_bounded_reward_a_step(name, steps):
    walk = np.random.default_rng(steps).normal(0.5 / steps, 0.1, steps + 1).cumsum()
    reward = earned(name, walk)
    assert reward.shape == (steps + 1,) and reward[0] == 0
    assert reward.min() >= 0 and reward.sum() <= 1
    assert coupling(seen(walk), demo(), matcher(name)).shape == (steps, 20)


@EVERY
def test_an_abort_earns_less_than_any_finished_episode(name):
    aborted = seen(SHOWN).with_meta(outcome="contact: effort")
    assert score(aborted, demo(), matcher(name)).total_reward == ABORTED < 0


@EVERY
def test_the_best_of_several_demonstrations_counts(name):
    assert earned(name, -SHOWN, demo(other=-SHOWN)).sum() == pytest.approx(1)


def test_the_warp_is_the_cheapest_by_the_textbook_recursion():
    rng = np.random.default_rng(0)
    for rows, columns in rng.integers(1, 12, (50, 2)):
        plan, cost = TimeWarp().match(rng.random((rows, 2)), rng.random((columns, 2)))

        @cache
        def least(i, j, cost=cost):
            if min(i, j) < 0:
                return 0 if i == j else np.inf
            return cost[i, j] + min(least(i - 1, j - 1), least(i - 1, j), least(i, j - 1))

        assert cost[plan > 0].sum() == pytest.approx(least(rows - 1, columns - 1))


def test_the_warp_forgives_a_pause():
    assert earned("dtw", np.insert(SHOWN, 15, [SHOWN[15]] * 9)).sum() == pytest.approx(1)


def test_just_the_last_frames_are_paid():
    assert np.flatnonzero(earned("last_frames", SHOWN)).tolist() == [16, 17, 18, 19, 20]


def test_a_demonstration_that_gives_a_reward_nothing_to_go_by_is_refused():
    with pytest.raises(UserError, match="ends where it began"):
        earned("last_frames", SHOWN, demo(np.eye(21)[8]))
    with pytest.raises(UserError, match=r"record it with camera\.encoder"):
        earned("image_ot", SHOWN, toy_demo())
