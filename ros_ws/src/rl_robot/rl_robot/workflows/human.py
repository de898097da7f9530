"""A person's video and hand keypoints, as a demonstration for the arm."""

import math
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrateConfig, Config
from rl_robot.data.episode import Episode
from rl_robot.data.formats import keypoints as files
from rl_robot.data.formats.keypoints import Keypoints
from rl_robot.data.travel import interpolate, travel_m
from rl_robot.data.types import Array, Box, Image
from rl_robot.robot.hand import LIFT_M, RATE_HZ, Hand, imitate
from rl_robot.robot.tidy import tidy
from rl_robot.vision.marker import CORNERS, Marker
from rl_robot.vision.selection import select_box
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import SUFFIXES, read_frames
from rl_robot.vision.viewpoint import pixels_of
from rl_robot.workflows.filming import ELSEWHERE, Filmed, as_rows, check_followed, film

TABLE_MARKER = CalibrateConfig(dictionary="6X6_250", marker_id=189, marker_m=0.05)
"""HuDOR's."""
REACH_M = 0.06
"""How far from the object's rim the fingertips may seem to be while they move it."""
LEAST_S = 1.0


def from_person(folder: Path, config: Config) -> Episode:
    human = config.human
    if config.camera.calibration.pose is None:
        raise UserError("a person's demonstration needs camera.calibration: 'rl-robot calibrate'")
    if human.frame is None:
        raise UserError(
            f"say which frame the keypoints in {folder} are in: human.frame=base, camera, "
            "marker, unity or other"
        )
    if human.frame != "marker" and (human.pose is None) != (human.frame in ("base", "camera")):
        needs = "needs" if human.pose is None else "takes no"
        raise UserError(f"human.frame={human.frame} {needs} human.pose, its pose in the base")
    video = _video(folder, human.video)
    keypoints, times_s = _read(folder, video, human.frame)
    view = next(read_frames(Path(human.view).expanduser())).image if human.view else None
    filmed = film(video, config, view, times_s=times_s)

    pose = _frame_pose(filmed, config)
    during = (filmed.time_s[0] <= keypoints.time_s) & (keypoints.time_s <= filmed.end_s)
    if during.sum() < 2 or np.ptp(keypoints.time_s[during]) < LEAST_S:
        raise UserError(
            f"the keypoints' times, {keypoints.time_s[0]:.6g} to {keypoints.time_s[-1]:.6g}, must "
            f"be seconds since the first frame of {video}, which lasts {filmed.end_s:.1f} s"
        )
    points = keypoints.points[during] @ Rotation.from_quat(pose[3:]).as_matrix().T + pose[:3]
    hand = Hand(Keypoints(keypoints.time_s[during], points))
    check_followed(video, filmed, *hand.time_s[[0, -1]])

    # While the object is hidden it goes as the hand does.
    clock = travel_m(hand.centre) + 1e-3 * hand.time_s
    seen = abs(filmed.time_s - np.clip(filmed.time_s, *hand.time_s[[0, -1]])) < 0.5
    track = interpolate(
        np.interp(filmed.time_s[seen], hand.time_s, clock), filmed.track[seen], clock
    )
    moving = _moving(filmed.places(track))
    image, box = filmed.image, filmed.box
    if filmed.viewpoint.elsewhere:
        if view is None:
            raise UserError(
                f"{video} {ELSEWHERE}; give human.view, a picture from the robot's camera with "
                "the object where the person found it"
            )
        track = _without_parallax(video, filmed, track, hand, moving, config)
        image, box = view, _found_in(view, filmed, track[0, :2])
        track[:, :2] += np.add(box[:2], np.divide(box[2:], 2)) - track[0, :2]
    _check_together(hand, filmed, track, moving, config)

    rows, arrays = imitate(hand, moving, config)
    arrays |= dict.fromkeys(("observation", "reward", "discount"), np.zeros(len(rows)))
    arrays |= {"stamp": np.arange(len(rows)) / RATE_HZ, "video_s": hand.time_s[rows]}
    arrays |= {"object_track": as_rows(track[rows]), "object_image": image}
    meta = {"true_displacement_m": config.sim.demonstrated_m}
    return tidy(Episode({**arrays, "object_box": np.array(box)}, meta), config)


def _video(folder: Path, name: str | None) -> Path:
    if name is not None:
        return folder / name
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    found = [path for path in found if path.stem.endswith("_rgb_video")] or found
    if len(found) != 1:
        names = ", ".join(path.name for path in found)
        cause = f"holds {names}; choose one with human.video=NAME" if found else "holds no video"
        raise UserError(f"{folder} {cause}")
    return found[0]


def _read(folder: Path, video: Path, frame: str) -> tuple[Keypoints, Array | None]:
    """The keypoints on the video's clock, and the frames' times where the video has none true."""
    if (folder / files.CSV).is_file():
        time_s, points = files.read_csv(folder / files.CSV)
        return Keypoints(time_s, points @ files.FROM_UNITY.T if frame == "unity" else points), None
    if frame not in ("marker", "unity"):
        raise UserError(
            f"{folder / files.H5} is in the headset's frame: give human.frame=marker if there is "
            f"a {files.IN_MARKER}, or else human.frame=unity with human.pose"
        )
    time_s, points = files.read_open_teach(folder, in_marker=frame == "marker")
    times_s = files.read_frame_times(video)
    return Keypoints(time_s - times_s[0], points), times_s


def _frame_pose(filmed: Filmed, config: Config) -> Array:
    """Where the keypoints' frame is in the base."""
    human = config.human
    if human.pose is not None:
        if abs(np.linalg.norm(human.pose[3:]) - 1) > 0.02:
            raise UserError("human.pose must be xyz in metres, then a unit quaternion xyzw")
        return np.array(human.pose)
    if human.frame == "base":
        return np.array([0, 0, 0, 0, 0, 0, 1.0])
    if human.frame == "camera":
        if filmed.viewpoint.elsewhere and human.calibration.pose is None:
            raise UserError(f"the video {ELSEWHERE}, so human.frame=camera needs human.calibration")
        return np.array(human.calibration.pose or config.camera.calibration.pose)
    marker = Marker(TABLE_MARKER)
    if (pixels := marker.find(filmed.first)) is None:
        raise UserError(f"the first frame shows no marker ({marker.name}); give its human.pose")
    corners = filmed.plane.project(filmed.viewpoint.to_robot(pixels))
    centre = corners.mean(axis=0)
    turn = np.mean((corners - centre) @ [1, 1j] / (CORNERS[:, :2] @ [1, 1j]))
    if not math.isclose(abs(turn), marker.side_m, rel_tol=0.15):
        raise UserError(
            f"the marker ({marker.name}) measures {1000 * abs(turn):.0f} mm on the table; "
            "check camera.calibration and task.plane_m, or give its human.pose"
        )
    return np.r_[centre, config.task.plane_m, Rotation.from_euler("z", np.angle(turn)).as_quat()]


def _moving(places: Array) -> Array:
    """A hand that closes on the object makes its track waver, so the first of the way is not."""
    travelled_m = travel_m(places)
    share = travelled_m / max(travelled_m[-1], 1e-9)
    moving = (np.diff(share, prepend=0) > 0) & (share > 0.02) & (np.r_[0, share[:-1]] < 0.98)
    if not moving.any():
        raise UserError("the object does not move while there are keypoints")
    return np.asarray(moving)


def _without_parallax(
    video: Path, filmed: Filmed, track: Array, hand: Hand, moving: Array, config: Config
) -> Array:
    """The track took the object to be on the table. It is as high as the fingers that move it."""
    heights_m = np.interp(hand.time_s, hand.time_s[moving], hand.centre[moving, 2])
    if (camera := config.human.calibration.pose) is None:
        if np.ptp(heights_m) > LIFT_M:
            raise UserError(f"{video} {ELSEWHERE}, so a lift needs human.calibration")
        return track
    rays = np.insert(filmed.plane.project(track[:, :2]), 2, config.task.plane_m, 1) - camera[:3]
    points = camera[:3] + rays * (heights_m[:, None] - camera[2]) / rays[:, 2:]
    return np.c_[pixels_of(config.camera.calibration, points), track[:, 2]]


def _found_in(view: Image, filmed: Filmed, expected: Array) -> Box:
    found = Tracker(filmed.viewpoint.warp(filmed.first), filmed.box).locate(view)
    apart_m = math.dist(*filmed.plane.project(np.array([found[:2], expected])))
    if not found.visible or apart_m > REACH_M:
        raise UserError("human.view does not show the object where the person found it")
    return select_box(view, [round(found.x_px), round(found.y_px)])


def _check_together(
    hand: Hand, filmed: Filmed, track: Array, moving: Array, config: Config
) -> None:
    """Seen from the robot's camera, the hand must be at the object and go along with it."""
    fingers = filmed.plane.project(pixels_of(config.camera.calibration, hand.centre[moving]))
    places = filmed.places(track[moving])[:, :2]
    offsets = fingers - places
    radius_m = filmed.plane.radius_m(filmed.box)
    apart_m = np.median(np.linalg.norm(offsets, axis=1))
    astray_m = np.quantile(np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1), 0.75)
    if not (apart_m < radius_m + REACH_M and astray_m < 0.01 + 0.15 * np.ptp(places, axis=0).max()):
        raise UserError(
            f"the fingertips do not go with the object: as it moves they are {100 * apart_m:.0f} "
            f"cm from it, give or take {100 * astray_m:.0f}. Check human.frame={config.human.frame}"
            ", the keypoints' clock, and that the video is from the calibrated camera"
        )
