import math

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from rl_robot.learners.intrinsic import Aps, Diayn, Reached, Smm

RNG = np.random.default_rng(0)
STATES = torch.tensor([[3.0, 4.0], [0.0, 0.5], [6.0, 8.0]])
REACHED = Reached(STATES, STATES / 10, torch.eye(2)[[0, 1, 1]])
TOLD = [math.log(0.8 * 2), math.log(0.2 * 2), math.log(0.2 * 2)]


def believing(reward):
    """Its classifier always says 80% for skill 0, and any decoder always gives zero."""
    with torch.no_grad():
        for part in reward.parameters():
            part.zero_()
        reward.reader.biases[-1][0, 0] = torch.tensor([0.8, 0.2]).log()
    return reward


def test_diayn_pays_the_log_of_the_classifiers_gain_over_chance():
    paid = believing(Diayn(2, 2, 4)).pay(REACHED, RNG)
    assert paid.reward.tolist() == pytest.approx(TOLD)
    assert paid.loss.item() == pytest.approx(-np.log([0.8, 0.2, 0.2]).mean())


@pytest.mark.parametrize(
    ("goal", "prior"), [([0, 0], [-math.log(5), 0, -math.log(10)]), ([], [0, 0, 0])]
)
def test_smm_adds_the_prior_the_error_and_the_classifiers_gain_row_by_row(goal, prior):
    reward = believing(Smm(2, 2, 4, np.array(goal), 2.0, 0.5)).pay(REACHED, RNG).reward
    error = np.array([0.25, 0.0025, 1.0])
    assert reward.shape == (3,) and not reward.requires_grad
    assert reward.tolist() == pytest.approx(2 * np.array(prior) + 0.5 * error + TOLD, abs=1e-6)


def test_the_best_skill_has_the_best_mean_and_has_been_tried():
    reached = REACHED._replace(codes=torch.eye(3)[[0, 1, 1]])
    assert Diayn(2, 3, 4).best_code(reached, torch.tensor([-3.0, -2, -2])).tolist() == [0, 1, 0]


def aps_batch():
    torch.manual_seed(0)
    aps, states = Aps(5, 3, 16), torch.randn(200, 5)
    outputs = aps.reader(states)[0].detach().numpy()
    codes = torch.nn.functional.normalize(torch.randn(200, 3), dim=1)
    return aps, Reached(states, states, codes), outputs / np.linalg.norm(outputs, axis=1)[:, None]


def test_aps_pays_alignment_and_distance_to_twelve_neighbours():
    aps, reached, features = aps_batch()
    distance = KDTree(features).query(features, 13)[0][:, 1:].mean(1)
    expected = (features * reached.codes.numpy()).sum(1) + np.log1p(distance / distance.mean())
    assert aps.pay(reached, RNG).reward.numpy() == pytest.approx(expected, abs=1e-3)


def test_aps_recovers_the_task_behind_a_reward():
    aps, reached, features = aps_batch()
    rewards = torch.from_numpy(features @ np.float32([0.6, 0, -0.8]) * 7 - 100)
    assert aps.best_code(reached, rewards).tolist() == pytest.approx([0.6, 0, -0.8], abs=0.05)
