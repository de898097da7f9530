"""One command's work, as the launcher hands it to every node.

Only the standard library is imported, since a launch file loads this under ROS's own Python.
"""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.runs.folder import RunFolder

VARIABLE = "RL_ROBOT_JOB"
"""The environment variable that carries it, so that no file outlives a killed run."""


@dataclass(frozen=True)
class Job:
    verb: str
    config: Config
    source: str = ""
    """The demonstration's file, or the bundle that holds it."""
    options: dict[str, Any] = field(default_factory=dict)
    """What the verb's own flags say."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(Path(self.config.run_dir or "."))

    @property
    def writes(self) -> bool:
        """Whether it needs the run folder's lock."""
        return self.verb in ("train", "eval", "record")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        return structure(cls, json.loads(text))
