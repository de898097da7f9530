"""From `key=value` words, and perhaps a stored run's settings, to one checked `Config`."""

import dataclasses
import json
import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.groups import GROUPS, choose, compose_groups, is_repeated, own_folder, shipped
from rl_robot.config.meaning import flatten
from rl_robot.config.plugins import TARGET, kind, targets
from rl_robot.config.reading import Dumper, Settings, kind_at, read_settings, read_value
from rl_robot.config.schema import Config
from rl_robot.config.structure import convert, structure

HARDWARE = "robot=kinova"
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
    folder = own_folder(values.pop("config_dir", None))
    if "recipe" in values:
        choices = read_settings(choose("recipe", values.pop("recipe"), folder))
        for group in choices.keys() - set(GROUPS):
            raise unknown("group in a recipe", group, GROUPS)
        values = {group: str(name) for group, name in choices.items()} | values
    files = {group: choose(group, values.pop(group), folder) for group in GROUPS if group in values}
    paths = [text for key, text in pairs if key == "settings"]
    layers = [read_settings(Path(path).expanduser()) for path in paths]
    values.pop("settings", None)
    _check_words(values)
    settings = dataclasses.asdict(Config())
    if files or settings.keys() - (stored or {}).keys():  # a run's config.yaml needs no defaults
        settings = _merge(settings, compose_groups(files, folder))
    named = set(targets(settings))
    workers = {key: settings["ray"][key] for key in ("address", "workers", "evaluators")}
    settings = _merge(_merge(settings, stored or {}), {"ray": workers})  # never a stored run's
    files = {group: path for group, path in files.items() if not is_repeated(path, settings)}
    if files:  # over the stored run, and over the other groups' defaults
        settings = _merge(settings, compose_groups(files, folder, alone=True))
    for layer in layers:
        settings = _merge(settings, layer, checked=True)
        named.update(targets(layer))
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
    if config.safety_filter and not config.safety_filter.startswith("sha256-"):
        raise UserError("safety_filter=RUN is for 'rl-robot train', and goes on its command line")
    _check_stored_targets(settings, named)
    return config


def _check_words(values: Mapping[str, str]) -> None:
    """Those that the schema alone can judge, since Hydra takes longer to load than all the rest."""
    defaults = dataclasses.asdict(Config())
    for key, text in values.items():
        if dataclasses.is_dataclass(kind_at(tuple(key.split("."))[:-1])):
            structure(Config, _word_layer(defaults, key, text))


def _check_stored_targets(settings: Settings, named: set[str]) -> None:
    """Even a shipped class runs only in its own place: a camera named as a reward would connect."""
    if not (stored := set(targets(settings)) - named):
        return
    ours = [pair for tree in shipped() for pair in flatten(tree)]
    unnamed = {}
    for key, value in flatten(settings):
        place = re.sub(r"^camera\.extra\.[^.]+", "camera.source", key)
        for target in stored.intersection(targets({key.rpartition(".")[2]: value})):
            if (place, target) not in ours:
                unnamed[f"{key}={value if value == target else json.dumps(value)}"] = target
    if unnamed:
        raise UserError(
            f"the stored settings would run {', '.join(dict.fromkeys(unnamed.values()))}; "
            f"name it again to allow that, by adding: {shlex.join(unnamed)}"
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


def to_yaml(config: Config) -> str:
    return str(
        yaml.dump(dataclasses.asdict(config), Dumper=Dumper, sort_keys=False, allow_unicode=True)
    )


def _split(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    if not key or not equals:
        raise UserError(f"expected key=value, not '{word}'")
    return key, text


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
