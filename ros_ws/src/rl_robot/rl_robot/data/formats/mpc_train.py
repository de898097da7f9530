"""Writes the episodes that ExORL's `train_mpc.py` reads. `formats.npz` reads them back."""

import json
from pathlib import Path

import numpy as np

from rl_robot.data.episode import Episode
from rl_robot.data.types import Array

BOUNDS = "action_bounds.json"
"""Beside the episodes: what their actions of -1 and 1 stand for, where that is known."""


def write(episode: Episode, index: int, folder: Path) -> None:
    """Every array has T+1 rows, and all but `constraint` and `done` have columns."""
    rows, action = episode.steps + 1, episode["action"].astype(np.float32)
    if bounds := episode.meta.get("action_bounds"):
        low, high = np.array(bounds, np.float32)
        action[1:] = (2 * (action[1:] - low) / (high - low) - 1).clip(-1, 1)
    elif np.abs(action).max() > 1:
        raise ValueError("its actions go past 1, and only 'collect' records what bounds them")
    if index == 0 and bounds:
        (folder / BOUNDS).write_text(json.dumps(bounds))
    elif bounds != read_bounds(folder):
        raise ValueError("its actions have other bounds than those of the episodes before it")
    arrays = {
        "observation": episode["observation"],
        "action": action,
        **{key: episode[key].astype(np.float32)[:, None] for key in ("reward", "discount")},
        "constraint": episode.arrays.get("constraint", np.zeros(rows)).astype(bool),
        "done": np.arange(rows) == episode.steps,
    }
    path = folder / f"episode_{index}_{episode.steps}.npz"
    np.savez_compressed(path, allow_pickle=False, **arrays, **_skill(episode))


def read_bounds(folder: Path) -> list[list[float]] | None:
    return json.loads((folder / BOUNDS).read_bytes()) if (folder / BOUNDS).is_file() else None


def _skill(episode: Episode) -> dict[str, Array]:
    if "skills" not in episode.meta:
        return {key: episode[key] for key in ("skill", "z") if key in episode.arrays}
    code = np.arange(episode.meta["skills"]) == episode.meta["skill"]
    return {"skill": np.tile(code.astype(np.float32), (episode.steps + 1, 1))}
