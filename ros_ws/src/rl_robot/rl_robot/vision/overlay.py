"""Draws a track on its frame."""

import math

import cv2

from rl_robot.data.types import Array, Image, Track

_SEEN = (0, 255, 80)
_LOST = (255, 40, 40)
_POINT = (255, 255, 0)


def annotate(image: Image, track: Track, points: Array) -> Image:
    """A copy with the points, and the centre with a hand that starts upright. Red means lost."""
    canvas = image.copy()
    pen = max(1, min(image.shape[:2]) // 300)
    for x, y in points:
        cv2.circle(canvas, (round(x), round(y)), pen - 1, _POINT, cv2.FILLED)
    colour = _SEEN if track.visible else _LOST
    centre = round(track.x_px), round(track.y_px)
    tip = (
        round(track.x_px + 16 * pen * math.sin(track.angle_rad)),
        round(track.y_px - 16 * pen * math.cos(track.angle_rad)),
    )
    cv2.circle(canvas, centre, 3 * pen, colour, pen, cv2.LINE_AA)
    cv2.line(canvas, centre, tip, colour, pen, cv2.LINE_AA)
    if not track.visible:
        corner = centre[0] + 6 * pen, centre[1] + 4 * pen
        cv2.putText(canvas, "lost", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * pen, colour, pen)
    return canvas
