"""The settings that give a run's episodes and weights their meaning, and changes to them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from rl_robot.config.errors import UserError
from rl_robot.config.groups import shipped
from rl_robot.config.reading import Settings
from rl_robot.config.schema import Config

ENVIRONMENT = ("env", "frame_stack", "action_repeat")
MEANING = (
    *(*ENVIRONMENT, "pixels", "steering", "safety_filter"),
    *("seed", "task", "base", "reward", "residual", "learner", "sim", "camera.calibration"),
    *("robot.driver", "robot.model", "robot.rate_hz", "robot.speed", "robot.tool_offset_m"),
    *("robot.fingertip_m", "robot.home_deg", "camera.encoder", "camera.rescore"),
)
FREE = ("sim.realtime", "sim.reset", "sim.faults", "sim.distro", "sim.camera_rate_hz")
"""The exceptions among those keys."""


class Change(NamedTuple):
    """Each as a `key=value` word."""

    was: str
    now: str


def meaning(config: Config | Settings, without: Sequence[str] = ()) -> Settings:
    """The settings that travel with a policy. They hold no address, path or workspace."""
    settings: Settings = {}
    for key, value in flatten(config):
        if under(key, MEANING) and not under(key, [*FREE, *without]):
            *parents, name = key.split(".")
            branch = settings
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = value
    return settings


def changes(
    config: Config, stored: Settings, allowed: Sequence[str] = FREE, keys: Sequence[str] = MEANING
) -> Iterator[Change]:
    """A key that `stored` leaves unsaid may have a shipped default, and no other value."""
    old, new = dict(flatten(stored)), dict(flatten(config))
    for key in (*sorted(old), *(key for key in new if key not in old)):
        if not under(key, keys) or under(key, allowed) or old.get(key) == new.get(key):
            continue
        if key in old or not _is_default(key, new[key]):
            yield Change(*(f"{key}={json.dumps(side.get(key))}" for side in (old, new)))


def check_same_meaning(
    config: Config,
    stored: Settings,
    allowed: Sequence[str] = FREE,
    keys: Sequence[str] = MEANING,
    who: tuple[str, str] = ("this run", "it"),
) -> None:
    """Refuses a change to a key under which a run's data was made."""
    for was, now in changes(config, stored, allowed, keys):
        raise UserError(f"{who[0]} was made with {was}, so {who[1]} cannot use {now}")


def flatten(settings: Config | Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in (asdict(settings) if isinstance(settings, Config) else settings).items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def under(key: str, parents: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)


def _is_default(key: str, value: object) -> bool:
    return any((key, value) in flatten(tree) for tree in (asdict(Config()), *shipped()))
