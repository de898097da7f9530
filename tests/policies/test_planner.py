"""The planner on models that are set by hand: a point on a line, which an action moves."""

import numpy as np
import pytest
import torch

from rl_robot.config.compose import compose
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.policies.agent import load_agent
from rl_robot.policies.planner import Planner

SEARCH = ("horizon", "candidates", "iterations", "max_risk", "margin", "safe_set", "checks")
DEFAULTS = {key: compose(["method=safe_mpc"]).method[key] for key in SEARCH}


def linear(net, weights, bias):
    net.weights[0].copy_(
        torch.as_tensor(weights, dtype=torch.float32).view(net.weights[0][0].shape)
    )
    net.biases[0].copy_(torch.as_tensor(bias))


def on_a_line(wall=1e3, **settings):
    """Further right is better, all is in the safe set, and all past the wall violates."""
    spaces = Spaces((1,), np.float32([-3]), np.float32([3]))
    planner = Planner(spaces, [], 2, 0.99, **DEFAULTS | settings).requires_grad_(False)
    models = planner.models
    linear(models.dynamics, [[0, 0], [3, 0]], [0, -20])
    linear(models.violation, [10], -10.0 * wall)
    linear(models.value, [0.001], 0.5)
    linear(models.goal, [0], -9.0)
    linear(models.safe, [0], 9.0)
    return planner


def walk(planner, steps=8, seeds=(0,)):
    planner.begin([Ask(seed) for seed in seeds])
    places, held = [np.zeros((len(seeds), 1), np.float32)], []
    for _ in range(steps):
        acted = planner.act(places[-1])
        places.append(places[-1] + acted["action"])
        held.append(acted["held"])
    return np.array(places)[..., 0], np.array(held)


def test_the_defaults_stop_short_of_a_wall_that_is_crossed_with_the_checks_off():
    places, held = walk(on_a_line(wall=10))
    assert 3 < places.max() < 10 and not held.any()
    assert walk(on_a_line(wall=10, checks=False))[0].max() > 20


def test_it_keeps_a_margin_from_the_learned_edge_and_less_where_that_cannot_be_kept():
    planners = [on_a_line(wall=10, margin=margin, horizon=1) for margin in (3, 0)]
    wide, bare = (walk(planner)[0].max() for planner in planners)
    assert wide < 8 < bare < 10
    planner = on_a_line(wall=1.5)
    planner.tried[0] = 0
    places, held = walk(planner)
    assert places.max() < 0.5 and not held.any()


def test_the_margin_does_not_reach_the_risks_that_the_filter_asks_for():
    planners = [on_a_line(wall=3, margin=margin) for margin in (0, 3)]
    for planner in planners:
        planner.begin([Ask(0)])
    bare, wide = (p.risks(np.zeros((1, 1)), np.float32([[[0.9], [1]]]), 1) for p in planners)
    np.testing.assert_array_equal(bare, wide)


def test_one_particle_that_foresees_a_violation_rejects_the_plan():
    planner = on_a_line()
    planner.models.violation.biases[0][1] = -100.0
    assert walk(planner)[0].max() < 10


@pytest.mark.parametrize(("safe", "holds"), [(0.3, False), (0.2, True)])
def test_the_safe_sets_threshold_is_relaxed_five_times_and_then_it_holds_still(safe, holds):
    planner = on_a_line()
    planner.models.safe.biases[0].fill_(np.log(safe / (1 - safe)))
    places, held = walk(planner, 2)
    assert held.all() == held.any() == holds and (not places.any()) == holds


def test_the_limit_on_risk_is_never_relaxed():
    planner = on_a_line()
    linear(planner.models.violation, [0], float(np.log(0.21 / 0.79)))
    places, held = walk(planner, 2)
    assert held.all() and not places.any()


def test_holding_still_brakes_what_is_moving():
    planner = on_a_line(wall=-1e3)
    linear(planner.models.dynamics, [[0, 0], [3, 0]], [0.9, -20])
    planner.begin([Ask(0)])
    assert planner.act(np.zeros((1, 1), np.float32))["action"][0] == pytest.approx(-0.9)


def test_a_hold_that_cannot_stop_swerves_where_braking_would_slide_into_a_violation():
    spaces = Spaces((2,), np.float32([-1, -1]), np.float32([1, 1]))
    planner = Planner(spaces, [], 2, 0.99, **DEFAULTS).requires_grad_(False)
    linear(planner.models.dynamics, np.eye(4, k=-2) * [1, 3, 0, 0], [5, 0, -20, -20])
    linear(planner.models.goal, [0, 0], -9.0)
    linear(planner.models.safe, [0, 0], -9.0)
    for wall, action in ((1e3, [-1, 0]), (15, [0, -1])):
        linear(planner.models.violation, [10, 10], -10.0 * wall)
        planner.begin([Ask(0)])
        acted = planner.act(np.zeros((1, 2), np.float32))
        assert acted["held"].all() and acted["action"][0].tolist() == action


def test_a_hold_does_not_creep_into_a_violation():
    spaces = Spaces((1,), np.float32([-1]), np.float32([1]))
    planner = Planner(spaces, [], 2, 0.99, **DEFAULTS).requires_grad_(False)
    linear(planner.models.dynamics, [[0, 0], [1, 0]], [0.05, -20])
    linear(planner.models.goal, [0], -9.0)
    linear(planner.models.safe, [0], -9.0)
    for wall, way in ((1e3, 0), (0.15, -1)):
        linear(planner.models.violation, [100], -100.0 * wall)
        planner.begin([Ask(0)])
        acted = planner.act(np.zeros((1, 1), np.float32))
        assert acted["held"].all() and np.sign(acted["action"][0, 0]) == way


def test_a_logit_of_a_fifth_counts_as_the_goal():
    planner = on_a_line()
    linear(planner.models.safe, [0], -9.0)
    for logit, holds in ((0.2, False), (-0.2, True)):
        linear(planner.models.goal, [0], logit)
        assert walk(planner, 1)[1].item() == holds


def test_no_plan_goes_past_the_actions_of_the_data():
    planner = on_a_line()
    planner.tried[1] = 0.5
    assert np.diff(walk(planner)[0][:, 0]).max() == pytest.approx(1.5)


def test_an_episode_is_the_same_alone_among_others_and_from_stored_weights():
    planner = on_a_line(wall=10)
    together = walk(planner, seeds=(3, 4))[0]
    alone = walk(load_agent(planner.to_weights()), seeds=(4,))[0]
    np.testing.assert_allclose(alone[:, 0], together[:, 1], atol=1e-4)
