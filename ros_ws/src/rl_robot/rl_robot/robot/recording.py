"""Reads a person's demonstration: where it touches, what only dithers, and which rows matter."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.episode import NOT_ROWS, Episode
from rl_robot.data.plane import TablePlane
from rl_robot.data.travel import interpolate
from rl_robot.data.types import Array

GENTLE_M_S = 0.1
GENTLE_WITHIN_M = 0.02
DISTANCE_M = (0.03, 0.08)
"""From the last contact or the next: up to the first is near it, and from the second is free."""
TOLERANCE_M = (0.0015, 0.01)
DITHER_M = (0.0015, 0.05)
"""At those distances: how far the path may stray, and the longest there-and-back that is cut."""
TREMOR_M = 0.003
"""How much longer that may be when it repeats."""
LEVER_M = 0.2
"""A turn counts as the shift of a point this far from its axis."""
OBJECT_STEP_M = 0.003
PUSHED_GAIN, HELD_GAIN = 3, 10
"""How many times the tool's motion an object may seem to make. A lifted one nears the camera."""
SETTLE_S = 0.3
MAX_ROWS = 512
"""No search spans more rows than this, which keeps the work linear."""
NEEDED = ("stamp", "action", "tool_pose", "gripper", "joint_position", "object_track")


class Recording:
    """What happens in each row. Measurements are moved back to the command that caused them."""

    def __init__(self, episode: Episode, config: Config) -> None:
        _check(episode)
        self.stamp = stamp = episode["stamp"]
        self.pose, measured = _continuous(episode["action"]), _continuous(episode["tool_pose"])
        velocity = np.gradient(self.pose[:, :3], stamp, axis=0)
        behind = np.sum((self.pose - measured)[:, :3] * velocity) / (np.sum(velocity**2) + 1e-9)
        self.arm_lag_s = float(np.clip(behind, 0, SETTLE_S))
        late_s = np.median(stamp - episode.arrays.get("frame_stamp", stamp))
        self.camera_lag_s = float(np.clip(np.nan_to_num(late_s), 0, SETTLE_S))
        arrival_s = self._arrival_s(measured[:, :3])
        self.measured_pose = interpolate(stamp, measured, arrival_s)
        self.joints = interpolate(stamp, episode["joint_position"], arrival_s)
        seen = episode["object_track"]
        self.track = interpolate(stamp, np.delete(seen, 3, 1), arrival_s + self.camera_lag_s)

        goal, opening = episode["action"][:, 7], episode["gripper"]
        commanded = np.abs(np.diff(goal, prepend=goal[0])) > 1e-3
        self.new_goal = commanded & ~np.roll(commanded, 1)
        gripping = self._prolonged(commanded, SETTLE_S)
        gripping |= np.abs(opening - opening[self._row_at(stamp - SETTLE_S)]) > 0.02

        self.tool = self.pose * np.repeat([1, 2 * LEVER_M], [3, 4])
        place, step_m = _on_table(self.track, episode, config)
        self._object = place * TOLERANCE_M[0] / step_m  # so that its noise is within tolerance
        moved, self.loose = self._object_motion(place, step_m, np.abs(opening - 0.5) < 0.47)
        self.timed = gripping | self.loose
        """Rows whose time cannot be cut."""

        contact = moved | gripping | (opening - goal > 0.05) | (seen[:, 3] == 0)
        distance = _distance_to_contact(self.pose[:, :3], contact)
        self.tolerance_m = np.interp(distance, DISTANCE_M, TOLERANCE_M)
        self._dither_m = np.interp(distance, DISTANCE_M, DITHER_M)
        self.gentle = distance < GENTLE_WITHIN_M
        self._fast = self.gentle & (np.linalg.norm(velocity, axis=1) > 1.3 * GENTLE_M_S)
        self._fixed = self.new_goal.copy()
        self._fixed[[0, -1, int(self.pose[:, 2].argmin())]] = True
        self._fixed[[row for run in stretches(self.timed) for row in run]] = True

    def without_dither(self) -> Array:
        """The rows that remain once the short loops that change nothing are cut out."""
        rows, state = [0], np.c_[self.tool, self._object]
        kept = self._fixed | self.timed
        while (row := rows[-1]) < len(state) - 1:
            ahead = slice(row + 1, row + 2 + _first(kept[row + 1 : row + MAX_ROWS]))
            away = np.linalg.norm(state[ahead] - state[row], axis=1)
            back = np.flatnonzero(away <= self.tolerance_m[row])
            loop = away[: back[-1]] if len(back) else away[:0]
            reach_m, skipped = loop.max(initial=0), 0
            if reach_m > self.tolerance_m[row]:
                tremor = np.abs(np.diff(loop)).sum() > 3 * reach_m
                if reach_m > self._dither_m[row : row + len(loop) + 1].min() + tremor * TREMOR_M:
                    kept[row + 1 + loop.argmax()] = True  # it was meant, so its tip stays
                else:
                    skipped = len(loop)
            rows.append(row + 1 + skipped)
        return np.array(rows)

    def keys_among(self, rows: Array) -> Array:
        """Douglas and Peucker's simplification, in which a step backwards is an error too."""
        chosen = self._fixed[rows]
        chosen[::MAX_ROWS] = True
        for pace in (self.gentle[rows], self._fast[rows]):
            chosen[1:] |= pace[1:] & ~pace[:-1]
            chosen[:-1] |= pace[:-1] & ~pace[1:]
        spans = list(pairwise(np.flatnonzero(chosen)))
        while spans:
            first, last = spans.pop()
            span = rows[first : last + 1]
            share = self.progress(span)[:, None]
            errors = [
                np.linalg.norm(part - part[0] - share * (part[-1] - part[0]), axis=1)
                for part in (self.tool[span], self._object[span], LEVER_M / 2 * self.joints[span])
            ]
            excess = np.max(errors, axis=0) / self.tolerance_m[span]
            if excess.max() > 1:
                chosen[worst := first + excess.argmax()] = True
                spans += [(first, worst), (worst, last)]
        return np.asarray(rows[chosen])

    def progress(self, span: Array) -> Array:
        """How far each row is along the line from the first to the last: 0 to 1, never falling."""
        line = self.tool[span] - self.tool[span[0]]
        if self.timed[span].all() or not line[-1].any():
            line = self.stamp[span, None] - self.stamp[span[0]]
        share = line @ line[-1] / (line[-1] @ line[-1])
        return np.maximum.accumulate(np.clip(share, 0, 1))

    def _object_motion(self, place: Array, step_m: float, held: Array) -> tuple[Array, Array]:
        """The rows in which the object has gone a step further, and those in which it is loose.

        It is loose from when it outruns the tool until it rests. Unless it may be held, only
        the tool's level motion can be what moves it.
        """
        stamp, last, was_loose = self.stamp, 0, False
        moved, loose = np.zeros((2, len(stamp)), bool)
        lately, second_ago = self._row_at(stamp - 0.5), self._row_at(stamp - 1.0)
        for row in range(1, len(stamp)):
            if np.linalg.norm(place[row] - place[last]) > step_m:
                since = min(last, lately[row])
                tool = (self.tool[row] - self.tool[since]) * [1, 1, held[row], 1, 1, 1, 1]
                gain = np.linalg.norm(place[row] - place[since]) / (np.linalg.norm(tool) + 1e-9)
                rolling_on = was_loose and last >= lately[row] and not held[row]
                was_loose = gain > (HELD_GAIN if held[row] else PUSHED_GAIN) or rolling_on
                loose[max(since, second_ago[row]) : row + 1] |= was_loose
                moved[row], last = True, row
        loose = self._prolonged(loose, 0.5)
        for first, last in stretches(loose):  # a step or two may be the tracker's wandering
            loose[first : last + 1] = np.ptp(place[first : last + 1], axis=0).max() > 2 * step_m
        return moved, loose

    def _arrival_s(self, measured: Array) -> Array:
        """When the arm came nearest to each row's command."""
        waits_s = self.arm_lag_s * (1 + np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 4)
        wanted = self.pose[:, :3] + np.median(measured - self.pose[:, :3], axis=0)
        then = np.array([interpolate(self.stamp, measured, self.stamp + s) for s in waits_s])
        return np.asarray(self.stamp + waits_s[np.linalg.norm(then - wanted, axis=2).argmin(0)])

    def _row_at(self, times_s: Array) -> Array:
        """The last row at or before each time."""
        return np.maximum(np.searchsorted(self.stamp, times_s + 1e-6) - 1, 0)

    def _prolonged(self, marked: Array, after_s: float) -> Array:
        """The marked rows, and those that follow one within `after_s`."""
        latest_s = np.maximum.accumulate(np.where(marked, self.stamp, -np.inf))
        return np.asarray(self.stamp - latest_s <= after_s + 1e-6)


def stretches(marked: Array) -> Iterator[tuple[int, int]]:
    """The first and last row of each marked stretch."""
    edges = np.flatnonzero(np.diff(np.r_[0, marked, 0]))
    return zip(edges[::2], edges[1::2] - 1, strict=True)


def _check(episode: Episode) -> None:
    if missing := [key for key in (*NEEDED, *NOT_ROWS) if key not in episode.arrays]:
        raise UserError(f"the demonstration has no {', '.join(missing)}")
    if broken := [key for key in NEEDED if not np.isfinite(episode[key]).all()]:
        raise UserError(f"the demonstration's {broken[0]} is not finite")
    if not episode.steps or np.any(np.diff(episode["stamp"]) <= 0):
        raise UserError("the demonstration needs two or more rows, with stamps that increase")


def _on_table(track: Array, episode: Episode, config: Config) -> tuple[Array, float]:
    """The track in metres, its turn taken at the object's rim, and a step that is not noise."""
    plane = TablePlane(config.camera.calibration, config.task.plane_m, episode["object_image"])
    centre = plane.project(track[:, :2])
    rim = plane.project(track[0, :2] + [episode["object_box"][2] / 2, 0])
    place = np.c_[centre, track[:, 2] * np.linalg.norm(rim - centre[0])]
    jitter = np.linalg.norm(np.diff(place, 2, axis=0), axis=1)
    return place, max(OBJECT_STEP_M, 4 * float(np.quantile(np.r_[0, jitter], 0.25)))


def _distance_to_contact(position: Array, contact: Array) -> Array:
    """For each row, to where the tool was at the last contact, or will be at the next."""
    rows = np.flatnonzero(contact)
    if not len(rows):
        return np.full(len(position), np.inf)
    following = np.searchsorted(rows, np.arange(len(position)))
    nearest = rows.take([following - 1, following], mode="clip")
    return np.asarray(np.linalg.norm(position[nearest] - position, axis=2).min(axis=0))


def _continuous(poses: Array) -> Array:
    """(N, 7), with no quaternion's sign opposed to that of the one before."""
    opposed = np.sum(poses[1:, 3:7] * poses[:-1, 3:7], axis=1) < 0
    return np.c_[poses[:, :3], poses[:, 3:7] * np.cumprod(np.r_[1, 1 - 2 * opposed])[:, None]]


def _first(marked: Array) -> int:
    return int(marked.argmax()) if marked.any() else len(marked)
