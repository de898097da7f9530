"""Adds many episodes to a dataset: all of them or none, and none twice."""

import hashlib
import json
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import REQUIRED, Episode
from rl_robot.data.files import sync, write_atomically, writing
from rl_robot.data.formats.bag_overlap import Span, may_overlap, move_alike, span_of


class Entry(NamedTuple):
    """What is remembered of an episode's file, so that the next import need not open it."""

    size: int
    modified_ns: int
    digest: str
    task: str
    widths: str
    span: Span | None


class Staging:
    """New episodes wait in `root/.import` until `commit`. The caller holds the folder's lock."""

    def __init__(self, root: Path) -> None:
        self._dataset = Dataset(root)
        self._staged = Dataset(self._dataset.unfinished.parent)
        self._index = root / ".index.json"
        self.keep, self.scratch = self._staged.root / "keep", self._staged.root / "scratch"
        self.entries: dict[str, Entry] = {}
        self._copies: Counter[str] = Counter()
        self._widths: dict[str, str] = {}
        self._origin: tuple[Path, Counter[str]] = (root, Counter())
        self._next = 0

    def open(self) -> None:
        self.clear()
        with writing(self._staged.root):
            for folder in (self.keep, self.scratch, self._staged.path(0).parent):
                folder.mkdir(parents=True)
        known = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):  # it is only a cache
            known = {name: Entry(*e) for name, e in json.loads(self._index.read_bytes()).items()}
        for path in self._dataset.paths():
            entry = known.get(path.name)
            if entry is None or entry[:2] != _stamp(path):
                entry = _describe(Episode.load(path))
            self._note(path, entry)

    def add(self, episode: Episode, origin: Path) -> Path | None:
        """The staged file, beside which its videos go; or None if the dataset has the episode.

        Equal episodes within one `origin` are all kept, since each really happened.
        """
        entry = _describe(episode)
        digest, task, widths = entry.digest, entry.task, entry.widths
        if self._origin[0] != origin:
            self._origin = (origin, Counter())
        self._origin[1][digest] += 1
        if self._origin[1][digest] <= self._copies[digest]:
            return None
        if self._widths.get(task, widths) != widths:
            others = f"the task '{task}'" if task else "the episodes before it"
            raise UserError(
                f"{origin} has {widths}, and {others} {self._widths[task]}; "
                "import it to another folder, or as another task"
            )
        if entry.span and episode.meta["bag"] == origin.name:
            self._check_not_recut(episode, entry.span, origin)
        path = self._staged.path(self._next)
        with writing(self._dataset.path(self._next)):
            path.write_bytes(episode.with_meta(index=self._next).to_bytes())
        self._note(path, entry)
        return path

    def commit(self) -> None:
        staged, final = self._staged.path(0).parent, self._dataset.path(0).parent
        with writing(final):
            names = sorted(path.name for path in staged.iterdir())
            for path in (*(staged / name for name in names), *self.keep.iterdir()):
                sync(path)
            if names:
                write_atomically(self.keep / self._index.name, json.dumps(self.entries).encode())
            if final.exists():
                write_atomically(self._dataset.unfinished, "\n".join(names).encode())
                for name in names:
                    shutil.move(staged / name, final / name)
                sync(final)
            for path in self.keep.iterdir():
                path.replace(self._dataset.root / path.name)
            if not final.exists():
                sync(staged)
                staged.rename(final)
            self._dataset.unfinished.unlink(missing_ok=True)
            sync(self._staged.root)
            sync(self._dataset.root)

    def clear(self) -> None:
        """Undoes whatever is not committed, be it this import's or a killed one's."""
        final = self._dataset.path(0).parent
        with writing(final):
            if names := self._dataset.unfinished_names():
                for path in final.iterdir():
                    if path.name in names:
                        path.unlink()
            if self._staged.root.exists():
                shutil.rmtree(self._staged.root)

    def _check_not_recut(self, episode: Episode, span: Span, bag: Path) -> None:
        """A bag that has grown or been repaired gives other episodes of the same motion."""
        for name, held in self.entries.items():
            if not (held.span and may_overlap(span, held.span)) or held.digest in self._origin[1]:
                continue
            stored, staged = (
                each.path(0).with_name(name) for each in (self._dataset, self._staged)
            )
            if not move_alike(episode, Episode.load(staged if staged.exists() else stored)):
                continue
            other = ". If it is another recording, rename it" if span[0] == held.span[0] else ""
            if staged.exists():
                raise UserError(
                    f"{bag} and {held.span[0]} hold the same motion; import one of them{other}"
                )
            raise UserError(
                f"{stored} has part of {bag} already, cut as the bag was then; delete that "
                f"file to take the bag as it is now, or import it to a new folder{other}"
            )

    def _note(self, path: Path, entry: Entry) -> None:
        size, modified_ns = _stamp(path)
        self.entries[path.name] = entry._replace(size=size, modified_ns=modified_ns)
        self._copies[entry.digest] += 1
        self._widths.setdefault(entry.task, entry.widths)
        if path.stem.isdecimal():
            self._next = max(self._next, int(path.stem) + 1)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _describe(episode: Episode) -> Entry:
    """The digest is of single-precision values, which every format can carry."""
    digest = hashlib.sha256()
    for key in REQUIRED:
        is_image = episode[key].dtype == np.uint8
        digest.update(np.ascontiguousarray(episode[key], None if is_image else np.float32).data)
    observation, action = ("x".join(map(str, episode[key].shape[1:])) for key in REQUIRED[:2])
    widths = f"observations of width {observation or 1} and actions of width {action or 1}"
    task = str(episode.meta.get("task") or "")
    return Entry(0, 0, digest.hexdigest()[:32], task, widths, span_of(episode))
