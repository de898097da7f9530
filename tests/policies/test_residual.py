"""The residual around its base: limits, exploration, and weights that do not fit."""

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.types import Observation, Track
from rl_robot.policies import features
from rl_robot.policies.assembly import Policies
from rl_robot.policies.residual import Actor
from tests.rewards.toy import POSE, toy_demo

CONFIG, DEMO = compose([]), toy_demo()
LIMIT = np.array(CONFIG.residual.limit)
FREE = LIMIT > 0


def weights(**changes):
    arrays = Actor([features.SIZE, 8, FREE.sum()]).arrays()
    for name, value in changes.items():
        arrays[name.replace("_", ".")][...] = value
    return safetensors.numpy.save(arrays)


def residuals(content, *, explore, seed=0):
    policy = Policies(CONFIG, DEMO).for_episode(content, 0, seed, explore=explore)
    policy.reset(seed)
    pose, track = np.array(POSE), Track(100, 120, 0, 1)
    seen = Observation(0, 0, np.zeros(7), np.zeros(7), pose, 1.0, track, np.append(pose, 1))
    actions = [policy.act(seen) for _ in range(DEMO.steps)]
    for action in actions:
        moved = action.vector() - action.notes["base_action"]
        assert moved[:3] == pytest.approx(action.notes["residual"][:3])
    return np.array([action.notes["residual"] for action in actions])


def test_a_new_actor_leaves_the_base_alone():
    assert not residuals(weights(), explore=False).any()


def test_no_weights_or_noise_take_it_past_the_limits():
    largest = np.abs(residuals(weights(biases_1=100), explore=True)).max(axis=0)
    assert np.all(largest <= LIMIT)
    assert largest[:2] == pytest.approx(LIMIT[:2])


@pytest.mark.parametrize(("explore", "held"), [(True, -0.5), (False, 0.25)])
def test_only_a_training_episode_holds_the_probe(explore, held):
    content = weights(centre=0.25, probe=-0.5, probing=1)
    assert np.allclose(residuals(content, explore=explore), held * LIMIT)


def test_the_seed_fixes_the_noise():
    first, again, other = (residuals(weights(), explore=True, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("steps", [50, 1200])
def test_noise_persists_for_the_same_share_of_any_episode(steps):
    noise = build(CONFIG.explorer).noise(np.random.default_rng(0), 0, steps, 2000)
    expected = np.exp(-0.5 / CONFIG.explorer["correlation_episodes"])
    assert np.corrcoef(noise[0], noise[steps // 2])[0, 1] == pytest.approx(expected, abs=0.05)
    assert noise[-1].std() == pytest.approx(CONFIG.explorer["std"], rel=0.1)


@pytest.mark.parametrize(
    "content",
    [
        b"not safetensors",
        safetensors.numpy.save({"other": np.zeros(1)}),
        safetensors.numpy.save(Actor([features.SIZE + 1, 8, 4]).arrays()),
        weights(weights_0=np.nan),
        weights(centre=2),
    ],
    ids=["damaged", "foreign", "other inputs", "not finite", "centre out of range"],
)
def test_unusable_weights_are_refused_before_anything_moves(content):
    with pytest.raises(UserError, match="weights"):
        Policies(CONFIG, DEMO).for_episode(content, 0, 0, explore=False)
