import tracemalloc

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.sampler import HELD_OUT, ROWS, TRAIN, Rows, Sampler, convert


def episode(rng, number, steps, part=TRAIN, width=3):
    """The first two features say which episode and row they are of."""
    features = rng.normal(size=(steps + 1, width))
    features[:, :2] = np.column_stack([np.full(steps + 1, number), np.arange(steps + 1)])
    discount = np.append(np.ones(steps), rng.integers(2))
    return Rows(
        part, features, rng.normal(size=(steps + 1, 2)), rng.normal(size=steps + 1), discount
    )


@pytest.mark.parametrize("seed", range(6))
def test_every_transition_is_drawn_from_its_own_episode_and_part(tmp_path, seed):
    rng, n_step = np.random.default_rng(seed), 1 + seed % 3
    parts = [TRAIN, HELD_OUT, *rng.choice([TRAIN, HELD_OUT], 5)]
    episodes = [episode(rng, n, rng.integers(1, 6), part) for n, part in enumerate(parts)]
    convert(tmp_path, episodes, {}, phases=1, n_step=n_step, discount=0.9)
    sampler = Sampler(tmp_path)
    coding = sampler.coding
    for part in (TRAIN, HELD_OUT):
        drawn = set()
        for now, action, reward, discount, then in zip(
            *sampler.sample(rng, 300, part), strict=True
        ):
            (number, row), after = (
                np.rint(x * coding.scale + coding.mean)[:2].astype(int) for x in (now, then)
            )
            shown = episodes[number]
            end = min(row + n_step, len(shown.reward) - 1)
            assert after.tolist() == [number, end]
            assert reward == pytest.approx(np.polyval(shown.reward[end:row:-1], 0.9), abs=1e-5)
            assert discount == pytest.approx(0.9 ** (end - row) * shown.discount[end])
            within = shown.action[row + 1].clip(coding.low[0], coding.high[0])
            assert abs(coding.action(action, 0) - within).max() < 1e-5
            drawn.add((number, row))
        own = [(n, e) for n, e in enumerate(episodes) if e.part == part]
        assert drawn == {(n, row) for n, e in own for row in range(len(e.reward) - 1)}


def test_the_statistics_are_of_the_training_part_and_spare_one_hots(tmp_path):
    rng = np.random.default_rng(0)
    episodes = [episode(rng, n, 9, part) for n, part in enumerate([TRAIN, TRAIN, HELD_OUT])]
    convert(tmp_path, episodes, {}, phases=1, n_step=1, discount=1)
    coding, trained = Sampler(tmp_path).coding, np.vstack([e.features for e in episodes[:2]])
    np.testing.assert_allclose(coding.mean, [0, *trained.mean(0)[1:]], atol=1e-6)
    np.testing.assert_allclose(coding.scale, [1, *trained.std(0)[1:]], atol=1e-6)


def test_memory_does_not_grow_with_the_data(tmp_path):
    rng = np.random.default_rng(0)
    tracemalloc.start()
    convert(
        tmp_path,
        (episode(rng, n, 200, width=100) for n in range(200)),
        {},
        phases=1,
        n_step=1,
        discount=1,
    )
    Sampler(tmp_path).sample(rng, 256)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / ROWS).stat().st_size / 8


def test_a_table_that_was_cut_short_is_named(tmp_path):
    convert(tmp_path, [episode(np.random.default_rng(0), 0, 9)], {}, phases=1, n_step=1, discount=1)
    (tmp_path / ROWS).write_bytes((tmp_path / ROWS).read_bytes()[:-4])
    with pytest.raises(UserError, match="damaged; delete it"):
        Sampler(tmp_path)
