"""`fork_from=RUN`: a new run that begins from another's state."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.data.files import write_atomically
from rl_robot.runs.folder import RunFolder


def parent_of(path: Path) -> tuple[RunFolder, Path]:
    """The run that `fork_from` names, itself or by one of its checkpoints, and that checkpoint."""
    parent = RunFolder(path.parent.parent if path.is_file() else path)
    if path.is_file() and path.parent != parent.checkpoint.parent:
        raise UserError(f"fork_from={path} is neither a run nor one of its checkpoints")
    if not parent.config.is_file():
        raise UserError(f"fork_from={path} {'is not a run' if path.exists() else 'does not exist'}")
    if not (checkpoint := path if path.is_file() else parent.checkpoint).is_file():
        raise UserError(f"fork_from={path} has no checkpoint yet")
    return parent, checkpoint


def starting_settings(path: Path, verb: str) -> Settings:
    """The parent's, but for where it ran. A fork of `train` has its parent's episodes as data."""
    parent, defaults = parent_of(path)[0], asdict(Config())
    settings = read_settings(parent.config)
    if verb == "train" and settings.get("method"):
        raise UserError(f"{parent.root} is a method's run; to learn on top of it, give base={path}")
    if verb != "train" and not settings.get("method"):
        raise UserError(f"{parent.root} is a run of train; fork it with train, or give it as data=")
    own = ["run_dir", "fork_from", "demo", "ray", "log", *["data"] * (verb == "pretrain")]
    if verb == "train":
        own += ["reward_demo", "human", "episodes"]
        settings["data"] = [str(parent.root), *[str(parent.earlier)] * parent.earlier.is_dir()]
    return settings | {key: defaults[key] for key in own}


def take(config: Config, folder: RunFolder) -> RunFolder:
    """Copies the parent's state, so that the parent may go on, or go. Returns the parent."""
    from rl_robot.runs import origin
    from rl_robot.runs.checkpoints import load_checkpoint

    parent, checkpoint = parent_of(Path(str(config.fork_from)).expanduser().resolve())
    content, state = checkpoint.read_bytes(), load_checkpoint(checkpoint)
    at = f"step {state['step']}" if "step" in state else f"episode {state.get('episodes')}"
    origin.record_parent(folder, parent, at, content)
    write_atomically(folder.parent.config, parent.config.read_bytes())
    write_atomically(folder.parent.checkpoint, content)
    return parent


def inherit(
    load: Callable[[dict[str, Any], Config], None], config: Config, folder: RunFolder
) -> None:
    """`load` is given the parent's checkpoint and settings."""
    from rl_robot.runs.checkpoints import fitting, load_checkpoint

    parent = structure(Config, read_settings(folder.parent.config))
    with fitting(f"fork_from={config.fork_from}"):
        load(load_checkpoint(folder.parent.checkpoint), parent)
