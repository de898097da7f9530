"""The learning curve, read from a metrics file as it grows."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

KINDS = ("train", "evaluation")
FIELDS = ("kind", "episode", "success", "return", "robot_seconds")


class Curve:
    def __init__(self, path: Path | None) -> None:
        self._path, self._offset, self._lock = path, 0, threading.Lock()
        self._rows: list[dict[str, Any]] = []

    def rows(self) -> list[dict[str, Any]]:
        """A line counts once it is whole. A damaged one is the writer's to report."""
        if self._path is None:
            return []
        with self._lock, suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                with suppress(ValueError, TypeError, KeyError):
                    row = json.loads(line, parse_constant=lambda _: None)
                    if row["kind"] in KINDS:
                        self._rows.append({key: row.get(key) for key in FIELDS})
        return list(self._rows)
