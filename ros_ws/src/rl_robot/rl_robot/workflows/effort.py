"""Effort thresholds: what a replay of the demonstration measured, plus a margin."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.files import write_atomically
from rl_robot.robot.models import MODELS


def effort_path(demo: Path) -> Path:
    return demo / "effort.json" if demo.is_dir() else demo.with_suffix(".effort.json")


def save_efforts(config: Config, demo: Path, shown: Demonstration, replayed: Episode) -> None:
    record = {
        "of": _subject(config, shown),
        "speed": config.robot.speed,
        "min_nm": replayed["joint_effort"].min(axis=0).tolist(),
        "max_nm": replayed["joint_effort"].max(axis=0).tolist(),
    }
    write_atomically(effort_path(demo), json.dumps(record, indent=1).encode())


def with_effort_limits(config: Config, demo: Path, shown: Demonstration) -> Config:
    """Thresholds that are set stay. A real arm must have had a replay at this speed or more."""
    if config.safety.effort_max_nm is not None:
        return config
    path, robot = effort_path(demo), config.robot
    rated = np.array(MODELS[robot.model].rated_effort_nm)
    margin = config.safety.effort_margin * rated
    try:
        record: Any = json.loads(path.read_bytes()) if path.exists() else {"of": None}
        if record["of"] == _subject(config, shown) and record["speed"] >= robot.speed:
            low = np.maximum(record["min_nm"] - margin, -rated).round(2).tolist()
            high = np.minimum(record["max_nm"] + margin, rated).round(2).tolist()
            safety = replace(config.safety, effort_min_nm=low, effort_max_nm=high)
            return replace(config, safety=safety)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"cannot read {path}; replay the demonstration again") from error
    if not config.simulated:
        raise UserError(
            "the effort thresholds come from a replay of this demonstration: first run "
            f"'rl-robot replay {demo} robot=kinova robot.speed={robot.speed}' with your workspace"
        )
    return config


def _subject(config: Config, shown: Demonstration) -> list[str]:
    """A recording's chosen demonstration changes as episodes are added or done again."""
    path = hashlib.sha256(shown.source["action"].round(5).tobytes()).hexdigest()[:16]
    return [config.robot.driver, config.robot.model, path]
