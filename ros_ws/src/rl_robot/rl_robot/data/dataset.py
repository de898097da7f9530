"""A folder of episodes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rl_robot.data.episode import Episode
from rl_robot.data.files import writing


@dataclass(frozen=True)
class Dataset:
    """The files `root/episodes/*.npz`. A run folder is a dataset too."""

    root: Path

    def path(self, index: int) -> Path:
        return self.root / "episodes" / f"{index:06d}.npz"

    @property
    def unfinished(self) -> Path:
        """Lists the files that an import is moving in. While it exists, they do not count."""
        return self.root / ".import" / "moving.txt"

    def unfinished_names(self) -> set[str]:
        try:
            return set(self.unfinished.read_text().splitlines())
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def paths(self) -> list[Path]:
        hidden = self.unfinished_names()
        paths = (self.root / "episodes").glob("[!.]*.npz")
        # By length first, so that the millionth episode follows the one before it.
        return sorted(
            (path for path in paths if path.name not in hidden),
            key=lambda path: (len(path.name), path.name),
        )

    def __len__(self) -> int:
        return len(self.paths())

    def __iter__(self) -> Iterator[Episode]:
        return map(Episode.load, self.paths())

    def load(self, index: int) -> Episode:
        return Episode.load(self.path(index))

    def commit(self, episode: Episode) -> None:
        """Stores an episode under its index. One that is there already is never replaced."""
        path = self.path(episode.meta["index"])
        if not path.exists():
            episode.save(path)


def videos_in(folder: Path) -> dict[str, dict[str, Path]]:
    """By the stem of the episode's file, then by camera, of which the tracked one has no name."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.glob("[!.]*.mp4")):
        stem, _, camera = path.stem.partition(".")
        found.setdefault(stem, {})[camera] = path
    return found


def set_aside(path: Path, root: Path) -> None:
    """Moves an episode and its videos to `discarded/`, since a redo may be a slip of the thumb."""
    folder = root / "discarded" / f"{time.time_ns()}"
    with writing(folder):
        folder.mkdir(parents=True)
        for file in (path, *path.parent.glob(f"{path.stem}.*mp4")):
            file.rename(folder / file.name)
