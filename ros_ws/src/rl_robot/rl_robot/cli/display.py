"""Messages and progress bars, all on standard error."""

import logging
import sys
from contextlib import suppress
from typing import Any

LINES_A_TASK = 10


def _say(line: str) -> None:
    with suppress(OSError):  # a closed terminal or a full log must not end a node
        print(line, file=sys.stderr, flush=True)


class Display(logging.Handler):
    """Live bars in a terminal. In a log, a few lines for each long task."""

    def __init__(self) -> None:
        super().__init__()
        self._bars: Any = None
        self._tasks: dict[str, Any] = {}
        self._parts: dict[str, int] = {}
        logger = logging.getLogger("rl_robot")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        logger.propagate = False

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "error: " if record.levelno >= logging.ERROR else ""
        _say(f"{prefix}{record.getMessage()}")

    def progress(self, task: str, done: int, total: int, remark: str) -> None:
        """A total of 0 is an unknown one."""
        if sys.stderr.isatty():
            bars = self._bars or self._start()
            if task not in self._tasks:
                self._tasks[task] = bars.add_task(task, remark="")
            elif done == 0:
                bars.reset(self._tasks[task])
            bars.update(self._tasks[task], completed=done, total=total or None, remark=remark)
        elif total:
            part = done * LINES_A_TASK // total
            if done == total or (total >= 2 * LINES_A_TASK and part != self._parts.get(task)):
                _say(f"{task} {done}/{total} {remark}".rstrip())
            self._parts[task] = part

    def stop(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars, self._tasks = None, {}

    def _start(self) -> Any:
        from rich import progress
        from rich.console import Console

        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(10),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[remark]}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=4,
        )
        self._bars.start()
        return self._bars
