"""A demonstration and episodes made of plain arrays, for tests that need no simulator."""

import numpy as np

from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import FINISHED, Episode

POSE = [0.4, 0.0, 0.1, 0.0, 0.0, 0.0, 1.0]


def track_of(progress):
    """An object that slides 80 pixels as `progress` goes from 0 to 1."""
    return np.array([[100 + 80 * share, 120, 0, 1, 0] for share in progress], float)


def toy_demo(steps=20):
    arrays = {
        "stamp": np.arange(steps + 1) / 10,
        "action": np.tile([*POSE, 1.0], (steps + 1, 1)),
        "tool_pose": np.tile(POSE, (steps + 1, 1)),
        "object_track": track_of(np.linspace(-1, 1, steps + 1).clip(0)),
        "object_image": np.zeros((240, 320, 3), np.uint8),
        "object_box": np.array([90, 110, 20, 20]),
    }
    return Demonstration(arrays, Config())


def toy_episode(track, outcome=FINISHED, residual=0.0):
    rows = len(track)
    action = np.tile([*POSE, 1.0], (rows, 1))
    arrays = {
        "observation": np.hstack([action, track]),
        "action": action,
        "reward": np.zeros(rows),
        "discount": np.append(np.ones(rows - 1), 0.0),
        "residual": np.zeros((rows, 7)) + residual,
        "object_track": track,
    }
    return Episode(arrays, {"outcome": outcome})
