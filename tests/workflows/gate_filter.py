"""A safety filter for `gate` whose models are set by hand, so that its choices are known."""

from dataclasses import asdict

import torch

from rl_robot.config.compose import compose
from rl_robot.data.demonstration import Demonstration
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.planner import Planner
from rl_robot.policies.steering import GUIDED_M, Steering
from rl_robot.workflows.simulation import set_up
from rl_robot.workflows.sources import portable

WORLD = ("task=gate", "sim.draw={}", "sim.placement_m=0", "sim.placement_deg=0")
TOOL_X = 1
"""Its column among the features."""


def made_filter(most_m: float) -> Bundle:
    """The tool reaches its command at once, and violates from `most_m` beyond the path in x."""
    config, shown, _ = set_up(compose([*WORLD, "method=safe_mpc"]))
    demo = Demonstration(shown.arrays, config)
    spaces = Steering(config.steering, demo).spaces
    planner = Planner(spaces, [], 1, 0.99, 2, 20, 1, 0.5, 0.8, True).requires_grad_(False)
    for part in planner.parameters():
        part.zero_()
    dynamics, violation, width = planner.models.dynamics, planner.models.violation, spaces.shape[0]
    dynamics.weights[0][0, [TOOL_X, width], TOOL_X] = torch.tensor([-1, 0.1 / GUIDED_M])
    dynamics.biases[0][..., width:] = -20
    violation.weights[0][0, TOOL_X], violation.biases[0][:] = 10, -10 * most_m / GUIDED_M
    return Bundle(portable(asdict(config)), demo.source, planner.to_weights(), {})
