"""What a demonstration needs from its camera: to be fixed, to have depth alike, and features."""

import logging
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import FEATURES, Demonstration
from rl_robot.data.episode import Episode, video_path
from rl_robot.data.region import Region
from rl_robot.data.types import Array, Image
from rl_robot.nets.pretrained import SEGMENTER
from rl_robot.vision.features import encode, try_encoder
from rl_robot.vision.movement import MUST_BE_FIXED, View
from rl_robot.vision.video import read_frames

LOWER_M, HIGHER_M = 0.025, 0.1
STRIDE_M = 0.015
MAX_STRIDES = 6

_log = logging.getLogger(__name__)


def check_camera(config: Config, demo: Demonstration) -> None:
    """Before any node starts. Paths with depth and paths without cannot be compared."""
    try_encoder(config)
    if config.camera.rescore:
        SEGMENTER.folder()
    if demo.uses_depth and not config.has_depth:
        key = "sim.depth=true" if config.simulated else "camera.source.depth_topic or depth_port"
        raise UserError(f"the demonstration has depth, so the camera needs it too: give {key}")
    if config.has_depth and not demo.uses_depth:
        lacking = (
            "the demonstration has none" if demo.plane.calibrated else "it needs a calibration"
        )
        _log.warning(f"depth is not used, since {lacking}: the object is taken to be on the table")


def misplaced(demo: Demonstration, region: Region, track: Sequence[float]) -> str:
    """Why an episode may not start with the object here, or nothing."""
    return region.problem(track, demo.plane) or height_problem(demo, track)


def height_problem(demo: Demonstration, track: Sequence[float] | Array) -> str:
    """Why not to start: a wrong depth also puts x and y wrong, along the line of sight."""
    rise_m = (demo.path_of(np.array(track)) - demo.path[0])[3]
    if -LOWER_M <= rise_m <= HIGHER_M:
        return ""
    where = "higher" if rise_m > 0 else "lower"
    return (
        f"by its depth, the object is {100 * abs(rise_m):.0f} cm {where} than in the demonstration"
    )


def check_fixed(episode: Episode, path: Path) -> None:
    """Refuses a video whose background moves whenever the tool does. A knock moves it once."""
    if not episode.meta.get("teleoperated") or not video_path(path).is_file():
        return
    tool, rows = episode.arrays.get("tool_pose", np.zeros((0, 3)))[:, :3], [0]
    for row in range(len(tool)):
        if np.linalg.norm(tool[row] - tool[rows[-1]]) > STRIDE_M and len(rows) <= MAX_STRIDES:
            rows.append(row)
    views = map(View, _images(path, np.array(rows)))
    if sum(before.moved_px(after) > 0 for before, after in pairwise(views)) > MAX_STRIDES / 2:
        raise UserError(
            f"the whole of {video_path(path)} moves with the arm, as a wrist camera's view does. "
            + MUST_BE_FIXED
        )


def with_features(episode: Episode, path: Path, config: Config) -> Episode:
    """With `camera.encoder`'s features of its video. A tidied row takes its source's frame."""
    encoder = config.camera.encoder
    if not encoder or episode.meta.get("encoder") == encoder:
        return episode
    if not video_path(path).is_file():
        raise UserError(f"camera.encoder needs the demonstration's frames, {video_path(path)}")
    source = episode.arrays.get("source_row", np.arange(episode.steps + 1))
    rows, order = np.unique(source, return_inverse=True)
    features = np.array([encode(config, image) for image in _images(path, rows)])
    if len(features) < len(rows):
        raise UserError(f"{video_path(path)} has fewer frames than its episode has rows")
    kept = {key: array for key, array in episode.arrays.items() if not key.endswith(FEATURES)}
    return Episode({**kept, FEATURES: features[order]}, {**episode.meta, "encoder": encoder})


def _images(path: Path, rows: Array) -> Iterator[Image]:
    frames = zip(range(rows[-1] + 1), read_frames(video_path(path)), strict=False)
    return (frame.image for row, frame in frames if row in rows)
