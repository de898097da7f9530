"""From a person's hand to the gripper. Its fingers go where the thumb and fingertips went."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.formats.keypoints import POINTS, Keypoints
from rl_robot.data.travel import interpolate
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.preview import TOLERANCE_M, UNREACHED_M
from rl_robot.robot.recording import stretches
from rl_robot.robot.workspace import Workspace

RATE_HZ = 20
SMOOTH_S, SMOOTH_YAW_S = 0.1, 0.3
MAX_GAP_S = 0.5
JUMP_M = 0.03
HAND_M = (0.05, 0.26)
"""From wrist to fingertips. Anything else is in other units."""
BESIDE_M = 0.035
"""The middle finger takes part if its tip stays this near the index finger's."""
TOUCHING_M = 0.02
"""Between the keypoints of fingertips that touch."""
PINCH_M, RELEASE_M = 0.007, 0.014
"""How much wider than when they move the object the fingers are as they close, and let go."""
STROKE_M, STROKE_S, SETTLE_S = 0.085, 1.6, 0.2
PAD_M = 0.012
"""How far the gripper's tips reach past the person's, so that its pads meet the object."""
FLOOR_M, SUNK_M, LIFT_M = 0.005, 0.025, 0.02
NEAR_M = 0.15
"""The robot copies the hand from this far before its first contact, to as far after its last."""
START_HEIGHT_M, START_MARGIN_M, LEAD_IN_M_S = 0.12, 0.03, 0.2


class Hand:
    """Keypoints in the base frame, bridged and smoothed, at `RATE_HZ`."""

    def __init__(self, keypoints: Keypoints) -> None:
        times = keypoints.time_s
        self.time_s = np.arange(times[0], times[-1], 1 / RATE_HZ)
        self._seen_s: dict[str, Array] = {}
        points = dict(zip(POINTS, keypoints.points.swapaxes(0, 1), strict=True))
        apart_m = np.linalg.norm(points["middle"] - points["index"], axis=1)
        if np.mean(apart_m < BESIDE_M) < 0.75:
            del points["middle"]
        self.wrist, thumb, *fingers = (self._smooth(name, times, at) for name, at in points.items())
        self._span = np.mean(fingers, axis=0) - thumb
        self.width_m = np.linalg.norm(self._span, axis=1)
        self.centre = thumb + self._span / 2
        size_m = np.median(np.linalg.norm(self.centre - self.wrist, axis=1))
        if not HAND_M[0] < size_m < HAND_M[1]:
            raise UserError(
                f"the keypoints must be in metres, but the fingertips are {size_m:.3g} from the "
                f"wrist, where a hand has {HAND_M[0]} to {HAND_M[1]}"
            )

    def check_seen(self, first_s: float, last_s: float) -> None:
        for name, seen_s in self._seen_s.items():
            edges = np.r_[self.time_s[0], seen_s, self.time_s[-1]]
            gaps = (np.diff(edges) > MAX_GAP_S) & (edges[1:] > first_s) & (edges[:-1] < last_s)
            for gap in np.flatnonzero(gaps):
                raise UserError(
                    f"the {name} keypoint is missing from {edges[gap]:.1f} to "
                    f"{edges[gap + 1]:.1f} s; only {MAX_GAP_S} s can be bridged"
                )

    def yaw(self, first: int, last: int) -> Array:
        """Of the line between the tips, but for half turns. It is held outside those rows.

        Tips that touch make no line, so there the hand's heading counts for more.
        """
        line, heading = ((part[:, :2] @ [1, 1j]) for part in (self._span, self.centre - self.wrist))
        doubled = line**2 + (0.1 * heading) ** 2
        smooth = gaussian_filter1d(doubled[first : last + 1], SMOOTH_YAW_S * RATE_HZ)
        return np.pad(np.unwrap(np.angle(smooth)) / 2, (first, len(line) - 1 - last), "edge")

    def _smooth(self, name: str, times: Array, points: Array) -> Array:
        """A tracker that loses the hand may repeat its last reading, and then jump."""
        seen = np.asarray(np.isfinite(points).all(axis=1))
        step_m = np.linalg.norm(np.diff(points, axis=0, prepend=np.inf), axis=1)
        for first, last in stretches(step_m == 0):
            seen[first : last + 1] = not step_m[last + 1 : last + 2].sum() > JUMP_M
        if seen.sum() < 2:
            raise UserError(f"the {name} keypoint is missing throughout")
        self._seen_s[name] = times = times[seen]
        window = 1 + 2 * round(SMOOTH_S / 2 / np.median(np.diff(times)) + 0.2)
        steady = median_filter(points[seen], (window, 1), mode="nearest")
        fine_s = np.linspace(self.time_s[0], self.time_s[-1], 4 * len(self.time_s) - 3)
        fine = interpolate(times, steady, fine_s)
        return np.asarray(gaussian_filter1d(fine, 4 * SMOOTH_S * RATE_HZ, 0, mode="nearest")[::4])


def imitate(hand: Hand, moving: Array, config: Config) -> tuple[Array, dict[str, Array]]:
    """The gripper's motion at `RATE_HZ`, and the hand's row for each of its own.

    `moving` marks the rows in which the object moves. The tool always points down.
    """
    kinematics = Kinematics(config.robot)
    workspace, safety = Workspace(kinematics, config.safety), config.safety
    home = kinematics.forward(kinematics.home).tool_pose
    first, last = np.flatnonzero(moving)[[0, -1]]
    table_m = float(safety.table_height_m or 0)
    if (lowest_m := hand.centre[first : last + 1, 2].min() - table_m) < -SUNK_M:
        raise UserError(f"the fingertips go {-100 * lowest_m:.0f} cm under the table")
    tips = hand.centre - [0, 0, np.clip(lowest_m - FLOOR_M, 0, PAD_M)]
    tips[:, 2] = np.maximum(tips[:, 2], table_m + FLOOR_M)
    yaw, (x, y, _) = hand.yaw(first, last), Rotation.from_quat(home[3:]).apply([1, 0, 0])
    yaw += np.pi * round((np.arctan2(y, x) - (yaw.min() + yaw.max()) / 2) / np.pi)
    turn = Rotation.from_euler("xz", np.c_[np.full(len(yaw), np.pi), yaw])
    to_tool = turn.apply(kinematics.tool_offset_m - [0, 0, kinematics.fingertip_m])
    poses = np.c_[tips + to_tool, turn.as_quat()]

    low, high = np.array(safety.workspace_min_m), np.array(safety.workspace_max_m)
    contact = tips[np.clip(np.arange(len(tips)), first, last)]
    kept = np.all((low + TOLERANCE_M < poses[:, :3]) & (poses[:, :3] < high - TOLERANCE_M), axis=1)
    kept &= np.linalg.norm(tips - contact, axis=1) < NEAR_M
    kept[first : last + 1] = True
    shown = next(slice(begin, end + 1) for begin, end in stretches(kept) if end >= first)
    hand.check_seen(*hand.time_s[shown][[0, -1]])

    goals, held = _goals(hand, moving)
    rows, opening = _with_waits(np.arange(shown.start, shown.stop), goals[shown], held)
    start = home
    if config.robot.home_deg is None:
        place = hand.wrist[shown.start].copy()
        place[2] = max(place[2], table_m + START_HEIGHT_M + to_tool[0, 2])
        start = np.r_[place.clip(low + START_MARGIN_M, high - START_MARGIN_M), poses[rows[0], 3:]]
    lead_in = _lead_in(start, poses[rows[0]])
    poses, before = np.r_[lead_in, poses[rows]], (len(lead_in), 0)
    goal, opening = (np.pad(row, before, constant_values=1.0) for row in (goals[rows], opening))
    rows = np.pad(rows, before, "edge")

    posture, joints = kinematics.forward(kinematics.home), []
    for index, pose in enumerate(poses):
        posture, error = kinematics.reach(posture, pose, steps=20 if index else 100)
        if (breach := workspace.breach(posture, TOLERANCE_M)) or error > UNREACHED_M:
            raise UserError(
                f"{f'at {hand.time_s[rows[index]]:.1f} s' if index >= len(lead_in) else 'to begin'}"
                f", the hand would take the tool past {breach or 'the reach of the arm'}, to "
                f"{pose[:3].round(2).tolist()} m in the base frame"
            )
        joints.append(posture.joints)
    arrays = {"action": np.c_[poses, goal], "tool_pose": poses, "gripper": opening}
    return rows, {**arrays, "joint_position": np.array(joints)}


def _goals(hand: Hand, moving: Array) -> tuple[Array, float]:
    """The gripper's goal in each row, and its opening when closed on the object.

    Fingers stop on what they pinch, and a gripper grips only when told to close fully. It does
    so where the hand is stillest, after the fingers have closed and before the object moves.
    """
    width_m = hand.width_m - (holding_m := np.median(hand.width_m[moving]))
    held = float(np.clip((holding_m - TOUCHING_M) / STROKE_M, 0, 1))
    if held > 0.2 and width_m[: moving.argmax() + 1].max() < RELEASE_M:
        if np.ptp(hand.centre[moving, 2]) > LIFT_M:
            raise UserError("the hand lifts the object, but is never seen to close on it")
        return np.full(len(moving), held), held  # it pushes with the fingers apart
    speed = np.linalg.norm(np.gradient(hand.centre, axis=0), axis=1)

    def stillest(rows: Array) -> int:
        near = np.linalg.norm(hand.centre[rows] - hand.centre[rows[0]], axis=1) < LIFT_M
        rows = rows[: max(1, int(np.argmin(near & ~moving[rows])))]
        return int(rows[speed[rows].argmin()])

    goals = np.ones(len(moving))
    for first, last in stretches(width_m < RELEASE_M):
        rows = np.arange(first, last + 1)
        rows = rows[np.maximum.accumulate(width_m[rows] < PINCH_M)]
        if moving[rows].any():
            goals[stillest(rows) : None if last == len(goals) - 1 else stillest(rows[::-1])] = 0
    return goals, held


def _with_waits(rows: Array, goals: Array, held: float) -> tuple[Array, Array]:
    """The rows, repeated wherever the gripper needs longer than fingers do, and its opening."""
    openings = np.maximum(goals, max(held, 0.05))
    change = np.abs(np.diff(openings, prepend=1.0))
    counts = 1 + np.ceil((change * STROKE_S + SETTLE_S) * RATE_HZ * (change > 0)).astype(int)
    ends = np.r_[0, np.cumsum(counts)]
    return np.repeat(rows, counts), np.interp(1 + np.arange(ends[-1]), ends, np.r_[1.0, openings])


def _lead_in(start: Array, pose: Array) -> Array:
    """Level until it is over `pose`, and then down, so that it passes over what is on the table."""
    above = np.r_[pose[:2], max(start[2], pose[2]), pose[3:]]
    start = np.r_[start[:3], start[3:] * np.copysign(1, start[3:] @ pose[3:])]
    lines = [
        np.linspace(begin, end, 1 + int(np.abs(end - begin).max() / LEAD_IN_M_S * RATE_HZ), False)
        for begin, end in pairwise([start, above, pose])
    ]
    poses = np.concatenate(lines)
    return np.c_[poses[:, :3], Rotation.from_quat(poses[:, 3:]).as_quat()]
