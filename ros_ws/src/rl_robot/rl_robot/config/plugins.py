"""Building the classes that settings name by `_target_`."""

import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from rl_robot.config.errors import UserError

TARGET = "_target_"


def build(plugin: Mapping[str, Any], *args: object) -> Any:
    """Calls the target with `args`, then with the plug-in's other keys by name."""
    settings = dict(plugin)
    target = settings.pop(TARGET, None)
    factory = resolve(target)
    try:
        inspect.signature(factory).bind(*args, **settings)
    except (TypeError, ValueError) as error:
        raise UserError(f"cannot use {TARGET}={target}: {error}") from error
    return factory(*args, **settings)


def resolve(target: Any) -> Any:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        advice = "; install it, or put it on PYTHONPATH" * isinstance(error, ModuleNotFoundError)
        raise UserError(f"cannot use {TARGET}={target}: {error}{advice}") from error


def kind(section: Mapping[str, Any]) -> object:
    """Which plug-in some settings are for, if they say. A camera on a ROS topic has no class."""
    return section.get(TARGET, "topic" in section or None)


def targets(tree: object) -> Iterator[str]:
    """Every `_target_` in nested settings."""
    if isinstance(tree, Mapping):
        if TARGET in tree:
            yield str(tree[TARGET])
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from targets(branch)
