"""A residual on a base that steps from the last command, as an agent with free steering does."""

from types import SimpleNamespace

import numpy as np
import torch

from rl_robot.data.types import Action, Observation, Track
from rl_robot.policies import residual


def test_its_corrections_do_not_add_up(monkeypatch):
    monkeypatch.setattr(residual, "features", lambda *_: np.zeros((1, 1), np.float32))
    base = SimpleNamespace(
        steps_from_command=True,
        reset=lambda _: None,
        act=lambda seen: Action.from_vector(seen.commanded + 0.01 * np.eye(8)[1]),
    )
    limit = np.array([0.05, 0, 0, 0, 0, 0.2, 0])
    policy = residual.Residual(base, lambda *_: torch.ones(1, 2), None, limit, None)
    policy.reset(0)
    at, none = np.array([0.4, 0, 0.1, 0, 0, 0, 1, 1]), np.zeros(0)
    for _ in range(10):
        at = policy.act(Observation(0, 0, none, none, at[:7], 1, Track(*[0] * 5), at)).vector()
    np.testing.assert_allclose(at[:7], [0.45, 0.1, 0.1, 0, 0, np.sin(0.1), np.cos(0.1)], atol=1e-6)
