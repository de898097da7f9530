"""A demonstration, and what it asks of an episode whose object starts elsewhere."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.episode import CARRIED, NOT_ROWS
from rl_robot.data.plane import TablePlane
from rl_robot.data.poses import displaced
from rl_robot.data.resampling import POSES, resampled
from rl_robot.data.types import DEPTH, VISIBLE, Array, Box, Track

TRACK = len(Track._fields)
WIDTHS = {"stamp": (), "action": (8,), "tool_pose": (7,), "object_track": (TRACK,)}
KEYS = (*WIDTHS, *NOT_ROWS)
OTHERS = "other_tracks"
"""(T+1, K, 5): the object's tracks in further demonstrations, where there are any."""
FEATURES = "image_features"
"""(T+1, D): what `camera.encoder` makes of the frames, where there is one."""
RESCORED = "rescored_track"
"""(T+1, 5): what `camera.rescore` makes of the frames. Only rewards and success use it."""
STACKED = {
    "object_track": OTHERS,
    RESCORED: "other_rescored_tracks",
    "action": "other_actions",
    "tool_pose": "other_tool_poses",
    FEATURES: "other_image_features",
}
"""Where further demonstrations keep each array, as (T+1, K, width)."""
MAX_STEPS = 1200
MOVED_SHARE = 0.05
MIN_SIZE_M = 0.005
MAX_LOWERING_M = 0.01
"""How far retargeting may lower the tool. A reading that is too deep must not drive it down."""
MAX_TURN_RAD = 0.5
"""How far retargeting may turn the tool, about the vertical."""


class Demonstration:
    """An object's *path* has rows (x, y, turn, height), all in metres.

    The turn is scaled by the object's radius, so a distance between rows is about how far
    apart the object's points are. With `uses_depth` they are back-projected, and the height is
    over the table plane. Otherwise they lie on that plane, whatever depth an episode has.
    """

    def __init__(self, arrays: Mapping[str, Array], config: Config) -> None:
        if missing := [key for key in KEYS if key not in arrays]:
            raise UserError(f"the demonstration has no {', '.join(missing)}")
        kept = (*KEYS, FEATURES, RESCORED, *STACKED.values())
        self.source = {key: arrays[key] for key in kept if key in arrays}
        carried = {key: arrays[key] for key in arrays if key in CARRIED}
        _check(self.source)
        self.arrays = arrays = _retimed(self.source, config.robot.rate_hz / config.robot.speed)
        """The source, with one row for each control step at the chosen speed."""
        self.source |= carried
        self.actions = arrays["action"][1:]
        self.steps = len(self.actions)
        self.image = arrays["object_image"]
        self.box = box = Box(*map(int, arrays["object_box"]))
        self._config, self._task = config, config.task
        self.plane = TablePlane(config.camera.calibration, config.task.plane_m, self.image)
        self.uses_depth = self.plane.calibrated and bool(arrays["object_track"][0, DEPTH])
        self.pixels = config.pixels
        """Whether agents see the camera's pictures, which then come as `image_features`."""
        self._radius_m = self.plane.radius_m(box)
        self.path = self.path_of(arrays["object_track"])
        others = arrays.get(OTHERS, np.zeros((self.steps + 1, 0, TRACK)))
        self._paths = np.array([self.path, *self.path_of(others).swapaxes(0, 1)])
        distance = np.linalg.norm(self._paths - self._paths[:, :1], axis=-1)
        self.size_m = float(distance[0].max())
        if distance.max(axis=1).min() < MIN_SIZE_M:
            raise UserError("the object does not move in the demonstration; check its box")
        self._progress = np.maximum.accumulate(distance, axis=1) / distance.max(axis=1)[:, None]
        self.contact_step = int(np.argmax(self._progress[0] > MOVED_SHARE))

    @cached_property
    def rescored(self) -> "Demonstration":
        """With the rescored tracks in place of the live ones, and without those that have none."""
        names = {RESCORED: "object_track", STACKED[RESCORED]: OTHERS}
        tracks = {name: self.source[key] for key, name in names.items() if key in self.source}
        alone = {key: array for key, array in self.source.items() if key not in STACKED.values()}
        return Demonstration(alone | tracks, self._config)

    def each(self) -> list["Demonstration"]:
        """This one, then each further one that has actions to play."""
        if STACKED["action"] not in self.source:
            return [self]
        shared = {key: self.source[key] for key in ("stamp", *NOT_ROWS)}
        return [self, *(Demonstration(shared | one, self._config) for one in _others(self.source))]

    def image_features(self) -> Array:
        """(K+1, T+1, D): this one's, then each further one's."""
        everyone = [self.arrays, *_others(self.arrays)]
        if not all(FEATURES in one for one in everyone):
            raise UserError(
                "the demonstration has no image features; record it with camera.encoder"
            )
        return np.array([one[FEATURES] for one in everyone])

    def check_same_camera(self, theirs: "Demonstration", source: object) -> None:
        if (theirs.image.shape, theirs.uses_depth) != (self.image.shape, self.uses_depth):
            raise UserError(f"{source} was made with another camera: its size or its depth differs")

    def path_of(self, track: Array) -> Array:
        """(..., 5) rows of `object_track` as (..., 4) rows of a path."""
        turn = track[..., 2:3] * self._radius_m
        if not self.uses_depth:
            flat = [self.plane.project(track[..., :2]), turn, np.zeros_like(turn)]
            return np.concatenate(flat, axis=-1)
        if not np.all(track[..., DEPTH] > 0):
            raise UserError("the demonstration has depth, and this episode has none")
        point = self.plane.back_project(track[..., :2], track[..., DEPTH])
        return np.concatenate([point[..., :2], turn, point[..., 2:]], axis=-1)

    def target(self, start: Array) -> Array:
        """(T+1, 4): the path that an object should take from the row `start`."""
        return np.asarray(self.targets(start)[0])

    def targets(self, start: Array) -> Array:
        """(K+1, T+1, 4): that path, then the one that each further demonstration would ask for."""
        return np.asarray(self._paths + self._following()[..., None] * (start - self._paths[:, :1]))

    def tool_shift(self, start: Array) -> Array:
        """(T, 6): each action's shift and turn. They are whole by halfway to the first contact."""
        approach = np.minimum(1, 2 * np.arange(self.steps + 1) / self.contact_step)
        x, y, turn, height = (start - self.path[0]) * self.plane.calibrated
        # Seen from above the table, clockwise on screen is a negative yaw.
        yaw = np.clip(-turn / self._radius_m, -MAX_TURN_RAD, MAX_TURN_RAD)
        shift = np.array([x, y, np.clip(height, -MAX_LOWERING_M, self._task.range_m), 0, 0, yaw])
        return np.asarray((approach * self._following()[0])[1:, None] * shift)

    def actions_from(self, start: Array) -> Array:
        """(T, 8): the actions, retargeted to an object at the row `start`."""
        return np.c_[displaced(self.actions, self.tool_shift(start)), self.actions[:, 7]]

    def achieved(self, track: Array) -> bool:
        """Whether the camera saw the object end where it should."""
        path = self.path_of(track)
        errors = path[-1] - self.targets(path[0])[:, -1]
        near = np.linalg.norm(errors, axis=1) <= self._task.tolerance_m
        aligned = np.degrees(abs(errors[:, 2]) / self._radius_m) <= self._task.tolerance_deg
        return bool(track[-1, VISIBLE] and np.any(near & aligned))

    def _following(self) -> Array:
        """(K+1, T+1): the share of the object's own offset that each step keeps."""
        return 1 - self._progress * (self._task.goal == "world")


def _others(arrays: Mapping[str, Array]) -> list[dict[str, Array]]:
    """Views of each further demonstration's arrays, under their usual names."""
    stacked = {key: arrays[name] for key, name in STACKED.items() if name in arrays}
    count = arrays[OTHERS].shape[1] if OTHERS in arrays else 0
    return [{key: array[:, k] for key, array in stacked.items()} for k in range(count)]


def _check(arrays: Mapping[str, Array]) -> None:
    rows = arrays["stamp"].size
    shapes = {key: (rows, *width) for key, width in WIDTHS.items()}
    shapes |= {"object_box": (4,), "object_image": (*arrays["object_image"].shape[:2], 3)}
    if RESCORED in arrays:
        shapes[RESCORED] = (rows, TRACK)
    if FEATURES in arrays:
        shapes[FEATURES] = (rows, *arrays[FEATURES].shape[-1:])
    others = arrays[OTHERS].shape[1:2] if OTHERS in arrays else (0,)
    for key, name in STACKED.items():
        if name in arrays:
            shapes[name] = (rows, *others, *shapes.get(key, ())[1:])
    for key, shape in shapes.items():
        if arrays[key].shape != shape or arrays[key].dtype.kind not in "fiu":
            raise UserError(f"the demonstration's {key} must be numbers of shape {shape}")
        if not np.isfinite(arrays[key]).all():
            raise UserError(f"the demonstration's {key} is not finite")
    if rows < 2 or np.any(np.diff(arrays["stamp"]) <= 0):
        raise UserError("the demonstration needs two or more rows, with stamps that increase")
    tracks = [arrays[key] for key in ("object_track", OTHERS) if key in arrays]
    depths = np.concatenate([track[..., DEPTH].ravel() for track in tracks])
    if depths.any() and depths.min() <= 0:
        raise UserError("some of the demonstrations, or of their rows, have depth and some do not")
    for key in [key for key in arrays if key in POSES or key in map(STACKED.get, POSES)]:
        if np.any(np.abs(np.linalg.norm(arrays[key][..., 3:7], axis=-1) - 1) > 0.01):
            raise UserError(f"the demonstration's {key} does not hold unit quaternions")


def _retimed(arrays: Mapping[str, Array], rows_per_s: float) -> dict[str, Array]:
    stamps = arrays["stamp"]
    steps = max(1, round((stamps[-1] - stamps[0]) * rows_per_s))
    if steps > MAX_STEPS:
        raise UserError(
            f"at this robot.rate_hz and robot.speed the demonstration takes {steps} steps, "
            f"and the most is {MAX_STEPS}"
        )
    times = np.linspace(stamps[0], stamps[-1], steps + 1)
    kinds = {name: key for key, name in STACKED.items()}
    return {
        key: array if key in NOT_ROWS else resampled(kinds.get(key, key), array, times, stamps)
        for key, array in arrays.items()
    }
