"""What `rl-robot track` does: follows an object through a video file."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.data.types import NS_PER_S, Frame, Image, Track
from rl_robot.vision.overlay import annotate
from rl_robot.vision.selection import select
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import read_frames, write_video

_FRAMES_FOR_RATE = 10


def track_video(
    video: Path, selection: str, overlay: Path | None, advance: Callable[[], None]
) -> dict[str, Any]:
    """Tracks what `select` finds in the first frame, calling `advance` after each frame."""
    if overlay is not None and overlay.resolve() == video.resolve():
        raise UserError(f"the overlay would replace the video {video}; give it another name")
    if overlay is not None and overlay.suffix.lower() != ".mp4":
        raise UserError(f"the overlay is an mp4 video, so {overlay} must end in .mp4")
    frames = read_frames(video)
    opening = list(islice(frames, _FRAMES_FOR_RATE))
    box = select(opening[0].image, selection)
    tracker = Tracker(opening[0].image, box)
    tracks: list[Track] = []

    def follow() -> Iterator[Image]:
        for image, *_ in chain(opening, frames):
            tracks.append(tracker.update(image))
            advance()
            yield image

    if overlay is None:
        for _ in follow():
            pass
    else:
        annotated = (annotate(image, tracks[-1], tracker.points) for image in follow())
        write_video(overlay, annotated, _rate_hz(opening))
    return {
        "frames": len(tracks),
        "box": list(box),
        "centre": [[round(track.x_px, 2), round(track.y_px, 2)] for track in tracks],
        "angle_deg": [round(math.degrees(track.angle_rad), 2) for track in tracks],
        "visible": [track.visible for track in tracks],
    }


def _rate_hz(frames: list[Frame]) -> float:
    span_ns = frames[-1].stamp_ns - frames[0].stamp_ns
    return (len(frames) - 1) * NS_PER_S / span_ns if span_ns > 0 else 1.0
