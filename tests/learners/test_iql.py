from functools import partial

import numpy as np
import pytest
import torch

from rl_robot.data.replay import Batch
from rl_robot.learners.bc import BehaviourCloning, Shapes
from rl_robot.learners.iql import ImplicitQ
from rl_robot.policies.network import make_network

SHAPES = Shapes(2, 1, partial(make_network, "mlp", [32], 0), torch.device("cpu"))


def test_the_losses_are_the_papers_and_only_the_critics_see_clipped_actions():
    torch.manual_seed(0)
    learner = ImplicitQ(SHAPES, 1e-3, 0.005, 0.7, 3.0, 1.2)
    nets, (state, following), action = learner.nets, torch.randn(2, 64, 2), 2 * torch.randn(64, 1)
    reward, discount = torch.randn(64), 0.99 * (torch.rand(64) < 0.7)
    pair = torch.cat([state, action.clip(-1, 1)], 1)
    gap = torch.minimum(*nets["target"](pair)[..., 0]) - nets["value"](state)[0, :, 0]
    wanted = reward + discount * nets["value"](following)[0, :, 0]
    normal = torch.distributions.Normal(nets["actor"](state)[0].tanh(), np.exp(-1.5))
    expected = {
        "critic_loss": sum(((q[:, 0] - wanted) ** 2).mean() for q in nets["critic"](pair)),
        "value_loss": ((0.7 - (gap < 0).float()).abs() * gap**2).mean(),
        "actor_loss": -((3 * gap).exp().clip(max=1.2) * normal.log_prob(action)[:, 0]).mean(),
    }
    torch.testing.assert_close(learner.losses(state, action, reward, discount, following), expected)


def test_bc_takes_the_mean_action_and_iql_the_rewarded_one():
    torch.manual_seed(0)
    action = np.resize(np.float32([0.6, -0.6]), (32, 1))
    state = np.zeros((32, 2), np.float32)
    batch = Batch(state, action, np.float32(action[:, 0] > 0), state[:, 0], state)
    learners = {
        0.0: BehaviourCloning(SHAPES, 0.01),
        0.55: ImplicitQ(SHAPES, 0.01, 0.1, 0.7, 3, 100),
    }
    for expected, learner in learners.items():
        for _ in range(200):
            learner.update(batch)
        assert learner.policy()(torch.zeros(1, 2)).tanh().item() == pytest.approx(
            expected, abs=0.05
        )
