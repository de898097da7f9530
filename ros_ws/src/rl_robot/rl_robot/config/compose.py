"""From `key=value` words, and perhaps a stored run's settings, to one checked `Config`."""

import dataclasses
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.plugins import TARGET, kind, targets
from rl_robot.config.reading import Dumper, Settings, kind_at, read_settings, read_text, read_value
from rl_robot.config.resources import resource
from rl_robot.config.schema import Config
from rl_robot.config.structure import convert, structure

GROUPS = ("task", "robot", "camera", "base", "reward", "explorer", "learner", "method")
HARDWARE = "robot=kinova"
ENVIRONMENT = ("env", "frame_stack", "action_repeat")
MEANING = (
    *(*ENVIRONMENT, "pixels", "steering", "safety_filter"),
    *("seed", "task", "base", "reward", "residual", "learner", "sim", "camera.calibration"),
    *("robot.driver", "robot.model", "robot.rate_hz", "robot.speed", "robot.tool_offset_m"),
    *("robot.fingertip_m", "robot.home_deg", "camera.encoder", "camera.rescore"),
)
"""The keys that give a run's episodes and weights their meaning."""
FREE = ("sim.realtime", "sim.reset", "sim.faults", "sim.distro", "sim.camera_rate_hz")
"""The exceptions among them."""
_DEFAULTED = tuple(group for group in GROUPS if group != "method")
_NUMBER_OR_TEXT = ("camera.source.address",)

_log = logging.getLogger(__name__)


def compose(words: Sequence[str], stored: Settings | None = None) -> Config:
    """Later layers win: defaults, `stored`, the groups named, `settings=FILE`, the other words."""
    pairs = [_split(word) for word in words]
    values = dict(pairs)
    for key, text in pairs:
        if key.startswith("safety.") and text != values[key]:
            _log.warning(f"{key} is given twice: {values[key]} replaces {text}")
    if data := data_words(words):
        values["data"] = json.dumps(data, ensure_ascii=False)
    folder = _own_folder(values.pop("config_dir", None))
    if "recipe" in values:
        choices = read_settings(_choose("recipe", values.pop("recipe"), folder))
        for group in choices.keys() - set(GROUPS):
            raise unknown("group in a recipe", group, GROUPS)
        values = {group: str(name) for group, name in choices.items()} | values
    files = {
        group: _choose(group, values.pop(group), folder) for group in GROUPS if group in values
    }
    settings = _merge(dataclasses.asdict(Config()), _compose_groups(files, folder))
    named = set(targets(settings))
    workers = {key: settings["ray"][key] for key in ("address", "workers", "evaluators")}
    settings = _merge(_merge(settings, stored or {}), {"ray": workers})  # never a stored run's
    files = {group: path for group, path in files.items() if not _is_repeated(path, settings)}
    if files:  # over the stored run, and over the other groups' defaults
        settings = _merge(settings, _compose_groups(files, folder, alone=True))
    for path in (text for key, text in pairs if key == "settings"):
        layer = read_settings(Path(path).expanduser())
        settings = _merge(settings, layer, checked=True)
        named.update(targets(layer))
    values.pop("settings", None)
    for key in sorted(values, key=lambda key: not key.endswith(TARGET)):  # a class, then its keys
        layer = _word_layer(settings, key, values[key])
        settings = _merge(settings, layer, checked=not key.startswith("+"))
        named.update(targets(layer))
    config = structure(Config, settings)
    if config.ray.address and not {"ray", "ray.address"} & values.keys():
        raise UserError("a cluster is contacted only if ray.address is on the command line")
    if not config.simulated and HARDWARE not in words:
        raise UserError(f"these settings are for a real arm, which moves only with {HARDWARE}")
    if config.simulated and HARDWARE in words:
        raise UserError(f"these settings are for the simulator, so {HARDWARE} cannot use them")
    _check_stored_targets(settings, named)
    return config


def _check_stored_targets(settings: Settings, named: set[str]) -> None:
    """Even a shipped class runs only in its own place: a camera named as a reward would connect."""
    if not (stored := set(targets(settings)) - named):
        return
    shipped = [pair for tree in _shipped() for pair in flatten(tree)]
    for key, value in flatten(settings):
        place = re.sub(r"^camera\.extra\.[^.]+", "camera.source", key)
        for target in stored.intersection(targets({key.rpartition(".")[2]: value})):
            if (place, target) not in shipped:
                raise UserError(
                    f"the stored settings would run {target}; name it again to allow that"
                )


def compose_unmoving(words: Sequence[str], stored: Settings | None) -> Config:
    """For work in which nothing moves, so that a real arm's settings need no `robot=kinova`."""
    real = not structure(Config, stored or {}).simulated and "robot.driver=sim" not in words
    return compose([*words, *[HARDWARE] * real], stored)


def data_words(words: Sequence[str]) -> list[str]:
    """The absolute paths of every `data=PATH` and `data=[PATH,PATH]`, once each."""
    paths: list[str] = []
    for text in (word.removeprefix("data=") for word in words if word.startswith("data=")):
        listed = text.startswith("[") and text.endswith("]") and not Path(text).exists()
        paths += [part.strip().strip("'\"") for part in text[1:-1].split(",")] if listed else [text]
    if "" in paths:
        raise UserError("data= needs a path")
    return list(dict.fromkeys(str(Path(path).expanduser().resolve()) for path in paths))


def check_same_meaning(
    config: Config,
    stored: Settings,
    allowed: Sequence[str] = FREE,
    keys: Sequence[str] = MEANING,
    who: tuple[str, str] = ("this run", "it"),
) -> None:
    """Refuses a change to a key under which a run's data was made."""
    old, new = dict(flatten(stored)), dict(flatten(dataclasses.asdict(config)))
    # A key that is newer than the run may have its default, and no other value.
    defaults = [
        pair for tree in (dataclasses.asdict(Config()), *_shipped()) for pair in flatten(tree)
    ]
    added = [key for key, value in new.items() if key not in old and (key, value) not in defaults]
    for key in (*sorted(old), *added):
        if under(key, keys) and not under(key, allowed) and old.get(key) != new.get(key):
            was, now = json.dumps(old.get(key)), json.dumps(new.get(key))
            raise UserError(
                f"{who[0]} was made with {key}={was}, so {who[1]} cannot use {key}={now}"
            )


def meaning(config: Config | Settings, without: Sequence[str] = ()) -> Settings:
    """The settings that travel with a policy. They hold no address, path or workspace."""
    settings: Settings = {}
    for key, value in flatten(config if isinstance(config, dict) else dataclasses.asdict(config)):
        if under(key, MEANING) and not under(key, [*FREE, *without]):
            *parents, name = key.split(".")
            branch = settings
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = value
    return settings


def to_yaml(config: Config) -> str:
    return str(
        yaml.dump(dataclasses.asdict(config), Dumper=Dumper, sort_keys=False, allow_unicode=True)
    )


def _split(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    if not key or not equals:
        raise UserError(f"expected key=value, not '{word}'")
    return key, text


def _own_folder(config_dir: str | None) -> Path | None:
    if config_dir is not None and not Path(config_dir).expanduser().is_dir():
        raise UserError(f"the config folder {config_dir} does not exist")
    return None if config_dir is None else Path(config_dir).expanduser().resolve()


def _choose(group: str, name: str, own: Path | None) -> Path:
    """The file for `group=name`. The user's own hides a shipped one of that name."""
    folders = filter(None, [resource("configs"), own])
    files = {path.stem: path for folder in folders for path in folder.glob(f"{group}/*.y*ml")}
    if name not in files:
        raise unknown(group, name, files)
    return files[name]


def _read_group(path: Path) -> tuple[str, Settings]:
    """The package that a group's file fills, which is the group unless a header says otherwise."""
    if re.search(r"^#\s*@package\s+_global_", read_text(path), re.MULTILINE):
        return "_global_", read_settings(path)
    return path.parent.name, read_settings(path, under=(path.parent.name,))


def _nested(path: Path) -> Settings:
    package, settings = _read_group(path)
    return settings if package == "_global_" else {package: settings}


def _is_repeated(path: Path, settings: Settings) -> bool:
    """A shipped choice that is in force, such as `robot=kinova`, must not undo a run's values."""
    return path.parents[1] == resource("configs") and _same_plugins(_nested(path), settings)


def _same_plugins(layer: object, base: object) -> bool:
    if not isinstance(layer, dict) or not isinstance(base, dict):
        return True
    same = kind(layer) in (None, kind(base))
    return same and all(_same_plugins(part, base.get(name)) for name, part in layer.items())


def _compose_groups(files: Mapping[str, Path], own: Path | None, alone: bool = False) -> Settings:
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


def _merge(base: Settings, layer: Settings, checked: bool = False, prefix: str = "") -> Settings:
    """A layer that names another plug-in replaces the old one's keys.

    The schema does not know those keys, so `checked` holds them to their defaults' names and types.
    """
    merged = dict(base)
    for name, value in layer.items():
        key, old = prefix + name, base.get(name)
        if checked and kind(base) and not kind(layer) and name not in base:
            raise unknown("key", key, (prefix + known for known in base))
        if key in GROUPS and isinstance(value, str):
            raise UserError(f"a file cannot choose a group; give {key}={value} on the command line")
        if isinstance(old, dict) and isinstance(value, dict):
            if kind(value) in (None, kind(old)):
                value = _merge(old, value, checked, f"{key}.")
        elif checked and kind(base) and type(old) in (bool, int, float, str):
            value = value if key in _NUMBER_OR_TEXT else convert(type(old), value, key, {})
        merged[name] = value
    return merged


def _word_layer(settings: Settings, key: str, text: str) -> Settings:
    """A dotted key as nested settings. A leading + adds one that a plug-in's YAML does not list."""
    keys = tuple(key.lstrip("+").split("."))
    old: Any = settings
    for depth, name in enumerate(keys):
        parent = ".".join(keys[:depth])
        if not isinstance(old, dict | None):
            raise UserError(f"unknown key '{key}': {parent} has no parts")
        allowed = name == TARGET or key.startswith("+") or kind_at(keys[: depth + 1])
        if old and name not in old and not allowed:
            raise unknown("key", key, (f"{parent}.{known}".lstrip(".") for known in old))
        old = (old or {}).get(name)
    layer: Any = text if isinstance(old, str) and not kind_at(keys) else read_value(keys, text)
    for name in reversed(keys):
        layer = {name: layer}
    return dict(layer)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def under(key: str, parents: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)


def _shipped() -> list[Settings]:
    return [_nested(path) for group in GROUPS for path in resource("configs", group).glob("*.yaml")]
