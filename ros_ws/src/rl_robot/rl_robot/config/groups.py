"""The files of `configs/GROUP/`, and of the user's own config folder, as Hydra composes them."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.plugins import kind
from rl_robot.config.reading import Settings, read_settings, read_text
from rl_robot.config.resources import resource

GROUPS = ("task", "robot", "camera", "base", "reward", "explorer", "learner", "method")
_DEFAULTED = tuple(group for group in GROUPS if group != "method")


def own_folder(config_dir: str | None) -> Path | None:
    if config_dir is not None and not Path(config_dir).expanduser().is_dir():
        raise UserError(f"the config folder {config_dir} does not exist")
    return None if config_dir is None else Path(config_dir).expanduser().resolve()


def choose(group: str, name: str, own: Path | None) -> Path:
    """The file for `group=name`. The user's own hides a shipped one of that name."""
    folders = filter(None, [resource("configs"), own])
    files = {path.stem: path for folder in folders for path in folder.glob(f"{group}/*.y*ml")}
    if name not in files:
        raise unknown(group, name, files)
    return files[name]


def is_repeated(path: Path, settings: Settings) -> bool:
    """A shipped choice that is in force, such as `robot=kinova`, must not undo a run's values."""
    return path.parents[1] == resource("configs") and _same_plugins(_nested(path), settings)


def compose_groups(files: Mapping[str, Path], own: Path | None, alone: bool = False) -> Settings:
    """Hydra's composition of the files, and unless `alone` of the other groups' defaults."""
    import hydra
    from hydra.core.config_store import ConfigStore
    from omegaconf import OmegaConf

    overrides = [f"{group}=_chosen_" for group in files]
    overrides += [f"~{group}" for group in _DEFAULTED if alone and group not in files]
    if own is not None:
        overrides.append(f"hydra.searchpath=[{json.dumps(f'file://{own}', ensure_ascii=False)}]")
    chosen = {group: _read_group(path) for group, path in files.items()}
    try:
        for group, (package, settings) in chosen.items():
            ConfigStore.instance().store("_chosen_", settings, group, package)
        with hydra.initialize_config_dir(str(resource("configs")), version_base=None):
            tree = OmegaConf.to_container(hydra.compose("config", overrides), resolve=False)
    except Exception as error:  # Hydra and OmegaConf share no base class
        raise UserError(f"cannot compose the settings: {error}") from error
    return {str(key): value for key, value in dict(tree or {}).items()}  # type: ignore[arg-type]


@cache
def shipped() -> list[Settings]:
    """What each of our own group files sets."""
    return [_nested(path) for group in GROUPS for path in resource("configs", group).glob("*.yaml")]


def _read_group(path: Path) -> tuple[str, Settings]:
    """The package that a group's file fills, which is the group unless a header says otherwise."""
    if re.search(r"^#\s*@package\s+_global_", read_text(path), re.MULTILINE):
        return "_global_", read_settings(path)
    return path.parent.name, read_settings(path, under=(path.parent.name,))


def _nested(path: Path) -> Settings:
    package, settings = _read_group(path)
    return settings if package == "_global_" else {package: settings}


def _same_plugins(layer: object, base: object) -> bool:
    if not isinstance(layer, dict) or not isinstance(base, dict):
        return True
    same = kind(layer) in (None, kind(base))
    return same and all(_same_plugins(part, base.get(name)) for name, part in layer.items())
