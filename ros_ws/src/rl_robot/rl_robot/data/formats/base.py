"""What a format implements so that `rl-robot import` can read it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, get_args

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.reading import read_value
from rl_robot.config.structure import structure
from rl_robot.data.episode import Episode
from rl_robot.data.types import Array, Image

T = TypeVar("T")


class Frames(NamedTuple):
    """An image for each row. They are read at once if the episode is new, and otherwise never."""

    images: Iterable[Image]
    rate_hz: float


class Clip(NamedTuple):
    """So many frames of a longer video. The last is repeated if the episode has a further row."""

    path: Path
    start_s: float
    frames: int
    rate_hz: float


class Found(NamedTuple):
    """An episode, and the file to name if it is refused. The importer gives it its index."""

    episode: Episode
    origin: Path
    videos: Mapping[str, Frames | Clip | Path] = {}
    """By camera, the tracked one being "". A path is an mp4 file, which is copied."""


@dataclass(frozen=True)
class Request:
    words: Sequence[str]
    """The command's `key=value` words. A format refuses those that it does not know."""
    destination: Path
    """To read only: it holds what earlier imports kept."""
    keep: Path
    """Files written in this folder move to `destination` if the whole import succeeds."""
    scratch: Path
    """A folder on the destination's disk, which is removed afterwards."""
    progress: Callable[[str, int, int, str], None]


class Format(Protocol):
    """A module with these three names, listed in `workflows.importing`."""

    NAME: str

    def recognises(self, path: Path) -> bool:
        """By names alone, and quickly. A folder that no format recognises is searched."""

    def read(self, sources: Sequence[Path], request: Request) -> Iterator[Found]:
        """Streams the episodes of all the paths that it recognised."""


def from_steps(
    states: Mapping[str, Array], results: Mapping[str, Array], terminal: bool
) -> dict[str, Array]:
    """An episode's arrays, from rows that each pair a state with the action taken in it.

    Unless the states have a further row, the last action led to one that nobody stored. After a
    terminal that one is never used, so the last is repeated. A time-out drops the action.
    """
    if terminal and len(states["observation"]) == len(results["action"]):
        states = {key: np.concatenate([rows, rows[-1:]]) for key, rows in states.items()}
    steps = len(states["observation"]) - 1
    arrays = {"reward": np.zeros(steps + 1, np.float32), **states}
    for key, rows in results.items():
        arrays[key] = np.concatenate([np.zeros_like(rows[:1]), rows[:steps]])
    arrays["discount"] = np.append(np.ones(steps, np.float32), np.float32(not terminal))
    return arrays


def settings_from(words: Sequence[str], schema: type[T]) -> T:
    """The words as a flat dataclass, checked as the run's settings are."""
    kinds = {field.name: field.type for field in fields(schema)}  # type: ignore[arg-type]
    values: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise UserError(f"expected key=value, not '{word}'")
        is_text = kinds.get(key) is str or get_args(kinds.get(key)) == (str, type(None))
        values[key] = text if is_text else read_value((key,), text)
    return structure(schema, values)
