from dataclasses import replace

import numpy as np

from rl_robot.data.poses import difference
from rl_robot.data.types import Action
from rl_robot.policies.teleop import Drive, Supervised, Teleop
from tests.data.demonstrations import seen, settings

FORWARD = Drive(np.eye(6)[0], 0)


class Offset:
    """A residual policy that holds the base's pose, 1 cm to the left."""

    def reset(self, seed):
        pass

    def act(self, observation):
        base, residual = observation.commanded, 0.01 * np.eye(7)[1]
        return Action(base[:7] + residual, 1.0, {"base_action": base, "residual": residual})


def test_teleoperation_steps_from_the_last_command_and_holds_when_let_go():
    drives = iter([FORWARD._replace(gripper=-1), None])
    policy, first = Teleop(settings(speed=0.5), lambda: next(drives)), seen(0, 0)
    moved = policy.act(first)
    step = difference(moved.tool_pose, first.tool_pose)
    np.testing.assert_allclose(step, [0.12 * 0.5 / 10, 0, 0, 0, 0, 0], atol=1e-9)
    assert moved.gripper == 0
    held = policy.act(replace(first, commanded=moved.vector()))
    np.testing.assert_array_equal(held.vector(), moved.vector())


def test_an_intervention_is_flagged_and_stored_as_the_residual_that_was_sent():
    drives = iter([None, *[FORWARD] * 6, None])
    policy, first = Supervised(Offset(), settings(), lambda: next(drives)), seen(0, 0)
    actions = [policy.act(first) for _ in range(8)]
    assert [bool(action.notes["intervened"]) for action in actions] == [False, *[True] * 6, False]
    residuals = np.array([action.notes["residual"] for action in actions])
    np.testing.assert_allclose(residuals[:, 0], [0, 0.012, 0.024, 0.036, 0.048, 0.05, 0.05, 0])
    sent = [difference(action.tool_pose, first.tool_pose) for action in actions]
    np.testing.assert_allclose(sent, residuals[:, :6], atol=1e-9)
