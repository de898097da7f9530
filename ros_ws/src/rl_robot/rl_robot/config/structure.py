"""Checks plain settings against the schema, and makes the dataclasses from them."""

import contextlib
import dataclasses
import math
import re
import types
from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin

from rl_robot.config.errors import UserError, unknown

T = TypeVar("T")
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_POINTS = "; decimals take a point, not a comma"


def structure(schema: type[T], settings: object, prefix: str = "") -> T:
    if not isinstance(settings, Mapping):
        raise UserError(f"{prefix.rstrip('.')} must be a set of keys, not {settings!r}")
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    values = {}
    for name, value in settings.items():
        if name not in fields:
            raise unknown("key", f"{prefix}{name}", (prefix + known for known in fields))
        values[name] = convert(fields[name].type, value, prefix + name, fields[name].metadata)
    return schema(**values)


def convert(kind: Any, value: Any, key: str, rules: Mapping[str, Any]) -> Any:
    """`value` as a `kind`, within the bounds, length or choices of `rules`."""
    if isinstance(kind, types.UnionType):
        return None if value is None else convert(get_args(kind)[0], value, key, rules)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return structure(kind, value, f"{key}.")
    if get_origin(kind) is dict:
        if not isinstance(value, Mapping):
            raise UserError(f"{key} must be a set of keys, not {value!r}")
        return dict(value)
    if get_origin(kind) is list:
        length = rules.get("length")
        if not isinstance(value, list) or (length and len(value) != length):
            count = f" of {length}" if length else ""
            advice = _POINTS if isinstance(value, list) and len(value) > (length or 0) else ""
            raise UserError(
                f"{key} must be a list{count} in square brackets, not {value!r}{advice}"
            )
        return [convert(get_args(kind)[0], item, key, rules) for item in value]
    value = _scalar(kind, value, key)
    if "choices" in rules and value not in rules["choices"]:
        raise unknown(key, value, rules["choices"])
    if "low" in rules and not rules["low"] <= value <= rules["high"]:
        top = f"to {rules['high']}" if rules["high"] < math.inf else "up"
        raise UserError(f"{key} must be from {rules['low']} {top}, not {value}")
    return value


def _scalar(kind: type, value: Any, key: str) -> Any:
    if kind in (int, float) and type(value) in (int, float, str):
        with contextlib.suppress(ValueError, OverflowError):
            number = float(value) if isinstance(value, str) else value  # "0.25", in quotes
            value = kind(number) if kind is float or number == int(number) else value
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        advice = _POINTS if kind is float and re.fullmatch(r"-?\d+,\d+", str(value)) else ""
        raise UserError(f"{key} must be {_WORDS[kind]}, not {value!r}{advice}")
    return value
