"""Runs a policy for one episode, and records it."""

import numpy as np

from rl_robot.control.env import RobotEnv
from rl_robot.data.episode import Episode
from rl_robot.data.types import NS_PER_S, Action, Policy


def run_episode(env: RobotEnv, policy: Policy, seed: int) -> tuple[Episode, int]:
    """Runs the episode that `env` has begun. Also returns the clock's reading at `stamp` 0."""
    policy.reset(seed)
    first = env.observation
    observations, executed = [first], [np.array([*first.tool_pose, first.gripper])]
    actions: list[Action] = []
    while env.outcome is None:
        action = policy.act(observations[-1])
        env.step(action.vector())
        if env.observation is not observations[-1]:  # a lost sensor leaves nothing to record
            actions.append(action)
            observations.append(env.observation)
            executed.append(env.observation.commanded)
    rows = len(observations)
    arrays = {
        "observation": np.array([row.vector() for row in observations]),
        "action": np.array(executed),
        "reward": np.zeros(rows),
        "discount": np.append(np.ones(rows - 1), 0.0),
        "base_action": np.array([executed[0], *(taken.vector() for taken in actions)]),
        "residual": np.zeros((rows, 7)),
        "stamp": np.array([row.stamp_ns - first.stamp_ns for row in observations]) / NS_PER_S,
        "frame_stamp": np.array([row.frame_stamp_ns - first.stamp_ns for row in observations])
        / NS_PER_S,
        "intervened": np.zeros(rows, bool),
        "constraint": np.zeros(rows, bool),
    }
    for key in ("joint_position", "joint_effort", "tool_pose", "gripper", "object_track"):
        arrays[key] = np.array([getattr(row, key) for row in observations], dtype=float)
    if first.image_features.size:
        arrays["image_features"] = np.array([row.image_features for row in observations])
    for key in actions[0].notes if actions else ():
        notes = [taken.notes[key] for taken in actions]
        reset = arrays[key][0] if key in arrays else np.zeros_like(notes[0])
        arrays[key] = np.array([reset, *notes])
    episode = Episode(arrays, {"outcome": env.outcome})
    arrays["constraint"][-1] = not episode.finished and not episode.interrupted
    return episode, first.stamp_ns
