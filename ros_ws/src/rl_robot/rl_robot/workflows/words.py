"""What a command's words name: its folder, and the settings that it starts from."""

import time
from collections.abc import Sequence
from pathlib import Path

from rl_robot.config.compose import data_words
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import under
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.schema import Config
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import forking
from rl_robot.workflows.sources import base_defaults, data_defaults


def named_path(words: Sequence[str], key: str) -> Path | None:
    named = [word.removeprefix(f"{key}=") for word in words if word.startswith(f"{key}=")]
    return Path(named[-1]).expanduser().resolve() if named else None


def names(words: Sequence[str], key: str) -> bool:
    return any(word.startswith(f"{key}=") for word in words)


def refuse(words: Sequence[str], keys: Sequence[str], where: str) -> None:
    """Settings that would be ignored. Only words count, since a stored run has every key."""
    for word in words:
        if under(word.lstrip("+").partition("=")[0], keys):
            raise UserError(f"{word} means nothing {where}")


def starting_settings(words: Sequence[str], base: Path | None, verb: str = "train") -> Settings:
    """A new run is like its parent, or the data that it starts with, or else its base."""
    if parent := named_path(words, "fork_from"):
        return forking.starting_settings(parent, verb)
    settings = data_defaults(data_words(words))
    if base is None:
        if names(words, "demo"):  # whose own replay gives the effort thresholds
            settings.pop("safety", None)
        return settings
    from rl_robot.policies.bundle import Bundle

    theirs = base_defaults(Bundle.load(base).settings)
    return {**(settings or theirs), "safety": theirs["safety"]}  # it is the base that moves


def stored_in(root: Path) -> Settings | None:
    path = RunFolder(root).config
    return read_settings(path) if path.is_file() else None


def new_folder(config: Config, name: str = "") -> Path:
    if config.run_dir is not None:
        raise UserError("give run_dir on the command line, not in a settings file")
    name = "".join(letter if letter.isalnum() else "_" for letter in name or config.task.name)[:40]
    while (root := Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}").resolve()).exists():
        time.sleep(0.5)
    return root
