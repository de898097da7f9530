"""The sampler's sequences."""

import numpy as np
import pytest

from rl_robot.data.sampler import HELD_OUT, ROWS, TRAIN, Rows, Sampler, convert

STEPS, PARTS = (3, 9, 1, 12, 5), (TRAIN, HELD_OUT, TRAIN, TRAIN, HELD_OUT)


def episode(number, shape):
    """Every number of a row is 20 x its episode + its step."""
    label = 20 * number + np.arange(STEPS[number] + 1)
    features = np.multiply.outer(label, np.ones(shape)).astype("u1" if shape[1:] else "f4")
    return Rows(PARTS[number], features, np.c_[label, label], label, np.ones(len(label)))


@pytest.mark.parametrize("shape", [(3,), (4, 4, 3)])
def test_each_row_comes_with_what_led_to_it_even_if_it_was_appended(tmp_path, shape):
    convert(tmp_path, [episode(n, shape) for n in range(3)], {}, phases=1, n_step=1, discount=1)
    sampler, rng = Sampler(tmp_path), np.random.default_rng(0)
    for number in (3, 4):
        sampler.append(episode(number, shape))
    batch = sampler.sequences(rng, 500, 6)
    assert batch.features.shape == (6, 500, *shape)
    label = batch.features.reshape(6, 500, -1)[..., -1].astype(int)
    counts = np.unique(label, return_counts=True)[1]
    assert set(label.flat) == {20 * n + step for n in (0, 2, 3) for step in range(STEPS[n] + 1)}
    assert counts.max() < 1.5 * counts.min()
    assert batch.first[0].all() and (batch.first[1:] == (label[1:] % 20 == 0)).all()
    assert (np.diff(label, axis=0) == 1)[~batch.first[1:]].all()
    for led in (batch.action[..., 0], batch.reward):
        assert (led == label * (label % 20 > 0)).all()
    row_bytes = episode(0, shape).features[0].nbytes + 4 * 6
    assert (tmp_path / ROWS).stat().st_size == (sum(STEPS) + 5) * row_bytes


def test_a_stretch_stays_in_one_episode_and_shrinks_to_the_longest(tmp_path):
    convert(tmp_path, [episode(n, (1,)) for n in range(5)], {}, phases=1, n_step=1, discount=1)
    sampler, rng = Sampler(tmp_path), np.random.default_rng(0)
    label = sampler.stretches(rng, 100, 6, HELD_OUT).features[..., 0]
    assert set(label[0]) == {20, 21, 22, 23, 24, 80} and (np.diff(label, axis=0) == 1).all()
    assert sampler.stretches(rng, 1, 50, HELD_OUT).features.ravel().tolist() == [*range(20, 30)]


def test_the_best_sequences_are_the_most_rewarded_and_the_others_are_not_chosen(tmp_path):
    convert(tmp_path, [episode(n, (1,)) for n in range(5)], {}, phases=1, n_step=1, discount=1)
    reward = Sampler(tmp_path).sequences(np.random.default_rng(0), 200, 1, best=20).reward[0]
    assert reward[180:].min() >= 71 and np.mean(reward[:180] >= 71) < 0.2
