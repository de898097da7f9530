"""Where to carry the marker next, knowing neither where the camera is nor how the marker is held.

First the tool turns about until the marker is seen. Small moves near there give a rough model. From
then on each pose is the one that the model says is in view and would tell the most.
A *place* is x, y, z, two tilts, and a turn about the vertical from home's orientation.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig, Config
from rl_robot.data.seeds import generator
from rl_robot.data.types import Array
from rl_robot.robot.envelope import Envelope
from rl_robot.robot.kinematics import Kinematics, tool_error
from rl_robot.vision.hand_eye import Model, View, estimate, to_matrix

WALL_M = 0.02
CARD_SIDES = 1.4
"""How far the printed card reaches past the fingertips, in sides of its marker."""
CARD_CLEARANCE_M = 0.06
BASE_CLEARANCE_M = 0.25
"""More than the envelope's, since the marker sticks out."""
SWEEP_DEG = (0, 55, 110, 165, 0, -55, -110, -165)
MAX_WIND_RAD = 3.6
"""From home, for any joint, so that no cable is wound up."""
NEARBY = np.array([0.05, 0.05, 0.04, 0.35, 0.35, 0.45])
ROUGH_VIEWS = 7
CANDIDATES = 6000
MAX_SLANT_DEG = 55.0
IMAGE_MARGIN = 0.05
BLIND_SPOT_M = 0.05
TRIES = 30
ARRIVED = 0.002
"""In metres and radians."""
MOVE_TIMEOUT_S = 15.0


class PosePlanner:
    def __init__(self, config: Config) -> None:
        self._config, self._rng = config, generator(config.seed, "calibration poses")
        self._kinematics = Kinematics(config.robot)
        self._envelope = Envelope(self._kinematics, config)
        self._home = self._kinematics.forward(self._kinematics.home).tool_pose
        self.max_steps = round(MOVE_TIMEOUT_S * config.robot.rate_hz / config.robot.speed)
        safety, settings = config.safety, config.calibrate
        low, high = np.array(safety.workspace_min_m), np.array(safety.workspace_max_m)
        fingers_m = self._kinematics.fingertip_m - self._kinematics.tool_offset_m[2]
        card_m = fingers_m + CARD_SIDES * settings.marker_m
        self.clearance_m = settings.clearance_m or card_m + CARD_CLEARANCE_M
        low[2] = max(low[2], (safety.table_height_m or 0) + self.clearance_m - WALL_M)
        self._tilt = np.radians(settings.tilt_deg)
        turns = np.array([self._tilt, self._tilt, np.radians(max(SWEEP_DEG))])
        self._low, self._high = np.append(low + WALL_M, -turns), np.append(high - WALL_M, turns)
        if np.any(self._low[:3] > self._high[:3]):
            raise UserError(
                f"the workspace leaves no room {self.clearance_m:.2f} m above the table; raise "
                "safety.workspace_max_m, or lower calibrate.clearance_m if the marker allows it"
            )
        self.views: list[View] = []
        self._seen: list[Array] = []
        self._missed: list[Array] = []
        self._search = self._sweeps()
        self._model: Model | None = None
        self._place = np.zeros(6)

    def lifted(self, pose: Array) -> Array:
        """`pose`, raised clear of the table."""
        return np.array([*pose[:2], max(pose[2], self._low[2]), *pose[3:]])

    def next_pose(self, joints: Array, lens: CalibrationConfig) -> Array | None:
        """One that the arm can reach from `joints`. None when there is nothing more to try."""
        wanted = self._config.calibrate.poses
        if len(self.views) >= wanted or len(self._missed) >= 2 * wanted:
            return None
        if not self.views:
            places = self._search
        else:
            places = self._nearby() if len(self.views) < ROUGH_VIEWS else self._telling(lens)
        for self._place in places:
            if self._reachable(pose := self._poses(self._place[None])[0], joints):
                return pose
        return None

    def note(self, view: View | None) -> None:
        """What was seen from the last pose."""
        if view is not None:
            self.views.append(view)
            self._seen.append(self._place)
        elif self.views:
            self._missed.append(self._place)

    def _sweeps(self) -> Iterator[Array]:
        middle, span = (self._low + self._high)[:3] / 2, (self._high - self._low)[:3]
        start = np.array([*self._home[:2], self._low[2]])
        shifts = [[0, 0, 0.35], [0, 0.35, 0], [0, -0.35, 0], [0.3, 0, 0], [-0.25, 0, 0]]
        # A card in the fingers faces along the tool's x axis, so this tips it up or down.
        tip = self._tilt * Rotation.from_quat(self._home[3:]).apply([0, 1, 0])[:2]
        stations = [(start, sign * tip) for sign in (0, 1, -1)]
        stations += [(middle + span * shift, 0 * tip) for shift in shifts]
        for position, tilt in stations:
            for turn in np.radians(SWEEP_DEG):
                yield np.clip([*position, *tilt, turn], self._low, self._high)

    def _nearby(self) -> Iterator[Array]:
        """Around where the marker has looked largest."""
        areas = [cv2.contourArea(view.corners_px.astype(np.float32)) for view in self.views]
        steps = NEARBY * self._rng.uniform(-1, 1, (TRIES, 6))
        yield from np.clip(self._seen[int(np.argmax(areas))] + steps, self._low, self._high)

    def _telling(self, lens: CalibrationConfig) -> Iterator[Array]:
        """By the determinant of the information that the fit would then have (D-optimal)."""
        earlier = self._model if len(self.views) > 2 * ROUGH_VIEWS else None
        self._model = model = estimate(self.views, lens, self._config.calibrate.marker_m, earlier)
        places = self._rng.uniform(self._low, self._high, (CANDIDATES, 6))
        for missed in self._missed:  # something may stand in the way there
            places = places[np.linalg.norm((places - missed)[:, :3], axis=1) > BLIND_SPOT_M]
        if len(places):
            tools = to_matrix(self._poses(places))
            visible = _in_view(model, tools, np.array(lens.image_size))
            known = model.information(to_matrix(np.array([v.tool_pose for v in self.views])))
            _, gains = np.linalg.slogdet(known.sum(0) + model.information(tools[visible]))
            yield from places[visible][np.argsort(-gains)[:TRIES]]
        yield from self._nearby()

    def _poses(self, places: Array) -> Array:
        tilts = np.pad(places[:, 3:5], ((0, 0), (0, 1)))
        tilts *= self._tilt / np.maximum(np.linalg.norm(tilts, axis=1), self._tilt + 1e-9)[:, None]
        turns = Rotation.from_rotvec(places[:, 5:] * [0, 0, 1]) * Rotation.from_rotvec(tilts)
        return np.hstack([places[:, :3], (turns * Rotation.from_quat(self._home[3:])).as_quat()])

    def _reachable(self, pose: Array, joints: Array) -> bool:
        """Rehearses the move in the envelope that the arm node will apply to it."""
        envelope, home = self._envelope, self._kinematics.home
        envelope.start_at(joints)
        max_wind = np.maximum(MAX_WIND_RAD, np.abs(joints - home))
        nearest_m = min(BASE_CLEARANCE_M, np.hypot(*envelope.rest.tool_pose[:2]))
        for _ in range(self.max_steps):
            envelope.toward_pose(pose)
            rest = envelope.rest
            if (
                rest.tool_pose[2] < self._low[2] - WALL_M / 2
                or np.hypot(*rest.tool_pose[:2]) < nearest_m
                or np.any(np.abs(rest.joints - home) > max_wind)
            ):
                return False
            if arrived(pose, rest.tool_pose) or not envelope.moving:
                break
        return arrived(pose, rest.tool_pose)


def arrived(target: Array, pose: Array) -> bool:
    return bool(np.abs(tool_error(target, pose)).max() < ARRIVED)


def _in_view(model: Model, tools: Array, image_size: Array) -> Array:
    corners, shares = model.corners_m(tools), model.pixels(tools) / image_size
    centre = corners.mean(1)
    away = np.cross(corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0])
    facing = (away * centre).sum(1) / np.linalg.norm(away, axis=1) / np.linalg.norm(centre, axis=1)
    inside = np.all(np.abs(shares - 0.5) < 0.5 - IMAGE_MARGIN, axis=(1, 2))
    return inside & (centre[:, 2] > 3 * model.side_m) & (facing > np.cos(np.radians(MAX_SLANT_DEG)))
