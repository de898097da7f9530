"""`record` and `teach`: the operator drives, to show a task or to mark out the workspace."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
import yaml

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset, set_aside
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.files import write_atomically
from rl_robot.data.seeds import derive_seed
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.tidy import tidy
from rl_robot.robot.workspace import lowest_fingertip_m
from rl_robot.workflows.cameras import check_fixed
from rl_robot.workflows.stages import Attempt, Progress

OBJECT = "object.safetensors"
TAUGHT_MARGIN_M = 0.005

_log = logging.getLogger(__name__)


class Studio(Protocol):
    """The robot and its operator."""

    def make_ready(self, attempt: Attempt) -> None:
        """Takes the arm home, and has a simulator set the scene."""

    def ask(self, question: str, choices: Sequence[str]) -> tuple[str, list[int]]: ...

    def select(self, region: Sequence[int]) -> dict[str, Array] | None:
        """Tracks what is at a click, in a box, or else what `task.object` names.

        Returns `object_image` and `object_box`.
        """

    def drive(self, attempt: Attempt, question: str, *, from_home: bool) -> Episode | None:
        """None if the operator discards it, or it could not begin."""

    def save_video(self, episode: Episode, path: Path) -> None: ...

    def finish(self) -> None: ...


def load_object(root: Path) -> dict[str, Array] | None:
    """The object selected for a recording, which holds from one day to the next."""
    try:
        return safetensors.numpy.load_file(root / OBJECT) if (root / OBJECT).exists() else None
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"cannot read {root / OBJECT}; delete it and select the object again"
        ) from error


def record(config: Config, root: Path, studio: Studio, progress: Progress) -> dict[str, Any]:
    """Until the operator quits, or the folder holds `config.episodes`."""
    dataset, selected, tries = Dataset(root), load_object(root), 0
    while (count := len(dataset)) < config.episodes:
        index = int(dataset.paths()[-1].stem) + 1 if count else 0
        attempt = Attempt(index, derive_seed(config.seed, f"record {tries}", index))
        progress("recorded", count, 0, "")
        studio.make_ready(attempt)
        if config.task.object and not selected and not tries and (selected := studio.select([])):
            write_atomically(root / OBJECT, safetensors.numpy.save(selected))
        while True:
            choices = [*["confirm"] * bool(selected), "select", *["redo"] * bool(count), "quit"]
            question = (
                f"{count} recorded. Confirm to record another" if selected else "select the object"
            )
            decision, region = studio.ask(question, choices)
            if decision != "select":
                break
            if chosen := studio.select(region):
                selected = chosen
                write_atomically(root / OBJECT, safetensors.numpy.save(selected))
        if decision == "quit":
            break
        tries += 1
        if decision == "redo":
            studio.finish()
            set_aside(dataset.paths()[-1], root)
        elif episode := studio.drive(attempt, "recording: show the task", from_home=True):
            episode = episode.with_arrays(**selected or {})
            episode = episode.with_meta(index=index, teleoperated=True, labels="operator")
            dataset.commit(episode.with_meta(success=_usable(episode, config)))
            studio.save_video(episode, dataset.path(index))
            if not count:
                studio.finish()
                check_fixed(episode, dataset.path(index))
            if len(dataset) == config.episodes:  # no further round will put down what is held
                studio.make_ready(attempt)
    studio.finish()
    steps = [episode.steps for episode in dataset]
    return {"path": str(root), "episodes": len(steps), "transitions": sum(steps)}


def teach(config: Config, path: Path, studio: Studio) -> dict[str, Any]:
    """The workspace is the box that the tool has visited, and home is where it ends."""
    question = (
        "jog the tool to each side of the workspace, and down to the table; "
        "finish where every episode should begin"
    )
    visited: list[Array] = []
    while True:
        if episode := studio.drive(Attempt(0, 0), question, from_home=False):
            visited += list(episode["joint_position"])
            if episode.finished:
                break
    kinematics = Kinematics(config.robot)
    postures = [kinematics.forward(joints) for joints in visited]
    tool = np.array([posture.tool_pose[:3] for posture in postures])
    keys = ("model", "tool_offset_m", "fingertip_m")  # the box holds only for this tool
    arm = {key: value for key in keys if (value := getattr(config.robot, key)) is not None}
    settings = {
        "robot": {**arm, "home_deg": np.degrees(visited[-1]).round(2).tolist()},
        "safety": {
            "workspace_min_m": (tool.min(axis=0) - TAUGHT_MARGIN_M).round(3).tolist(),
            "workspace_max_m": (tool.max(axis=0) + TAUGHT_MARGIN_M).round(3).tolist(),
            "table_height_m": round(min(lowest_fingertip_m(kinematics, p) for p in postures), 3),
        },
    }
    write_atomically(path, yaml.safe_dump(settings, default_flow_style=None).encode())
    return {"path": str(path), **settings["robot"], **settings["safety"]}


def _usable(episode: Episode, config: Config) -> bool:
    """Says at once if training could not use it, while it is easy to do again."""
    try:
        if not episode.finished:
            raise UserError(f"it was stopped: {episode.meta['outcome']}")
        if not episode["object_track"][-1, 3]:
            raise UserError("the object is out of sight at its end")
        Demonstration(tidy(episode, config).arrays, config)
    except UserError as error:
        _log.warning(f"that episode is kept, but marked as failed: {error}")
        return False
    return True
