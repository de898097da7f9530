"""What a command's words name: its folder, and the settings that it starts from."""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from rl_robot.config.compose import data_words
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import under
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.resources import resource
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.runs.folder import RunFolder, bundle_in
from rl_robot.workflows import forking
from rl_robot.workflows.sources import base_defaults, data_defaults


def given(words: Sequence[str], key: str) -> str | None:
    """The text of the last word for a key."""
    named = [word.removeprefix(f"{key}=") for word in words if word.startswith(f"{key}=")]
    return named[-1] if named else None


def names(words: Sequence[str], key: str) -> bool:
    return given(words, key) is not None


def named_path(words: Sequence[str], key: str) -> Path | None:
    if (text := given(words, key)) == "":  # as an unset variable leaves it; it is not "."
        raise UserError(f"{key}= needs a path")
    return None if text is None or text == "null" else Path(text).expanduser().resolve()


def named_base(words: Sequence[str], stored: Settings | None) -> tuple[list[str], Path | None]:
    """The words with `base=RUN` as the settings that stand for it, and that run's bundle."""
    name = given(words, "base")
    if not name or ("/" not in name and resource("configs", "base", f"{name}.yaml").is_file()):
        return list(words), None
    path, others = Path(name).expanduser(), [w for w in words if not w.startswith("base=")]
    if folder := bundle_in(path):
        from rl_robot.policies.bundle import Bundle

        digest = Bundle.load(folder).digest
        return [*others, "base=bundle", f"base.digest={digest}"], folder.resolve()
    if stored and "digest" in structure(Config, stored).base and not path.exists():
        return others, None  # a resume, which has its own copy
    if "/" in name or RunFolder(path).config.is_file():
        raise UserError(f"base={path} {'has no policy' if path.exists() else 'does not exist'}")
    return list(words), None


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
    unique = secrets.token_hex(2)  # for commands that begin in the same second
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{unique}").resolve()
