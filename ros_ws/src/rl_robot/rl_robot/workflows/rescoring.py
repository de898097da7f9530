"""`camera.rescore`: rewards from SAM 2's track of each episode's video, and the demonstration's."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import KEYS, RESCORED, Demonstration
from rl_robot.data.episode import Episode, video_path
from rl_robot.data.types import Box, Image
from rl_robot.vision.retrack import retrack
from rl_robot.vision.segmenter import Segmenter
from rl_robot.vision.video import read_frames
from rl_robot.workflows.stages import Stages

STRIDE_S = 0.3
PATIENCE = 30
"""How many times an episode's own length the graph waits for its score, beyond the usual."""
_VIDEO = "rescore_from"

_log = logging.getLogger(__name__)
_segmenter = cache(Segmenter)


def rescored_demo(
    demo: Episode, path: Path, config: Config, images: Iterable[Image] | None = None
) -> Episode:
    """With the second track where `camera.rescore` is on, from `images` or the file's video."""
    if not config.camera.rescore or RESCORED in demo.arrays:
        return demo
    if missing := [key for key in KEYS if key not in demo.arrays]:
        raise UserError(f"the demonstration has no {', '.join(missing)}")
    images = images or _frames(video_path(path), demo)
    _log.warning("tracking the demonstration with SAM 2")
    return _retracked(demo, images, Box(*map(int, demo["object_box"])), config)


@contextmanager
def with_video(episode: Episode, config: Config, stages: Stages, root: Path) -> Iterator[Episode]:
    """The episode that has just run, naming a video of it if it is to be `rescored`."""
    if not config.camera.rescore or not episode.finished:
        yield episode
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "episode.npz")
        if "index" in episode.meta and config.log.videos:  # training's own outlives a crash
            path = Dataset(root).path(episode.meta["index"])
            stages.finish()
        else:
            with suppress(UserError):  # after a crash there are no frames
                stages.save_video(episode, path)
                stages.finish()
        yield episode.with_meta(**{_VIDEO: str(video_path(path))})


def rescored(episode: Episode, demo: Demonstration, config: Config) -> Episode:
    """With the second track, if it names a video."""
    meta = dict(episode.meta)
    if (video := meta.pop(_VIDEO, None)) is None or not config.camera.rescore:
        return episode
    episode = Episode(episode.arrays, meta)
    try:
        images = _frames(Path(video), episode)
    except UserError as error:
        _log.warning(f"scoring by the live track: {error}")
        return episode
    return _retracked(episode, images, demo.box, config)


def _frames(video: Path, episode: Episode) -> Iterator[Image]:
    count = sum(1 for _ in read_frames(video)) if video.is_file() else 0
    if count != episode.steps + 1:
        raise UserError(f"camera.rescore needs {episode.steps + 1} frames in {video}, not {count}")
    return (frame.image for frame in read_frames(video))


def _retracked(episode: Episode, images: Iterable[Image], box: Box, config: Config) -> Episode:
    stride = max(1, round(STRIDE_S * episode.steps / max(episode.seconds, STRIDE_S)))
    track = retrack(_segmenter(config.device), images, episode["object_track"], box, stride)
    return episode.with_arrays(**{RESCORED: track})
