"""Makes a person's slow and jerky demonstration brisk and smooth, without changing what it does.

The recording is cut down to *keys*, between which arm and object move in straight lines. Each line
gets the least time that the limits allow, and a moving average then bounds the acceleration. It
would also cut corners, so the path dwells at each for as long as its tolerance needs.
"""

from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline

from rl_robot.config.schema import Config
from rl_robot.data.episode import NOT_ROWS, Episode
from rl_robot.data.poses import difference
from rl_robot.data.travel import interpolate
from rl_robot.data.types import Array
from rl_robot.robot.models import MODELS
from rl_robot.robot.recording import GENTLE_M_S, LEVER_M, SETTLE_S, Recording, stretches

LIMIT_SHARE = 0.7


def tidy(episode: Episode, config: Config) -> Episode:
    """The episode at `robot.speed=1`. `source_row` gives each row's place in the recording."""
    if episode.meta.get("tidied"):
        return episode
    shown = Recording(episode, config)
    rows = shown.without_dither()
    keys = shown.keys_among(rows)
    schedule = _Schedule(shown, keys, config)
    stamp, row_s = schedule.stamps, schedule.times_of(rows)
    source = rows[np.searchsorted((row_s[:-1] + row_s[1:]) / 2, stamp)]
    source[[0, -1]] = 0, episode.steps
    arrays = {k: array if k in NOT_ROWS else array[source] for k, array in episode.arrays.items()}

    def followed(values: Array, late_s: float) -> Array:
        return schedule.average(values[keys], stamp - late_s)

    track = followed(shown.track, shown.arm_lag_s + shown.camera_lag_s)
    for first, last in stretches(shown.loose):  # it keeps to its own time, whatever the arm does
        begin_s, end_s = np.interp([first, last], rows, row_s)
        during = slice(*np.searchsorted(stamp, [begin_s, end_s]))
        at_s = np.minimum(shown.stamp[first] + stamp[during] - begin_s, shown.stamp[last])
        track[during] = interpolate(shown.stamp, np.delete(episode["object_track"], 3, 1), at_s)
    moved = {
        "action": np.c_[_unit(followed(shown.pose, 0)), arrays["action"][:, 7]],
        "tool_pose": _unit(followed(shown.measured_pose, shown.arm_lag_s)),
        "joint_position": followed(shown.joints, shown.arm_lag_s),
        "gripper": np.interp(stamp, row_s, episode["gripper"][rows]),
        "object_track": np.insert(track, 3, arrays["object_track"][:, 3], axis=1),
    }
    for key, array in moved.items():
        array[0] = episode[key][0]
    if "frame_stamp" in arrays:
        moved["frame_stamp"] = stamp - shown.camera_lag_s
    if "base_action" in arrays:
        moved["base_action"] = moved["action"]
    moved["observation"] = np.c_[moved["tool_pose"], moved["gripper"], moved["object_track"]]
    moved["discount"] = np.append(np.ones(len(stamp) - 1), episode["discount"][-1])
    arrays |= {**moved, "stamp": stamp, "source_row": source}
    return Episode(arrays, {**episode.meta, "tidied": True})


class _Schedule:
    """When the tidy path reaches and leaves each key."""

    def __init__(self, shown: Recording, keys: Array, config: Config) -> None:
        self._shown, self._keys = shown, keys
        safety, period_s = config.safety, 1 / config.robot.rate_hz
        joint_speed = MODELS[config.robot.model].joint_speed_rad_s
        speeds = np.array([safety.tool_speed_m_s, safety.turn_speed_rad_s, joint_speed])
        rates = np.array([safety.tool_acceleration_m_s2, *[safety.joint_acceleration_rad_s2] * 2])
        # A change of velocity is spread over the window. The dwell sees that none is a reversal.
        window_s = self._window_s = min(1.75 * float((speeds / rates).max()), 0.6)
        travel_s = self._travel_s(LIMIT_SHARE * np.minimum(speeds, rates * window_s / 1.75))

        # A corner is cut by an amount that goes with the square of the window less the dwell.
        self._reach_s = np.r_[0, np.cumsum(travel_s)]
        self._leave_s = self._reach_s + 1e-7
        corners = shown.tool[keys]
        cut_m = np.linalg.norm(self.average(corners, self._reach_s) - corners, axis=1)
        allowed_m = shown.tolerance_m[keys] / 3
        half_dwell_s = window_s / 2 * (1 - np.sqrt(allowed_m / np.maximum(cut_m, allowed_m))) + 1e-6
        half_dwell_s[[0, -1]] = window_s / 2

        self._key_s, now_s = np.zeros(len(keys)), 0.0
        for index, key in enumerate(keys):
            self._reach_s[index] = now_s
            now_s += half_dwell_s[index] if index else 0
            if shown.new_goal[key]:  # so that a row falls on the very place
                now_s = np.ceil(now_s / period_s) * period_s
            self._key_s[index], self._leave_s[index] = now_s, now_s + half_dwell_s[index]
            now_s = self._leave_s[index] + np.sum(travel_s[index : index + 1])
        end_s = self._key_s[-1] + shown.arm_lag_s + shown.camera_lag_s + SETTLE_S
        self.stamps = np.arange(np.ceil(end_s / period_s) + 1) / config.robot.rate_hz

    def average(self, at_keys: Array, times_s: Array) -> Array:
        """The moving average of values that go straight from key to key."""
        margin_s, half_s = self._window_s + 1, self._window_s / 2
        knots = np.c_[self._reach_s, self._leave_s].ravel()
        knots[[0, -1]] = -margin_s, max(knots[-1], times_s.max()) + margin_s
        values = np.repeat(at_keys - at_keys[0], 2, axis=0)
        area = make_interp_spline(knots, values, k=1).antiderivative()
        return np.asarray(
            at_keys[0] + (area(times_s + half_s) - area(times_s - half_s)) / 2 / half_s
        )

    def times_of(self, rows: Array) -> Array:
        times_s, places = np.zeros(len(rows)), np.searchsorted(rows, self._keys)
        for index, (first, last) in enumerate(pairwise(places)):
            share = self._shown.progress(rows[first : last + 1])
            ends_s = [self._leave_s[index], self._reach_s[index + 1]]
            times_s[first : last + 1] = np.interp(share, [0, 1], ends_s)
        times_s[places] = self._key_s
        return times_s

    def _travel_s(self, speeds: Array) -> Array:
        """For each line, under limits on the tool's shift, its turn, and any joint's turn."""
        shown, keys = self._shown, self._keys
        step = difference(shown.pose[keys[1:]], shown.pose[keys[:-1]]).reshape(-1, 2, 3)
        shift, turn = np.linalg.norm(step, axis=2).T
        joint = np.abs(np.diff(shown.joints[keys], axis=0)).max(axis=1)
        least_s = (np.c_[shift, turn, joint] / speeds).max(axis=1)
        shown_s = np.diff(shown.stamp[keys])
        gentle_s = np.minimum(np.maximum(shift, LEVER_M * turn) / GENTLE_M_S, shown_s)
        gentle, timed = (
            np.diff(np.cumsum(~marked)[keys]) + ~marked[keys[:-1]] == 0
            for marked in (shown.gentle, shown.timed)
        )
        return np.asarray(np.max([least_s, gentle * gentle_s, timed * shown_s], axis=0) + 1e-6)


def _unit(poses: Array) -> Array:
    return np.c_[poses[:, :3], poses[:, 3:] / np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)]
