"""Errors that name their file, and writes that a kill or a full disk cannot leave half done."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path
from typing import TextIO

from rl_robot.config.errors import UserError


@contextmanager
def reading(path: Path, kind: str = "") -> Iterator[None]:
    """Turns a failure to read `path` into an error that names the file and the cause."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # damage surfaces from each library in many types
        words = {KeyError: "it has no ", JSONDecodeError: "it is not valid JSON: "}
        reason = getattr(error, "strerror", None) or f"{words.get(type(error), '')}{error}"
        raise UserError(f"cannot read {kind}{path}: {reason}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error that names the file and the cause."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, then syncs it and renames it to `path`.

    The temporary name is fixed, so the next write reclaims what a kill left behind.
    """
    temporary = path.with_name(f".{path.name}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            sync(temporary)
            temporary.replace(path)
            sync(path.parent)
        finally:
            temporary.unlink(missing_ok=True)


def naturally(path: Path) -> str:
    """A sort key by which episode_2 comes before episode_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def reserve_stdout() -> TextIO:
    """Standard output, for results alone. Whatever a library prints now goes to standard error."""
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return results


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
