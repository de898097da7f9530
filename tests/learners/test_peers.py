"""The peers are the methods that they are named for."""

from pathlib import Path

import numpy as np
import pytest
import torch

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build
from rl_robot.learners.base import Experience, Problem
from rl_robot.policies.residual import Actor

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
PROBLEM = Problem(2, np.array([0.05, 0, 0, 0, 0, 0, 0]), 5, torch.device("cpu"))


def train(learner, episodes):
    """Random actions, paid for being near 0.5. Returns the actor as a node would rebuild it."""
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        features, action = rng.uniform(-1, 1, (6, 2)), rng.uniform(-1, 1, (6, 1))
        reward = -0.1 * (action[:, 0] - 0.5) ** 2
        learner.remember(Experience(features, action, reward, np.zeros(6)))
        learner.learn(rng)
    return Actor.from_arrays(learner.policy().arrays())


def test_a_group_that_is_named_wins_over_the_recipe():
    config = compose(["reward=dtw", "recipe=hudor"])
    assert (config.reward, config.explorer, config.learner) == (
        compose(["reward=dtw"]).reward,
        compose(["explorer=ou"]).explorer,
        compose(["learner=hudor"]).learner,
    )


@pytest.mark.parametrize(
    "word", ["tau=4", "actor_lr=-1e-3", "horizon_episodes=-1", "anchor=-1", "reward_scale=-1"]
)
def test_a_setting_that_would_drive_the_actor_astray_is_refused(word):
    with pytest.raises(ValueError, match="above 0"):
        build(compose([f"learner.{word}"]).learner, PROBLEM)


def test_the_walk_has_hudors_spread_until_the_warm_up_ends():
    explorer = build(compose(["recipe=hudor", "explorer.sigma=1"]).explorer)
    walk, white = (explorer.noise(np.random.default_rng(0), n, 50, 4000) for n in (0, 1000))
    assert walk[[0, 9, 49]].std(axis=1) == pytest.approx([0.05, 0.16, 0.34], rel=0.05)
    assert white[:2].std(axis=1) == pytest.approx([0.1 * 2**0.5, 0.1], rel=0.05)


def test_hudors_actor_rests_through_the_warm_up_and_then_learns():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    settings = {"warm_up_episodes": 20, "updates_per_episode": 100}
    settings |= {"actor_lr": 1e-3, "critic_lr": 3e-3}
    learner = build(compose(["recipe=hudor"]).learner | settings, PROBLEM)
    assert train(learner, 19)(torch.zeros(1, 2)) == 0
    assert train(learner, 6)(torch.zeros(1, 2)).item() == pytest.approx(0.5, abs=0.2)


def test_sac_acts_and_explores_as_its_own_library_would():
    pytest.importorskip("stable_baselines3")
    torch.manual_seed(0)
    config = compose([f"config_dir={BENCHMARKS / 'peers'}", "learner=sac"])
    learner = build(config.learner | {"warm_up_episodes": 1}, PROBLEM)
    actor, inputs = train(learner, 3), torch.randn(100, 2)
    torch.testing.assert_close(actor(inputs), learner.model.actor(inputs, deterministic=True))
    torch.manual_seed(0)
    sampled = learner.model.actor(inputs)
    torch.manual_seed(0)
    torch.testing.assert_close(actor(inputs, torch.randn(100, 1)), sampled)
    noise = build(config.explorer).noise(np.random.default_rng(0), 0, 2, 4000)
    assert np.cov(noise) == pytest.approx(np.eye(2), abs=0.1)
