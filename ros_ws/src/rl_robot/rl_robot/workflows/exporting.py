"""From a dataset or a run to a LeRobotDataset or `mpc_train`, which appears whole or not at all."""

import logging
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.config.schema import RobotConfig, one_of, within
from rl_robot.data.dataset import videos_in
from rl_robot.data.episode import NOT_ROWS, REQUIRED, Episode
from rl_robot.data.files import reading, sync, writing
from rl_robot.data.formats import mpc_train
from rl_robot.data.formats.base import settings_from
from rl_robot.data.formats.lerobot_files import TRACKED
from rl_robot.data.types import NS_PER_S
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.importing import check_values, episodes_in
from rl_robot.workflows.sources import made_with
from rl_robot.workflows.stages import Progress

if TYPE_CHECKING:
    from rl_robot.data.formats.lerobot_writer import Writer

RATE_TOLERANCE = 0.2
FRAME_TOLERANCE_S = 5e-5
"""Half of what LeRobot allows between a frame's time and the video's."""

_log = logging.getLogger(__name__)


@dataclass
class Settings:
    format: str = one_of("lerobot", "mpc_train")
    task: str = ""
    fps: int | None = within(None, 1, 10_000)
    videos: bool = True


def export(source: Path, to: Path, words: Sequence[str], progress: Progress) -> dict[str, Any]:
    settings = settings_from(words, Settings)
    if settings.format == "mpc_train":
        if settings != Settings(settings.format):
            raise UserError("task=, fps= and videos= are for format=lerobot")
        return _export_mpc_train(episodes_in(source), to, progress)
    require("formats", "pyarrow")
    from rl_robot.data.formats.lerobot_writer import Writer

    paths = episodes_in(source)
    videos = videos_in(paths[0].parent) if settings.videos else {}
    with _new_folder(to) as root:
        paths, keys, frames, rates = _survey(paths, videos)
        fps = settings.fps or _rate(rates)
        cameras = _cameras([list(videos.get(path.stem, ())) for path in paths])
        run_task, robot = _run_names(source)
        writer = Writer(root, fps, keys, frames)
        for done, path in enumerate(paths, 1):
            episode = Episode.load(path)
            for camera in cameras:
                _add_video(writer, camera or TRACKED, videos[path.stem][camera], episode.steps, fps)
            writer.add(episode, settings.task or str(episode.meta.get("task") or run_task))
            progress("episodes", done, len(paths), "")
        writer.finish(robot)
    names = [camera or TRACKED for camera in cameras]
    return {"episodes": len(paths), "transitions": frames, "cameras": names, "dataset": str(to)}


def _export_mpc_train(paths: Sequence[Path], to: Path, progress: Progress) -> dict[str, Any]:
    transitions = 0
    with _new_folder(to) as root:
        for index, path in enumerate(paths):
            episode = Episode.load(path)
            try:
                check_values(episode)
                mpc_train.write(episode, index, root)
            except (ValueError, TypeError, KeyError) as error:
                raise UserError(f"cannot export {path}: {error}") from error
            transitions += episode.steps
            progress("episodes", index + 1, len(paths), "")
    return {"episodes": len(paths), "transitions": transitions, "dataset": str(to)}


@contextmanager
def _new_folder(to: Path) -> Iterator[Path]:
    """Yields a temporary folder, which takes the place of `to`."""
    with writing(to):
        if to.exists() and (not to.is_dir() or any(to.iterdir())):
            raise UserError(f"{to} exists already; give a new or empty folder")
        final = to.resolve()
        with RunFolder(final.with_name(f".{final.name}.tmp")).borrowed() as holder:
            root = holder / "dataset"
            try:
                shutil.rmtree(root, ignore_errors=True)
                root.mkdir()
                yield root
                for path in (*root.rglob("*"), root):
                    sync(path)
                root.replace(final)
                sync(final.parent)
            finally:
                shutil.rmtree(root, ignore_errors=True)


def _survey(
    paths: Sequence[Path], filmed: Collection[str]
) -> tuple[list[Path], list[str], int, dict[Path, float]]:
    """The episodes to export, the arrays that all hold alike, their transitions and their rates."""
    kept: list[Path] = []
    shared, frames, rates, rewarded = dict[str, Any](), 0, {}, True
    for path in paths:
        episode = Episode.load(path)
        if not episode.steps or (episode.interrupted and filmed and path.stem not in filmed):
            _log.warning(f"{path} is left out: it ended before it had a step or a video")
            continue
        kinds = {
            key: (array.shape[1:], key in REQUIRED or array.dtype)
            for key, array in episode.arrays.items()
            if key not in NOT_ROWS and array.dtype.kind in "fiub" and array.size
        }
        with reading(path):
            check_values(episode)
            if episode["observation"].ndim > 2:
                raise ValueError("its observations are images, and LeRobot's state is a vector")
            shared = {
                key: kind for key, kind in (shared or kinds).items() if kinds.get(key) == kind
            }
            if odd := [key for key in REQUIRED if key not in shared]:
                raise ValueError(f"its '{odd[0]}' is not as wide as that of {kept[0].name}")
            if episode.steps > 2 and episode.seconds > 0:
                rates[path] = episode.steps / episode.seconds
        kept.append(path)
        frames += episode.steps
        rewarded &= episode.meta.get("rewarded") is not False
    if not kept:
        raise UserError(f"no episode in {paths[0].parent} has a step")
    return kept, [key for key in shared if rewarded or key != "reward"], frames, rates


def _rate(rates: dict[Path, float]) -> int:
    usual = float(np.median(list(rates.values()) or RobotConfig.rate_hz))
    for path, rate in rates.items():
        if abs(rate / usual - 1) > RATE_TOLERANCE:
            raise UserError(
                f"{path} runs at {rate:.3g} Hz and most episodes at {usual:.3g}, "
                "but a LeRobotDataset has one rate; give fps= to export them as they are"
            )
    return max(1, round(usual))


def _cameras(by_episode: Sequence[Sequence[str]]) -> list[str]:
    """LeRobot needs each camera in every episode."""
    counts = Counter(camera for cameras in by_episode for camera in cameras)
    for camera, count in counts.items():
        if count < len(by_episode):
            name, total = camera or TRACKED, len(by_episode)
            _log.warning(f"the {name} camera is left out: only {count} of {total} episodes have it")
    return sorted(camera for camera, count in counts.items() if count == len(by_episode))


def _run_names(source: Path) -> tuple[str, str | None]:
    """The task and the arm, where the folder's settings tell. Otherwise its name is the task."""
    stored = made_with(source)
    task, model = stored.get("task", {}).get("name", "own"), stored.get("robot", {}).get("model")
    return source.resolve().name if task == "own" else task, model and f"kinova_{model}"


def _add_video(writer: "Writer", camera: str, video: Path, steps: int, fps: int) -> None:
    from rl_robot.vision.video import read_frames, write_video

    stamps_s: list[float] = []

    def images() -> Iterator[Any]:
        for frame in read_frames(video):
            stamps_s.append(frame.stamp_ns / NS_PER_S)
            yield frame.image

    with reading(video):
        if (count := writer.note_video(camera, images())) not in (steps, steps + 1):
            raise ValueError(f"it has {count} frames for {steps + 1} rows; give videos=false")
    if np.abs(stamps_s - np.arange(count) / fps).max() < FRAME_TOLERANCE_S:
        shutil.copyfile(video, writer.video_path(camera))
    else:
        write_video(writer.video_path(camera), images(), fps)
