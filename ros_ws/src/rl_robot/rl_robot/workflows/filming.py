"""The object's track in a person's video, as the robot's camera would have seen it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig, Config
from rl_robot.data.demonstration import MIN_SIZE_M
from rl_robot.data.plane import TablePlane
from rl_robot.data.travel import travel_m
from rl_robot.data.types import NS_PER_S, VISIBLE, Array, Box, Image, Track
from rl_robot.vision import viewpoint as views
from rl_robot.vision.movement import View
from rl_robot.vision.selection import region_in, select, select_box
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import read_frames, stated_seconds
from rl_robot.vision.viewpoint import Viewpoint, size_of

MAX_SECONDS = 300.0
MAX_RATE_HZ = 35
LOOK_EVERY_S = 2.0
"""How often the background is checked, to see that the camera stands still."""
MAX_SHAKE = 0.01
"""Of the picture's width."""
END_S = 0.5
ELSEWHERE = "was filmed from another place than the robot's camera"


@dataclass(frozen=True)
class Filmed:
    time_s: Array
    track: Array
    """(N, 3): x, y and angle in the robot's pixels, for the frames that show the object."""
    end_s: float
    first: Image
    """The first frame, as filmed."""
    image: Image
    box: Box
    viewpoint: Viewpoint
    plane: TablePlane

    def places(self, track: Array) -> Array:
        """(N, 3) in metres, with the turn taken at the object's rim."""
        return np.c_[self.plane.project(track[:, :2]), track[:, 2] * self.plane.radius_m(self.box)]


def film(
    video: Path,
    config: Config,
    picture: Image | None,
    box: Box | None = None,
    times_s: Array | None = None,
) -> Filmed:
    """`picture` is from the robot's camera, and `box` the object in it.

    `times_s`, one for each frame, replace the video's own.
    """
    if config.camera.encoder:
        raise UserError("a person's video gives only the object's track; leave out camera.encoder")
    frames = _frames(video, config.human.span_s, times_s)
    first_s, first = next(frames)
    viewpoint = _viewpoint(video, first, config, picture)
    # From elsewhere, an object that is laid flat on the table is sheared, and harder to follow.
    scale = min(1.0, math.sqrt(math.prod(viewpoint.size) / math.prod(size_of(first))))
    small = round(scale * first.shape[1]), round(scale * first.shape[0])
    followed = views.whole_view(size_of(first), small) if viewpoint.elsewhere else viewpoint

    def to_robot(pixels: Array) -> Array:
        return viewpoint.to_robot(followed.to_video(pixels))

    image, tracker, seen = followed.warp(first), None, viewpoint.warp(first, picture)
    if config.human.object is not None:
        chosen = _chosen(config.human.object, first, image, followed)
        tracker, box = Tracker(image, chosen), _carried(chosen, to_robot, seen)
    elif picture is None or box is None:
        raise UserError(
            f"say what moves in {video}: human.object=X,Y,W,H around it in the first frame, "
            "X,Y on it, or words"
        )
    else:
        seeker = Tracker(picture, box)
    rows, background, looked_s = [], View(image), first_s
    for time_s, frame in chain([(first_s, first)], frames):
        image = followed.warp(frame)
        if time_s - looked_s > LOOK_EVERY_S:
            looked_s = time_s
            _check_still(video, background, image, time_s)
        if tracker is None and (track := seeker.locate(viewpoint.warp(frame))).visible:
            click = followed.to_robot(viewpoint.to_video(np.array([track[:2]])))[0].round().tolist()
            tracker = Tracker(image, select_box(image, click)) if viewpoint.elsewhere else seeker
        if tracker and (track := tracker.update(image)).visible:
            rows.append([time_s, *track[:3]])
    _check_still(video, background, image, time_s)
    if len(rows) < 2:
        raise UserError(f"the object is not found in {video}; show it with human.object=X,Y,W,H")
    times = np.array(rows)[:, 0]
    table = median_filter(np.array(rows)[:, 1:], (5, 1), mode="nearest")
    plane = TablePlane(config.camera.calibration, config.task.plane_m, seen)
    pixels, angle = to_robot(table[:, :2]), table[:, 2]
    if not viewpoint.covers(pixels):
        raise UserError(
            f"{video} {ELSEWHERE}, and the table's features do not surround the object's path; "
            "put a patterned cloth under it for both, or give human.calibration"
        )
    gain = _slant(plane.project, pixels[0]) / _slant(
        lambda pixels: plane.project(to_robot(pixels)), table[0, :2]
    )
    angle = np.unwrap(np.arctan2(gain * np.sin(angle), np.cos(angle)))
    return Filmed(times, np.c_[pixels, angle], time_s, first, seen, box, viewpoint, plane)


def check_followed(video: Path, filmed: Filmed, first_s: float, last_s: float) -> None:
    """Refuses a part of the video whose track does not tell what happened."""
    if not np.any(abs(filmed.time_s - last_s) < END_S):
        raise UserError(
            f"the object is out of sight at the end of {video}, after "
            f"{filmed.time_s[filmed.time_s < last_s].max(initial=0):.1f} s; "
            "human.span_s=[FROM,TO] cuts a video short"
        )
    during = (filmed.time_s >= first_s) & (filmed.time_s <= last_s + END_S)
    steps_m = np.diff(travel_m(filmed.places(filmed.track[during])))
    if steps_m.sum() < MIN_SIZE_M:
        raise UserError(f"the object does not move in {video}; check human.object")
    if steps_m[np.diff(filmed.time_s[during]) > END_S].sum() > 0.6 * steps_m.sum():
        raise UserError(f"the object is hidden for most of its way in {video}")


def as_rows(track: Array) -> Array:
    """(N, 3) as rows of `object_track`: seen, and with no depth."""
    rows = np.pad(track, [(0, 0), (0, len(Track._fields) - track.shape[1])])
    rows[:, VISIBLE] = 1
    return rows


def _frames(
    video: Path, span_s: list[float] | None, times_s: Array | None
) -> Iterator[tuple[float, Image]]:
    """Each with its time since the video's first."""
    (from_s, to_s), zero_s, last_s = span_s or (0.0, math.inf), None, -math.inf
    for index, frame in enumerate(read_frames(video)):
        if times_s is not None and index >= len(times_s):
            raise UserError(f"{video} has more frames than its .metadata has timestamps")
        time_s = frame.stamp_ns / NS_PER_S if times_s is None else float(times_s[index])
        zero_s = time_s if zero_s is None else zero_s
        if (time_s := time_s - zero_s) > to_s:
            break
        if (time_s if index else min(stated_seconds(video), to_s)) - from_s > MAX_SECONDS:
            raise UserError(
                f"{video} is longer than {MAX_SECONDS:.0f} s; choose a part with "
                "human.span_s=[FROM,TO]"
            )
        if time_s >= from_s and time_s - last_s > 1 / MAX_RATE_HZ:
            last_s = time_s
            yield time_s, frame.image
    if last_s < 0:
        raise UserError(f"{video} has no frames within human.span_s={span_s}")


def _viewpoint(video: Path, frame: Image, config: Config, picture: Image | None) -> Viewpoint:
    """Without a picture, the caller must see for itself that it is the robot's camera."""
    own, robot = config.human.calibration, config.camera.calibration
    width, height = size_of(frame)
    size = size_of(views.blank(robot) if picture is None else picture)
    if own != CalibrationConfig():
        if None in (own.image_size, own.intrinsics, own.pose, robot.pose):
            raise UserError(
                "human.calibration and camera.calibration each need image_size, intrinsics and pose"
            )
        if own.image_size != [width, height]:
            raise UserError(f"human.calibration is for {own.image_size}, not {width}x{height}")
        return views.calibrated(own, robot, config.task.plane_m)
    if picture is not None and (found := views.register(frame, picture)):
        return found
    if not math.isclose(width / height, size[0] / size[1], rel_tol=0.01):
        mend = "a picture from it as human.view" if picture is None else "a table with features"
        raise UserError(
            f"{video} is {width}x{height} and the robot's camera {size[0]}x{size[1]}, so its "
            f"viewpoint needs {mend}, or human.calibration"
        )
    if picture is not None and not config.human.same_camera:
        raise UserError(
            f"{video} shares too few features with the robot's picture to tell where it was "
            "filmed from; give human.same_camera=true if by the robot's camera, unmoved, or else "
            "human.calibration"
        )
    return views.whole_view((width, height), size)


def _chosen(selection: str, frame: Image, warped: Image, viewpoint: Viewpoint) -> Box:
    """A click or a box is in the video's own pixels."""
    if (region := region_in(selection)) is None:
        return select(warped, selection)
    if len(region) == 2:
        with suppress(UserError):  # the video's own frame then refuses it in the user's numbers
            return select_box(warped, viewpoint.to_robot(np.array([region]))[0].round().tolist())
    return _carried(select_box(frame, region), viewpoint.to_robot, warped)


def _carried(box: Box, to_image: Callable[[Array], Array], image: Image) -> Box:
    corners = np.add(box[:2], np.multiply(box[2:], [[0, 0], [1, 0], [0, 1], [1, 1]]))
    corners = to_image(corners - 0.5) + 0.5
    return select_box(image, np.r_[corners.min(axis=0), np.ptp(corners, axis=0)].round().tolist())


def _slant(to_table: Callable[[Array], Array], pixel: Array) -> float:
    """How many times its true one is the tangent of a turn, as the tracker sees it there."""
    places = to_table(pixel + np.array([[0, 0], [1, 0], [0, 1]]))
    jacobian = places[1:] - places[0]
    return float(np.sum(jacobian**2) / abs(2 * np.linalg.det(jacobian)))


def _check_still(video: Path, background: View, image: Image, time_s: float) -> None:
    if background.moved_px(View(image)) > MAX_SHAKE * image.shape[1]:
        raise UserError(f"the camera has moved by {time_s:.1f} s of {video}; it must stand still")
