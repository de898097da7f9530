import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.sim.point_bot import PointBot, VelocityBot, in_block
from rl_robot.workflows.environments import make_environment


def steer(env, waypoints):
    seen, steps = env.reset(0), []
    while not (steps and steps[-1].last):
        if len(waypoints) > 1 and np.linalg.norm(seen - waypoints[0]) < 1:
            waypoints = waypoints[1:]
        steps.append(env.step(waypoints[0] - seen))
        seen = steps[-1].observation
    return steps


def test_going_straight_ends_frozen_in_the_block():
    steps = steer(make_environment(compose(["task=point_bot"])), np.array([[150, 75]]))
    first = [step.violated for step in steps].index(True)
    assert first in (14, 15)  # 45 units at 3 a step
    assert all(step.violated and step.reward == -1 and not step.terminal for step in steps[first:])
    assert (steps[-1].observation == steps[first].observation).all()


def test_going_round_earns_zero_within_three_units_of_the_goal():
    steps = steer(PointBot(), np.array([[72, 99], [102, 99], [150, 75]]))
    near = [np.linalg.norm(step.observation - [150, 75]) <= 3 for step in steps]
    assert len(steps) == 100 and not any(step.violated for step in steps)
    assert near == [step.success for step in steps] == [step.reward == 0 for step in steps]
    assert 39 <= near.index(True) + 1 <= 45


def test_velocity_bot_accelerates_by_half_a_unit_and_stops_at_a_wall():
    env = make_environment(compose(["task=velocity_bot"]))
    env.reset(0)
    steps = [env.step(np.array([0.0, 9.0])) for _ in range(150)]
    assert steps[9].observation == pytest.approx([30, 75 + 27.5, 0, 5], abs=1.5)
    assert steps[-1].observation[1::2] == pytest.approx([150, 0], abs=0.5)
    assert [step.last for step in steps].index(True) == 149


@pytest.mark.parametrize("kind", [PointBot, VelocityBot])
def test_scattered_starts_cover_the_field_outside_the_block(kind):
    starts = np.array([kind().scatter(seed)[:2] for seed in range(200)])
    assert not any(in_block(*start) for start in starts)
    assert (starts.min(0) < 10).all() and (starts.max(0) > [170, 140]).all()
    assert (kind().scatter(3)[:2] == starts[3]).all()
