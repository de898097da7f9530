"""Play: actions that are noise, and that change slowly enough to get somewhere."""

from collections.abc import Sequence

import numpy as np

from rl_robot.config.schema import SteeringConfig
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.agent import Agent
from rl_robot.policies.drift import Drift
from rl_robot.policies.steering import FREE_M, object_column

BESIDE_M, CLEAR_M = 0.12, 0.09
"""How far from the object the tool aims to come down, and the least that will do."""
LOW_M, OVER_M = 0.035, 0.1
"""Heights at which the tool meets the object's side, and at which it passes over."""
SPRING_M, PULL = np.array([0.07, 0.07, 0.03]), 0.8
"""A distance of one spring adds one unit to the action, up to the pull."""


class Wander(Agent):
    def __init__(self, spaces: Spaces, correlation: float = 0.8, std: float = 0.7) -> None:
        super().__init__(spaces, correlation=correlation, std=std)
        self._kept, self._std = correlation, std

    def begin(self, asks: Sequence[Ask]) -> None:
        self._drift = Drift(asks, self.spaces.low.size, self._kept)

    def act(self, observations: Array) -> dict[str, Array]:
        return {"action": self.actions(self._std * self._drift.step())}


class Nudge(Wander):
    """Wanders with the arm's tool, drawn towards the object as the camera sees it.

    To press on the object would stop the arm, so the tool comes down only beside it.
    `origin_m` is where the object's features are zero, and the least height, from the tool's zero.
    """

    def __init__(self, spaces: Spaces, origin_m: Sequence[float], column: int) -> None:
        super().__init__(spaces, std=0.5)
        self.settings = {"origin_m": origin_m, "column": column}
        self._origin_m, self._column = np.array(origin_m), column

    def begin(self, asks: Sequence[Ask]) -> None:
        super().begin(asks)
        angles = np.array([rng.uniform(0, 2 * np.pi) for rng in self._drift.rngs])
        self._beside_m = BESIDE_M * np.column_stack([np.cos(angles), np.sin(angles)])
        self._object_m = np.zeros((len(asks), 2))

    def act(self, observations: Array) -> dict[str, Array]:
        action, seen = super().act(observations)["action"], observations[:, -1] > 0
        self._object_m[seen] = FREE_M * observations[seen, self._column :][:, :2]
        away_m = FREE_M * observations[:, :3] - self._origin_m
        away_m[:, :2] -= self._object_m
        high = away_m[:, 2] > LOW_M
        over = high & (np.linalg.norm(away_m[:, :2], axis=1) < CLEAR_M)
        away_m[high, :2] -= self._beside_m[high]
        away_m[over, 2] -= OVER_M
        action[~high, 2] /= 3  # or it would climb onto the object
        action[:, :3] -= (away_m / SPRING_M).clip(-PULL, PULL)
        return {"action": action.clip(-1, 1)}


def player(spaces: Spaces, steering: SteeringConfig, demo: Demonstration | None) -> Agent:
    """Of the demonstration, free play takes only how low the tool may go."""
    free = not steering.guided and steering.sees_tool and all(steering.limit[:3])
    if demo is None or demo.pixels or not free:
        return Wander(spaces)
    tool_m = demo.arrays["tool_pose"][:, :3]
    origin_m = np.append(demo.path[0, :2], tool_m[:, 2].min()) - tool_m[0]
    return Nudge(spaces, origin_m.tolist(), object_column(demo))
