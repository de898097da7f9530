"""The paths of a run folder, and its lock.

Only the standard library is imported, since a launch file loads this under ROS's own Python.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rl_robot.config.errors import UserError
from rl_robot.data.files import writing


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def demo(self) -> Path:
        return self.root / "demo.npz"

    @property
    def pending(self) -> Path:
        """A finished episode that is not yet scored and committed."""
        return self.root / "pending.npz"

    @property
    def checkpoint(self) -> Path:
        return self.root / "checkpoints" / "learner.pt"

    @property
    def origin(self) -> Path:
        return self.root / "origin.json"

    def milestone(self, step: int) -> Path:
        return self.root / "checkpoints" / f"step-{step}.pt"

    @property
    def parent(self) -> "RunFolder":
        """What a fork keeps of the run that it began from."""
        return RunFolder(self.root / "parent")

    @property
    def figures(self) -> Path:
        """Pictures and videos of a method's own, which the report shows under their names."""
        return self.root / "figures"

    @property
    def columns(self) -> Path:
        """The data of an offline run, converted for sampling."""
        return self.root / "columns"

    @property
    def imported(self) -> Path:
        """A dataset for each `data=` of an offline run that was in another tool's format."""
        return self.root / "imported"

    @property
    def earlier(self) -> Path:
        """A dataset: what `data=` gave a residual's learner to begin with."""
        return self.root / "earlier"

    @property
    def policy(self) -> Path:
        return self.root / "policy"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.jsonl"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def trials(self) -> Path:
        """The comparison under way."""
        return self.root / "evaluation" / "trials.jsonl"

    def example(self, policy: str) -> Path:
        """The first episode of the last comparison, for the `base` or the `learned` policy."""
        return self.root / "evaluation" / f"{policy}.npz"

    def lock(self) -> IO[str]:
        """Takes the folder until the returned file is closed, or this process ends."""
        path = self.root / ".lock"
        with writing(path):
            self.root.mkdir(parents=True, exist_ok=True)
            file = path.open("a+")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                owner = path.read_text() or "?"
                raise UserError(f"{self.root} is in use by process {owner}") from None
            if not os.fstat(file.fileno()).st_nlink:  # a borrower removed it just now
                file.close()
                raise UserError(f"{self.root} is in use by another process")
            file.truncate(0)
            os.write(file.fileno(), str(os.getpid()).encode())
        return file

    @contextmanager
    def borrowed(self) -> Iterator[Path]:
        """The lock, but one that leaves nothing behind: no file, and no empty folder of its own."""
        with writing(root := self.root):
            if root.exists() and not root.is_dir():
                raise UserError(f"{root} is a file; give a folder")
            made = [path for path in (root, *root.parents) if not path.exists()]
        try:
            with self.lock() as lock:
                try:
                    yield root
                finally:
                    Path(lock.name).unlink(missing_ok=True)
        finally:
            with suppress(OSError):
                for path in made:
                    path.rmdir()

    @contextmanager
    def held(self) -> Iterator[None]:
        """The lock, for a run that may be new. A set-up that is refused leaves nothing behind."""
        with self.borrowed():
            if self.parent.checkpoint.exists() and not self.config.exists():  # a fork was killed
                self.origin.unlink(missing_ok=True)
            folders = (self.parent.root, self.earlier, self.columns, self.imported)
            files = (self.origin, self.demo, self.demo.with_suffix(".mp4"))
            new = [path for path in (*folders, *files, self.checkpoint.parent) if not path.exists()]
            try:
                yield
            finally:
                for path in filter(Path.exists, [] if self.config.exists() else new):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def bundle_in(path: Path) -> Path | None:
    """The bundle's folder, given that or its run's."""
    folders = (RunFolder(path).policy, path)
    return next((folder for folder in folders if (folder / "policy.json").is_file()), None)
