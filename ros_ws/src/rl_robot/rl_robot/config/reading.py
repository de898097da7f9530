"""YAML as people type it. The schema says what a word means, so a name such as 007 stays text."""

import dataclasses
import json
import re
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config

Settings = dict[str, Any]
Keys = tuple[str, ...]
_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {
    spell(word): truth
    for word, truth in yaml.SafeLoader.bool_values.items()
    for spell in (str.lower, str.title, str.upper)
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
_AROUND_KEY = re.compile(r"^[ \xa0]*[\w.]+[ \xa0]*:[ \xa0]*", re.MULTILINE)
"""Where text copied from a web page has no-break spaces."""
_MERGE = "tag:yaml.org,2002:merge"


class Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Also quotes text such as 1e3 and 09, which is a number here and not in YAML 1.1."""


Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-+.0123456789"))


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_settings(path: Path, under: Keys = ()) -> Settings:
    """A file's settings, nested `under` some keys. A key that is set twice is refused."""
    try:
        text = _AROUND_KEY.sub(lambda found: found[0].replace("\xa0", " "), read_text(path))
        root = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path} holds no 'key: value' settings")
        return _tree(root, under)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {_cause(error)}") from error


def read_value(keys: Keys, text: str) -> object:
    """The value of a `key=text` word. Only a list or a set of keys is YAML."""
    if kind_at(keys) in (str, str | None) or not text.lstrip().startswith(tuple("[{'\"")):
        return _scalar(text, kind_at(keys))
    try:
        return _value(yaml.compose(text, yaml.SafeLoader), keys)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"cannot read {'.'.join(keys)}={text}: {_cause(error)}") from error


def kind_at(keys: Keys) -> Any:
    """The schema's type for a key, or None where it has none, as in a plug-in."""
    kind: Any = Config
    for key in keys:
        kind = get_args(kind)[0] if isinstance(kind, types.UnionType) else kind
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        kind = next((field.type for field in fields if field.name == key), None)
    return kind


def _tree(root: yaml.MappingNode, under: Keys) -> Settings:
    tree: Settings = {}
    seen: dict[Keys, int] = {}
    for keys, node in _leaves(root, under):
        value, line = _value(node, keys), node.start_mark.line + 1
        if value != {}:
            for other in seen:
                if keys[: len(other)] == other[: len(keys)]:
                    name = ".".join(min(keys, other))
                    raise yaml.YAMLError(f"{name} is set twice, on lines {seen[other]} and {line}")
            seen[keys] = line
        elif any(keys[: len(other)] == other for other in seen):
            continue
        branch = tree
        for key in keys[len(under) : -1]:
            branch = branch.setdefault(key, {})
        branch[keys[-1]] = branch.get(keys[-1], value) if value == {} else value
    return tree


def _leaves(node: yaml.MappingNode, under: Keys) -> Iterator[tuple[Keys, yaml.Node]]:
    for name, part in node.value:
        if not isinstance(name, yaml.ScalarNode) or name.tag == _MERGE:
            raise yaml.YAMLError(f"line {name.start_mark.line + 1} needs a plain word as its key")
        keys = (*under, *name.value.split("."))
        if isinstance(part, yaml.MappingNode) and part.value:
            yield from _leaves(part, keys)
        else:
            yield keys, part


def _value(node: yaml.Node, keys: Keys) -> Any:
    if node.tag not in yaml.SafeLoader.yaml_constructors and node.value not in ("=", "<<"):
        raise yaml.YAMLError(f"line {node.start_mark.line + 1} has the tag {node.tag}")
    if isinstance(node, yaml.MappingNode):
        return _tree(node, keys)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*keys, "[]")) for item in node.value]
    return node.value if node.style else _scalar(node.value, kind_at(keys))


def _scalar(text: str, kind: Any) -> object:
    if kind is str:
        return text
    if text in _NULLS:
        return {} if dataclasses.is_dataclass(kind) or get_origin(kind) is dict else None
    if kind == str | None:
        return text
    if _NUMBER.match(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _TRUTHS.get(text, text)


def _cause(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return str(error)
    cause = ", ".join(filter(None, [error.context, error.problem]))
    advice = "; use spaces, not tabs" if "'\\t'" in cause else ""
    return f"line {error.problem_mark.line + 1}: {cause}{advice}"
