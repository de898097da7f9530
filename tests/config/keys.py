import dataclasses
from collections.abc import Iterator
from typing import get_args

from rl_robot.config.schema import Config


def schema_keys(schema: type = Config, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field]]:
    """Every dotted key that holds a value, and its field."""
    for field in dataclasses.fields(schema):
        kind = (get_args(field.type) or [field.type])[0]
        if dataclasses.is_dataclass(kind):
            yield from schema_keys(kind, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field
