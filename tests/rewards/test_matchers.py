"""What the rewards prefer, on drawn paths and on the scripted demonstrations."""

from functools import cache

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build
from rl_robot.data.demonstration import Demonstration
from rl_robot.rewards.base import coupling, score
from rl_robot.workflows.simulation import set_up
from tests.rewards.toy import toy_demo, toy_episode, track_of

TRANSPORT, DISTANCE = (build(compose([f"reward={n}"]).reward) for n in ("object_ot", "distance"))
BOTH = pytest.mark.parametrize("matcher", [TRANSPORT, DISTANCE], ids=["object_ot", "distance"])
PATHS = pytest.mark.parametrize("name", ["line", "long line", "arc", "turn", "pick", "push"])


@cache
def demonstrated(name):
    if name in ("pick", "push"):
        config, episode, _ = set_up(compose([f"task={name}", "sim.tool_error_m=0"]))
        return Demonstration(episode.arrays, config).path
    share = np.linspace(-0.5, 1, 1201 if name == "long line" else 51).clip(0)
    columns = {
        "arc": [np.sin(3 * share), np.cos(3 * share), 0 * share],
        "turn": [0 * share, 0 * share, share],
    }
    return 0.1 * np.column_stack(columns.get(name, [share, 0 * share, 0 * share]))


def played(path, speed):
    steps = np.arange(len(path))
    times = np.minimum(speed * np.arange(np.ceil(steps[-1] / speed) + 1), steps[-1])
    return make_interp_spline(steps, path, k=1)(times)


def rewards(matcher, path, target):
    return matcher.rewards(path, target, np.linalg.norm(target - target[0], axis=1).max())


def total(matcher, path, target):
    return rewards(matcher, path, target).sum()


@BOTH
@PATHS
def test_the_demonstration_earns_one_and_an_untouched_object_nothing(matcher, name):
    path = demonstrated(name)
    assert total(matcher, path, path) == pytest.approx(1)
    assert total(matcher, 0 * path + path[0], path) == pytest.approx(0, abs=0.01)


@PATHS
def test_slower_ranks_below_the_demonstration_and_above_wrong_motions(name):
    path = demonstrated(name)
    slower = played(path, 0.8)
    wrong = [
        (path + path[0]) / 2,
        np.vstack([path[0], path[:0:-1]]),
        path[::-1] - path[-1] + path[0],
        0 * path + path[0],
    ]
    for late in (slower, slower[: len(path)]):
        earned = total(TRANSPORT, late, path)
        assert 0.995 > earned > max(total(TRANSPORT, other, path) for other in wrong)


def test_a_loop_run_backwards_ranks_below_one_run_slowly():
    angle = np.linspace(0, 2 * np.pi, 51)
    loop = 0.05 * np.column_stack([np.sin(angle), np.cos(angle), 0 * angle])
    assert total(TRANSPORT, loop[::-1], loop) < total(TRANSPORT, played(loop, 0.8), loop) - 0.05


@PATHS
@pytest.mark.parametrize("change", ["faster", "slower", "paused"])
def test_transport_loses_far_less_than_distance_to_the_demonstrations_timing(name, change):
    path = demonstrated(name)
    pause = np.where(np.arange(len(path)) == int(0.75 * len(path)), 0.3 * len(path), 1)
    target = {
        "faster": played(path, 1.3),
        "slower": played(path, 0.7),
        "paused": np.repeat(path, pause.astype(int), axis=0),
    }[change]
    assert 1 - total(TRANSPORT, path, target) < 0.5 * (1 - total(DISTANCE, path, target))


def test_distance_rewards_an_action_for_the_frame_that_it_made():
    target = demonstrated("line")
    path = target.copy()
    path[40, 1] += 0.01
    changed = ~np.isclose(rewards(DISTANCE, path, target), rewards(DISTANCE, target, target))
    assert np.flatnonzero(changed).tolist() == [39]


@BOTH
def test_an_abort_never_pays_from_any_step_under_any_discount(matcher):
    rng, demo = np.random.default_rng(0), toy_demo()
    for _ in range(200):
        stop = rng.integers(1, demo.steps + 1)
        track = demo.arrays["object_track"].copy()
        aborted = score(toy_episode(track[: stop + 1], "contact: effort"), demo, matcher)
        walk = rng.normal(0, 10 ** rng.uniform(-1, 2), (demo.steps - stop, 3))
        track[stop + 1 :, :3] = track[stop, :3] + walk.cumsum(axis=0)
        finished = score(toy_episode(track), demo, matcher)
        start, discount = rng.integers(1, stop + 1), rng.choice([0.5, 0.97, 1.0])
        low, high = (
            np.polynomial.polynomial.polyval(discount, episode["reward"][start:])
            for episode in (aborted, finished)
        )
        assert low < high
        assert not aborted.meta["success"]


@BOTH
@pytest.mark.parametrize("steps", [0, 1, 7, 20, 150])
def test_an_episode_of_any_length_is_scored_and_coupled(matcher, steps):
    demo = toy_demo()
    episode = toy_episode(track_of(np.linspace(0, 1, steps + 1)), "finished" if steps else "lost")
    reward, plan = score(episode, demo, matcher)["reward"], coupling(episode, demo, matcher)
    assert reward[0] == 0 and 0 <= reward.sum() <= 1
    assert plan.shape == (steps, demo.steps)
    assert plan.sum(axis=1) == pytest.approx(1)
