"""The camera in a bag: each episode's video, and the track of the object in it."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rosbags.serde import SerdeError

from rl_robot.config.errors import UserError
from rl_robot.data.episode import NOT_ROWS
from rl_robot.data.formats.bag_cuts import Cut
from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.formats.bag_streams import Row
from rl_robot.data.types import Array, Box, Image, Track
from rl_robot.vision.encodings import decode_compressed, decode_raw
from rl_robot.vision.selection import select
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import write_video
from rl_robot.workflows.bag_choices import Choices, naming

FIRST_FRAMES = 3
"""An episode needs a whole frame in so many of its first rows."""


class Watched(NamedTuple):
    rows: list[Row]
    """Without their frames."""
    tracks: list[Track]
    """Empty where no object is chosen, or where the marker has that very track."""
    selected: Mapping[str, Array]


class BagCamera:
    def __init__(self, bag: Bag, topic: str, choices: Choices) -> None:
        self._bag, self._topic, self._choices = bag, topic, choices
        self._tracker: Tracker | None = None
        self.damaged_frames = 0

    def watch(self, cut: Cut, video: Path | None, rate_hz: float) -> Watched:
        """Reads an episode's rows, holding one frame at a time."""
        choices, rows, tracks = self._choices, list[Row](), list[Track]()
        own = cut.marker.object() if cut.marker else None
        if not self._topic:
            choices.selected = choices.selected or own
            return Watched(list(cut.rows), tracks, own or {})

        def images() -> Iterator[Image]:
            first = list(itertools.islice(cut.rows, FIRST_FRAMES))
            image = self._first_image(first)
            tracker = self._tracker_for(image, own)
            for row in itertools.chain(first, cut.rows):
                if rows and (tracker or video) and row.frame_ns != rows[-1].frame_ns:
                    image = self._next_image(row.frame, image)
                if tracker:
                    with naming(self._bag.path):
                        tracks.append((tracker.update if rows else tracker.locate)(image))
                rows.append(row._replace(frame=b""))
                yield image

        if video:
            write_video(video, images(), rate_hz)
        else:
            deque(images(), maxlen=0)
        return Watched(rows, tracks, choices.selected or {})

    def _tracker_for(self, image: Image, own: dict[str, Array] | None) -> Tracker | None:
        choices = self._choices
        with naming(self._bag.path):
            if choices.selection:
                box = np.array(select(image, choices.selection))
                choices.selection, choices.selected = "", {"object_image": image, "object_box": box}
            selected = choices.selected = choices.selected or own
            if not selected or (own and all(np.array_equal(own[k], selected[k]) for k in NOT_ROWS)):
                return None
            reference = selected["object_image"], Box(*map(int, selected["object_box"]))
            self._tracker = self._tracker or Tracker(*reference)
        return self._tracker

    def _first_image(self, rows: Sequence[Row]) -> Image:
        for row in rows:
            try:
                return self._image(row.frame)
            except (UserError, SerdeError) as error:
                self.damaged_frames += 1
                cause = error
        raise UserError(f"{self._bag.path}: cannot read {self._topic}: {cause}")

    def _next_image(self, data: bytes, last: Image) -> Image:
        """A damaged frame is a dropped frame."""
        try:
            image = self._image(data)
        except (UserError, SerdeError):
            self.damaged_frames += 1
            return last
        if image.shape != last.shape:
            raise UserError(f"{self._bag.path}: {self._topic} changes its image size")
        return image

    def _image(self, data: bytes) -> Image:
        m = self._bag.decode(self._topic, data)
        if hasattr(m, "encoding"):
            return decode_raw(m.data, m.height, m.width, m.step, m.encoding, m.is_bigendian)
        return decode_compressed(m.data)
