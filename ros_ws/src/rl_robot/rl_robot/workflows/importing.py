"""From other tools' files to a dataset, which gains all of their episodes or stays as it was."""

import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import FINISHED, REQUIRED, Episode, video_path
from rl_robot.data.files import naturally, reading, writing
from rl_robot.data.formats import hdf5, lerobot, npz
from rl_robot.data.formats.base import Clip, Format, Found, Frames, Request
from rl_robot.data.formats.staging import Staging
from rl_robot.data.types import NS_PER_S, Frame, Image
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import bags
from rl_robot.workflows.provenance import carry
from rl_robot.workflows.stages import Progress

FORMATS: list[Format] = [lerobot, bags, npz, hdf5]
"""The first that recognises a path reads it."""


def import_sources(
    sources: Sequence[Path], to: Path, words: Sequence[str], progress: Progress
) -> dict[str, Any]:
    claimed = _claim(sources, to)
    with staged(to) as staging:
        carry([*filter(Path.is_dir, claimed.get(npz, []))], to, staging.keep)
        request = Request(words, to, staging.keep, staging.scratch, progress)
        found = (
            item._replace(
                episode=item.episode.with_meta(**{"source": kind.NAME, **item.episode.meta})
            )
            for kind, paths in claimed.items()
            for item in kind.read(paths, request)
        )
        result = store(found, staging, progress)
        if not result["episodes"] + result["duplicates"]:
            raise UserError(f"there are no episodes in {', '.join(map(str, sources))}")
    return {**result, "dataset": str(to)}


def episodes_in(source: Path) -> list[Path]:
    with reading(source):
        source.stat()
        if not (paths := Dataset(source).paths()):
            raise ValueError("it is not a run or a dataset with episodes/*.npz; import it first")
    return paths


@contextmanager
def staged(to: Path) -> Iterator[Staging]:
    """Locks a dataset, and commits what was staged unless the block fails."""
    with writing(to):
        if RunFolder(to).config.exists():
            raise UserError(f"{to} is a run's folder, which only that run adds to; choose another")
    with RunFolder(to).borrowed():
        staging = Staging(to)
        try:
            staging.open()
            yield staging
            staging.commit()
        finally:
            staging.clear()


def store(found: Iterable[Found], staging: Staging, progress: Progress) -> dict[str, int]:
    """Checks and stages each episode that is new, with its videos."""
    counts = {"episodes": 0, "transitions": 0, "duplicates": 0}
    reels: dict[str, _Reel] = {}
    for episode, origin, videos in found:
        meta = {"outcome": FINISHED, "success": None, **episode.meta, "video": "" in videos}
        with reading(origin):
            check_values(episode)
            path = staging.add(episode.with_meta(**meta), origin)
        if path is None:
            counts["duplicates"] += 1
            continue
        for camera, video in videos.items():
            if isinstance(video, Clip):
                reel = reels.setdefault(camera, _Reel())
                video = Frames(reel.cut(video, episode.steps + 1), video.rate_hz)
            _save_video(video, video_path(path, camera))
        counts["episodes"] += 1
        counts["transitions"] += episode.steps
        progress("episodes", counts["episodes"], 0, origin.name)
    return {**counts, "total_episodes": len(staging.entries)}


def check_values(episode: Episode) -> None:
    """Refuses what would spoil a learner's every weight."""
    for key in REQUIRED:
        if episode[key].dtype.kind not in "fiub" or not np.isfinite(episode[key]).all():
            raise ValueError(f"'{key}' holds values that are not finite numbers")
    if not ((episode["discount"] >= 0) & (episode["discount"] <= 1)).all():
        raise ValueError("'discount' is not from 0 to 1")


def _save_video(video: Frames | Path, path: Path) -> None:
    if isinstance(video, Frames):
        from rl_robot.vision.video import write_video

        return write_video(path, video.images, video.rate_hz)
    with reading(video), video.open("rb") as source, writing(path), path.open("wb") as copy:
        shutil.copyfileobj(source, copy)


class _Reel:
    """Cuts clips from one camera's videos. Those that come in order cost one pass in all."""

    def __init__(self) -> None:
        self._frames: Iterator[Frame] = iter(())
        self._path, self._at_s = Path(), 0.0

    def cut(self, clip: Clip, rows: int) -> Iterator[Image]:
        from rl_robot.vision.video import read_frames

        margin_s, frame = 0.5 / clip.rate_hz, None
        if clip.path != self._path or self._at_s >= clip.start_s - margin_s:
            self._frames, self._path, self._at_s = read_frames(clip.path), clip.path, -math.inf
        for row in range(rows):
            due_s = clip.start_s + min(row, clip.frames - 1) / clip.rate_hz
            while self._at_s < due_s - margin_s:
                frame = next(self._frames, None)
                self._at_s = math.inf if frame is None else frame.stamp_ns / NS_PER_S
            if frame is None or self._at_s > due_s + margin_s:
                raise UserError(f"{clip.path} has no frame at {due_s:.3f} s")
            yield frame.image


def _claim(sources: Sequence[Path], to: Path) -> dict[Format, list[Path]]:
    """Each format's paths, in the order given, and by name within a folder."""
    claimed, seen = dict[Format, list[Path]](), set[Path]()

    def search(path: Path) -> Iterator[tuple[Format, Path]]:
        with reading(path):
            if kind := next((kind for kind in FORMATS if kind.recognises(path)), None):
                yield kind, path
            elif path.is_dir() and path.resolve() not in above:
                above.append(path.resolve())
                for child in sorted(path.iterdir(), key=naturally):
                    if not child.name.startswith(".") and child.resolve() != destination:
                        yield from search(child)
                above.pop()

    above: list[Path] = []
    destination = to.resolve()
    for source in sources:
        with reading(source):
            source.stat()
        if not (found := list(search(source))):
            names = ", ".join(kind.NAME for kind in FORMATS)
            raise UserError(f"{source} holds nothing in a format that can be imported: {names}")
        for kind, path in found:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                claimed.setdefault(kind, []).append(path)
    return claimed
