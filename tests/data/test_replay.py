"""The replay ring gives n-step returns that match their definition."""

import numpy as np
import pytest

from rl_robot.data.replay import Replay


def add_episode(replay, rewards, first=0, terminal=True):
    """Row i has the feature and the action `first` + i."""
    rows = first + np.arange(len(rewards) + 1.0)[:, None]
    discount = np.append(np.ones(len(rewards)), not terminal)
    replay.add(rows, rows, np.append(0.0, rewards), discount)


@pytest.mark.parametrize("steps", [1, 2, 3, 10])
@pytest.mark.parametrize("terminal", [True, False])
def test_every_transition_is_sampled_with_its_n_step_return(steps, terminal):
    rng = np.random.default_rng(0)
    rewards, replay = rng.random(steps), Replay(100, n_step=3, discount=0.9)
    add_episode(replay, rewards, terminal=terminal)
    batch = replay.sample(rng, 200)
    assert set(batch.features[:, 0]) == set(range(steps))
    for features, action, reward, discount, following in zip(*batch, strict=True):
        start = int(features[0])
        window = rewards[start : start + 3]
        end = start + len(window)
        assert (action[0], following[0]) == (start + 1, end)
        assert reward == pytest.approx(window @ 0.9 ** np.arange(len(window)))
        assert discount == pytest.approx(0 if terminal and end == steps else 0.9 ** len(window))


def test_a_full_ring_forgets_the_oldest():
    replay = Replay(10, n_step=2, discount=0.9)
    for episode in range(5):
        add_episode(replay, np.ones(4), first=4 * episode)
    assert len(replay) == 10
    assert set(replay.sample(np.random.default_rng(0), 300).features[:, 0]) == set(range(10, 20))


def test_an_episode_without_a_step_adds_nothing():
    replay = Replay(10, n_step=2, discount=0.9)
    add_episode(replay, [])
    assert len(replay) == 0
