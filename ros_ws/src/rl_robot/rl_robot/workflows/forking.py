"""`fork_from=RUN`: a new run that begins from another's state."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rl_robot.config.compose import Settings, read_settings
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.data.files import write_atomically
from rl_robot.runs.folder import RunFolder

if TYPE_CHECKING:
    from rl_robot.workflows.method import Method


def parent_of(path: Path) -> tuple[RunFolder, Path]:
    """The run that `fork_from` names, itself or by one of its checkpoints, and that checkpoint."""
    parent = RunFolder(path.parents[1] if path.is_file() else path)
    if not parent.config.is_file():
        raise UserError(f"fork_from={path} {'is not a run' if path.exists() else 'does not exist'}")
    if not (checkpoint := path if path.is_file() else parent.checkpoint).is_file():
        raise UserError(f"fork_from={path} has no checkpoint yet")
    return parent, checkpoint


def starting_settings(path: Path, pretraining: bool) -> Settings:
    """The parent's, but for where it ran and what it began from."""
    settings = read_settings(parent_of(path)[0].config)
    own = ("run_dir", "fork_from", "ray", "log", *["data"] * pretraining)
    return {**settings, **{key: asdict(Config())[key] for key in own}}


def take(config: Config, folder: RunFolder) -> None:
    """Copies what the new run needs, so that the parent may go on, or go."""
    parent, checkpoint = parent_of(Path(str(config.fork_from)))
    write_atomically(folder.parent.checkpoint, checkpoint.read_bytes())
    write_atomically(folder.parent.config, parent.config.read_bytes())
    if parent.demo.is_file():
        folder.columns.mkdir(parents=True, exist_ok=True)
        write_atomically(folder.demo, parent.demo.read_bytes())


def inherit(method: "Method", config: Config, folder: RunFolder) -> None:
    from rl_robot.runs.checkpoints import load_checkpoint

    parent = structure(Config, read_settings(folder.parent.config))
    try:
        method.inherit(load_checkpoint(folder.parent.checkpoint)["method"], parent)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"fork_from={config.fork_from} does not fit this run: {error}") from error
