"""Whether an episode may start: the scene is seen from the same place, still, with nothing new."""

from collections.abc import Sequence

import cv2
import numpy as np

from rl_robot.data.types import Array, Box, Image, Track
from rl_robot.vision.movement import View

WIDTH_PX = 160
CHANGE_LEVELS = 18
SHIFT_PX = 3
"""A change that a shift this small explains is the camera settling, and no intruder."""
NEW_SHARE = 0.006
MOVING_SHARE = 0.002
STILL_SHARE = 0.05
"""Of the object's size."""
STRANGE = "something new is in view, such as a hand (decide 'accept' if it is to stay)"
MOVED = "the camera has moved since the demonstration"


class SceneWatch:
    def __init__(self, reference: Image, box: Box) -> None:
        self._scale, self._size_px = WIDTH_PX / reference.shape[1], max(box.width, box.height)
        centre = Track(box.x + box.width / 2, box.y + box.height / 2, 0.0, visible=True)
        self._usual = self._last = (self._shrunk(reference), centre)
        self._view, self._said_moved = View(reference), False

    def problem(self, image: Image, track: Track, *, accept: bool = False) -> str:
        """Judges stillness against the last call. A scene that passes becomes the usual one."""
        view = View(image)
        if accept and self._said_moved:  # an earlier decision was about something else
            self._view = view
        moved_px = self._view.moved_px(view)
        self._said_moved = bool(moved_px) and not accept
        (before, was), now = self._last, self._shrunk(image)
        self._last = (now, track)
        if moved_px:
            return (
                f"{MOVED}, by {moved_px:.0f} pixels: put it back, or calibrate and record again "
                "(decide 'accept' if it is the background that moved)"
            )
        if accept:
            self._usual = self._last
        usual, usually = self._usual
        if self._changed(now, usual, [track, usually], SHIFT_PX) > NEW_SHARE:
            return STRANGE
        if not track.visible:
            return "the object is not in sight"
        slid_px = np.hypot(track.x_px - was.x_px, track.y_px - was.y_px)
        if (
            slid_px > STILL_SHARE * self._size_px
            or self._changed(now, before, [], 0) > MOVING_SHARE
        ):
            return "the scene is not still"
        self._usual = self._last
        return ""

    def _changed(self, now: Array, then: Array, objects: Sequence[Track], shift_px: int) -> float:
        """The share of the picture that differs, apart from the object and the exposure."""
        now = now * np.median(then, axis=(0, 1)) / np.maximum(np.median(now, axis=(0, 1)), 1)
        window = np.ones((2 * shift_px + 1,) * 2, np.uint8)
        excess = np.maximum(now - cv2.dilate(then, window), cv2.erode(then, window) - now)
        changed = (excess.max(axis=2) > CHANGE_LEVELS).astype(np.uint8)
        for track in objects:
            centre = round(track.x_px * self._scale), round(track.y_px * self._scale)
            cv2.circle(changed, centre, round(0.8 * self._size_px * self._scale), (0,), cv2.FILLED)
        return float(changed[SHIFT_PX:-SHIFT_PX, SHIFT_PX:-SHIFT_PX].mean())

    def _shrunk(self, image: Image) -> Array:
        small = cv2.resize(
            image, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA
        )
        return small.astype(np.float32)
