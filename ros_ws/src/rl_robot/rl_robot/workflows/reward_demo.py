"""`reward_demo=VIDEO`: a demonstration whose object goes the way that a person's video shows."""

import math
from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import OTHERS, RESCORED, STACKED, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.travel import interpolate, travel_m
from rl_robot.data.types import Array
from rl_robot.robot.hand import LIFT_M
from rl_robot.vision.viewpoint import pixels_of
from rl_robot.workflows.filming import ELSEWHERE, Filmed, as_rows, check_followed, film


def with_reward_demo(base: Episode, video: Path, config: Config) -> Episode:
    """The base, whose object goes where the video's does, but at the base's own pace."""
    shown = Demonstration(base.arrays, config)
    filmed = film(video, config, shown.image, shown.box)
    check_followed(video, filmed, filmed.time_s[0], filmed.end_s)
    moving = np.diff(travel_m(filmed.places(base["object_track"])), prepend=0) > 0
    lifts = moving.any() and np.ptp(base["tool_pose"][moving, 2]) > LIFT_M
    if filmed.viewpoint.elsewhere and (lifts or config.task.goal == "world"):
        raise UserError(
            f"{video} {ELSEWHERE}, which shows only how far an object slides, not "
            f"{'a lift' if lifts else 'a goal in the world'}; film it with the robot's camera"
        )
    tracks = {"object_track": _in_step(filmed, base["object_track"], config)}
    if OTHERS in base.arrays:
        others = [_in_step(filmed, track, config) for track in base[OTHERS].swapaxes(0, 1)]
        tracks[OTHERS] = np.stack(others, axis=1)
    ends = filmed.places(np.array([base["object_track"][-1], tracks["object_track"][-1]]))
    if (apart_m := math.dist(*ends)) > 2 * max(config.residual.limit[:3]) + config.task.tolerance_m:
        raise UserError(
            f"{video} leaves the object {100 * apart_m:.0f} cm from where the base demonstration "
            "does, which is more than residual.limit can make up"
        )
    stale = (RESCORED, STACKED[RESCORED])
    kept = {key: array for key, array in base.arrays.items() if key not in stale}
    return Episode(kept | tracks, {**base.meta, "true_displacement_m": config.sim.demonstrated_m})


def _in_step(filmed: Filmed, base: Array, config: Config) -> Array:
    """The video's track from the base's start, as far along in each row as the base's object is."""
    along, wanted = (travel_m(filmed.places(track)) for track in (filmed.track, base))
    wanted /= max(wanted[-1], 1e-9)
    shares, rows = np.unique(along / along[-1], return_index=True)
    knots = filmed.track[rows]
    knots[0], knots[-1] = (
        np.median(filmed.track[: rows[1]], 0),
        np.median(filmed.track[rows[-1] :], 0),
    )
    track = interpolate(shares, knots, wanted)
    kept = 1 - wanted[:, None] * (config.task.goal == "world")
    track[:, 2] += base[0, 2] - track[0, 2]
    if filmed.plane.calibrated:
        places = filmed.plane.project(track[:, :2])
        places += kept * (filmed.plane.project(base[0, :2]) - places[0])
        points = np.insert(places, 2, config.task.plane_m, axis=1)
        track[:, :2] = pixels_of(config.camera.calibration, points)
    else:
        track[:, :2] += kept * (base[0, :2] - track[0, :2])
    return as_rows(track)
