"""A run's `metrics.jsonl`: one JSON object a line, only ever appended to."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from rl_robot.config.errors import UserError
from rl_robot.data.files import writing

Row = dict[str, Any]
UNRANKED = "unranked"
"""The kind of row which says that the latest policy has replaced the best evaluated one."""

_log = logging.getLogger(__name__)


class Mirror(Protocol):
    """A copy of the metrics in another tool."""

    def catch_up(self, rows: Sequence[Row]) -> None:
        """Given all the run's rows, copies those that the mirror does not hold yet."""

    def close(self) -> None: ...


def read_metrics(path: Path) -> list[Row]:
    """The rows so far. A missing file has none, and a torn last line is ignored."""
    return _parse(_whole_lines(path), path)


def best_evaluation(rows: Sequence[Row]) -> Row | None:
    """The evaluation by which the run chose the policy that it has now, if one did."""
    row = _evaluation_of_policy(rows)
    return row if "best" in row else None


def result(rows: Sequence[Row]) -> Row:
    """Of the policy that the run has now: its last test, unless training went on, or evaluation.

    A test under changed settings says nothing of the run's own.
    """
    for row in reversed(rows):
        if row["kind"] in ("comparison", "test") and "changed" not in row:
            return row
        if row["kind"] in ("train", "update", UNRANKED):
            break
    return _evaluation_of_policy(rows)


def _evaluation_of_policy(rows: Sequence[Row]) -> Row:
    """A run that keeps its latest policy does not say which evaluation was `best`."""
    for row in reversed(rows):
        if row["kind"] == UNRANKED:
            break
        if row["kind"] == "evaluation" and row.get("best", True):
            return row
    return {}


class MetricsLog:
    """The file's one writer. A mirror that fails is dropped, and catches up at the next resume."""

    def __init__(self, path: Path, mirrors: Sequence[Mirror] = ()) -> None:
        content = _whole_lines(path)
        self.rows = _parse(content, path)
        self._path = path
        self._size, self._unended = len(content), content[-1:] not in (b"", b"\n")
        self._mirrors = list(mirrors)
        self._live = list(mirrors)
        self._catch_up()

    def append(self, row: Mapping[str, Any]) -> None:
        """Returns once the row is on disk. NaN and infinities, which JSON lacks, become null."""
        text = json.dumps(dict(row), default=lambda array: array.tolist())
        stored = json.loads(text, parse_constant=lambda _: None)
        line = b"\n" * self._unended + f"{json.dumps(stored)}\n".encode()
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.truncate(self._size)  # Drops what a kill or a full disk left of a line.
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        self._size, self._unended = self._size + len(line), False
        self.rows.append(stored)
        self._catch_up()

    def close(self) -> None:
        mirrors, self._mirrors, self._live = self._mirrors, [], []
        for mirror in mirrors:
            _attempt(mirror, mirror.close)

    def _catch_up(self) -> None:
        self._live = [m for m in self._live if _attempt(m, m.catch_up, self.rows)]


def _attempt(mirror: Mirror, call: Callable[..., None], *arguments: object) -> bool:
    try:
        call(*arguments)
    except Exception as error:  # Whatever another tool raises, training goes on.
        _log.warning("%s failed, and the run goes on without it: %s", type(mirror).__name__, error)
        return False
    return True


def _whole_lines(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    end = content.rfind(b"\n") + 1
    return content if _row(content[end:]) else content[:end]  # an editor may drop the last newline


def _row(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) and isinstance(row.get("kind"), str) else None


def _parse(content: bytes, path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(content.splitlines(), start=1):
        if row := _row(line):
            rows.append(row)
        elif line.strip():
            raise UserError(
                f"line {number} of {path} is not a JSON object with a 'kind': mend or delete it"
            )
    return rows
