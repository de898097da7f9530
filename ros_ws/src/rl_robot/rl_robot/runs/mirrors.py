"""Optional copies of the metrics in Weights & Biases and TensorBoard.

`metrics.jsonl` is the record. A mirror on disk is written afresh from it at every start, since a
kill loses whatever these tools had buffered; the W&B server says itself how far it got.
"""

import os
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from rl_robot.config.extras import require
from rl_robot.config.schema import LogConfig
from rl_robot.data.files import write_atomically
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import Mirror, Row

WANDB_TIMEOUT_S = 30.0


def open_mirrors(folder: RunFolder, log: LogConfig, settings: Mapping[str, Any]) -> list[Mirror]:
    """The mirrors that are switched on. Each starts when a `MetricsLog` first hands it rows."""
    mirrors: list[Mirror] = []
    if log.wandb_project:
        mirrors.append(WandbMirror(folder.root, log.wandb_project, log.wandb_offline, settings))
    if log.tensorboard:
        require("tensorboard", "tensorboard")
        mirrors.append(TensorBoardMirror(folder.root / "tensorboard"))
    return mirrors


class WandbMirror:
    """One W&B run for the life of a run folder. Its step is the row's number in the metrics."""

    def __init__(
        self, root: Path, project: str, offline: bool, settings: Mapping[str, Any]
    ) -> None:
        self._root = root.resolve()
        self._project = project
        self._offline = offline
        self._settings = dict(settings)
        self._run: Any = None
        self._held = 0

    def catch_up(self, rows: Sequence[Row]) -> None:
        if self._run is None:
            self._start()
        for row in rows[self._held :]:
            values = {**_scalars(row), "episode": _x(row, self._held)}
            self._run.log(values, step=self._held, commit=True)
            self._held += 1

    def close(self) -> None:
        if self._run is not None:
            self._run.finish()

    def _start(self) -> None:
        os.environ["WANDB_ERROR_REPORTING"] = "false"  # Read on import, and by W&B's own process.
        import wandb

        id_path = self._root / "wandb" / "run_id"
        if not id_path.exists():
            write_atomically(id_path, secrets.token_hex(6).encode())
        run_id = id_path.read_text().strip()
        for superseded in id_path.parent.glob(f"offline-run-*-{run_id}*"):
            shutil.rmtree(superseded)
        self._run = wandb.init(
            project=self._project,
            name=self._root.name,
            id=run_id,
            dir=self._root,
            config=self._settings,
            mode="offline" if self._offline else None,
            resume=None if self._offline else "allow",
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                silent=self._offline,
                init_timeout=WANDB_TIMEOUT_S,
                finish_timeout=WANDB_TIMEOUT_S,
                x_disable_stats=True,  # Its system monitor would be one more process to run.
            ),
        )
        self._run.define_metric("*", step_metric="episode")
        self._held = self._run.step


class TensorBoardMirror:
    """An event file whose step is the episode. It needs neither torch nor TensorFlow."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._file: IO[bytes] | None = None
        self._held = 0

    def catch_up(self, rows: Sequence[Row]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = []
        if self._file is None:
            self._directory.mkdir(parents=True, exist_ok=True)
            for superseded in self._directory.glob("events.out.tfevents.*.rl_robot"):
                superseded.unlink()
            name = f"events.out.tfevents.{time.time_ns()}.rl_robot"
            self._file = (self._directory / name).open("wb")
            events.append(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in rows[self._held :]:
            event = Event(wall_time=time.time(), step=_x(row, self._held))
            for tag, value in _scalars(row).items():
                event.summary.value.add(tag=tag, simple_value=value)
            events.append(event)
            self._held += 1
        for event in events:
            RecordWriter(self._file).write(event.SerializeToString())
        self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _x(row: Row, number: int) -> int:
    """An offline run counts updates, where an online one counts episodes."""
    return int(row.get("step") or row.get("episode", number))


def _scalars(row: Row) -> dict[str, float]:
    """A row's numbers and flags, under names such as `train/return`."""
    return {
        f"{row['kind']}/{key}": float(value)
        for key, value in row.items()
        if key != "episode" and isinstance(value, int | float)
    }
