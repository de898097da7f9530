import numpy as np
import torch

from rl_robot.data.replay import Batch
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.learners.intrinsic import Diayn
from rl_robot.learners.skills import SkillLearner
from rl_robot.policies.skilled import Skilled

CORNERS = np.float32([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def test_each_skill_comes_to_head_for_the_states_that_tell_it_apart():
    """An action is the next state. In the data, each skill only leans towards its corner."""
    torch.manual_seed(0)
    rng, zeros = np.random.default_rng(0), np.zeros(64, np.float32)
    agent = Skilled(Spaces((2,), -np.ones(2), np.ones(2)), 4, 0, 32, 0, 0.0)
    learner = SkillLearner(agent, Diayn(2, 4, 32), lr=3e-3, tau=0.04)
    for index in range(400):
        codes = np.eye(4, dtype=np.float32)[rng.integers(4, size=64)]
        action = np.float32(0.3 * codes @ CORNERS + rng.normal(0, 0.6, (64, 2))).clip(-1, 1)
        start, reached = (np.hstack([state, codes]) for state in (0 * action, action))
        learner.update(Batch(start, action, zeros, zeros, reached), index, rng)
    agent.begin([Ask(0, skill=skill) for skill in range(4)])
    assert (agent.act(np.zeros((4, 2)))["action"] * CORNERS).min() > 0.3
