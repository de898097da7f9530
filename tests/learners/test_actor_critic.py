"""The learner on a toy: hold the right offset, and be paid at the last step."""

import numpy as np
import pytest
import torch

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build
from rl_robot.learners.base import Experience, Problem

STEPS = 4
SETTINGS = compose(["learner.search_episodes=8", "learner.hidden=32", "learner.batch_size=64"])


def trained(earn, episodes):
    """The one feature besides the phase is a start, from -1 to 1."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, last = np.random.default_rng(0), np.arange(STEPS + 1) == STEPS
    problem = Problem(2, np.array([0.05, 0, 0, 0, 0, 0, 0]), STEPS, torch.device("cpu"))
    learner = build(SETTINGS.learner, problem)
    actor = learner.policy()

    def features(start):
        return np.column_stack([np.linspace(-1, 1, STEPS + 1), np.full(STEPS + 1, start)])

    def act(start):
        return actor(torch.tensor(features(start)[:-1]).float()).detach().numpy()

    for _ in range(episodes):
        start = rng.uniform(-1, 1)
        noisy = act(start) + rng.normal(0, 0.15)
        action = np.tile(actor.probe, (STEPS, 1)) if actor.probing else noisy
        reward = last * earn(action.mean(), start)
        learner.remember(Experience(features(start), np.vstack([[0], action]), reward, 1.0 - last))
        learner.learn(rng)
    return actor, lambda start: act(start).mean()


def test_it_learns_an_offset_that_depends_on_the_state():
    _, offset = trained(lambda held, start: np.exp(-8 * (held - 0.4 * start) ** 2), 45)
    assert offset(0.8) - offset(-0.8) == pytest.approx(0.64, rel=0.5)


def test_it_stays_at_a_searched_offset_that_works():
    actor, offset = trained(lambda held, start: float(abs(held - 0.4) < 0.4), 25)
    assert not actor.probing
    assert [offset(-0.8), offset(0.8)] == pytest.approx([0.4, 0.4], abs=0.2)
