"""From bags to robot episodes: the format `bag` of `rl-robot import`."""

import itertools
import logging
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from rl_robot.config.errors import UserError
from rl_robot.config.schema import RobotConfig
from rl_robot.data.demonstration import FEATURES
from rl_robot.data.episode import FINISHED, NOT_ROWS, Episode
from rl_robot.data.files import reading
from rl_robot.data.formats import bag_cuts
from rl_robot.data.formats.bag_markers import Marker, read_markers
from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.formats.bag_storage import LOSS
from rl_robot.data.formats.bag_streams import Row, Streams
from rl_robot.data.formats.bag_topics import NONE, arm_prefixes, gripper_joint, survey
from rl_robot.data.formats.base import Found, Request
from rl_robot.data.types import NS_PER_S, Array, Box, Image, Track
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.models import GRIPPER_CLOSED_RAD, MODELS
from rl_robot.vision.encodings import decode_compressed, decode_raw
from rl_robot.vision.selection import select
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import write_video
from rl_robot.workflows.bag_choices import Choices, digest
from rl_robot.workflows.cameras import with_features
from rl_robot.workflows.scoring import GAP, Scorer

OTHER_ARMS = re.compile(r"iiwa|lbr|[jm][12][ns][467]s[23]00")
"""KUKA's and Kinova's Gen2, which number their joints as a Gen3 does, after such a prefix."""
LIMIT_SLACK_RAD = 0.1
FIRST_FRAMES = 3
"""An episode needs a whole frame in so many of its first rows."""
GRIPPER_MOVED, GRIPPER_STILL = 0.03, 0.005
"""Changes in the opening: one that is more than noise, and one a step that is less than motion."""

_log = logging.getLogger(__name__)


def read_bags(sources: Sequence[Path], request: Request) -> Iterator[Found]:
    choices, unused = Choices(request), []
    for path in sources:
        with reading(path), closing(Bag(path, request.scratch)) as bag:
            count = 0
            for found in BagImport(bag, choices, request).episodes() if bag.counts.total() else ():
                count += 1
                yield found
            for problem in bag.problems:
                _log.warning(problem)
            if not count:
                unused.append(f"{path} {_why_nothing(bag)}")
    if len(unused) == len(sources):
        raise UserError(unused[0])
    for remark in unused:
        _log.warning(remark)
    choices.keep()


class BagImport:
    def __init__(self, bag: Bag, choices: Choices, request: Request) -> None:
        self._bag, self._choices, self._video = bag, choices, request.scratch / "bag.mp4"
        found, usual = survey(bag), choices.usual
        with _naming(bag.path):
            topic = found.choose({**choices.named, "camera": NONE}, usual)["markers"]
        markers = read_markers(bag, topic) if topic else iter(())
        first = next(markers, None)
        self._markers = itertools.chain([first] if first else [], markers)
        if first and first.camera and usual.get("camera") != NONE:
            usual = {**usual, "camera": first.camera}
        with _naming(bag.path):
            self._topics = topics = found.choose(choices.named, usual)
        names = found.joint_names[topics["joints"]]
        gripper = gripper_joint(found.joint_names.get(topics["gripper"], []), "")
        self._config = config = choices.config(
            bag.path, first.settings if first else {"robot": _guess(names, gripper)}
        )
        with _naming(bag.path):
            robot = _fitted(config.robot, names)
        self._kinematics = Kinematics(robot)
        gripper = gripper_joint(found.joint_names.get(topics["gripper"], []), robot.joint_prefix)
        self._streams = Streams(bag, topics, self._kinematics.names, gripper)
        shown = choices.demonstration(config)
        self._scorer = Scorer(shown, config) if shown else None
        others = [name for name in names if not re.search(r"joint_\d$", name)]
        if others and not found.candidates["gripper"]:
            _log.warning(f"{bag.path}: no known gripper is among {others}, so it counts as open")
        if not topics["camera"] and not first and (choices.selection or choices.names_demo):
            raise UserError(f"{bag.path} has no images in which to track the object")
        self._tracker: Tracker | None = None
        self._damaged_frames = 0
        self._filmed = topics["camera"] and (config.log.videos or config.camera.encoder)

    def episodes(self) -> Iterator[Found]:
        bag, period_ns = self._bag, self._config.period_ns
        if self._topics["markers"]:
            damaged = bool(bag.problems or bag.counts[LOSS])
            cuts = bag_cuts.cut_at_markers(self._streams, period_ns, self._markers, damaged=damaged)
        else:
            cuts = bag_cuts.cut_at_gaps(self._streams, period_ns)
        for index, cut in enumerate(cuts):
            rows, tracks, selected = self._watch(cut)
            if not index:
                identity = digest(str(rows[0].stamp_ns).encode(), rows[0].position)
                self._choices.note(bag.path, identity, self._config, self._topics)
            episode = self._assembled(rows, tracks, cut.marker).with_arrays(**selected)
            videos = {"": self._video} if self._filmed else {}
            if videos and FEATURES not in episode.arrays:
                episode = with_features(episode, self._video, self._config)
            episode = self._scorer(episode) if self._scorer else episode.with_meta(rewarded=False)
            yield Found(episode, bag.path, videos)
        if count := self._damaged_frames:
            _log.warning(f"{bag.path}: {count} frames are damaged; a neighbour stands in for each")
        blind = self._streams.unfilmed / bag.counts[self._topics["joints"]]
        if blind > 0.1 and not self._topics["markers"]:
            _log.warning(
                f"{bag.path}: {blind:.0%} of its joint states are left out, as the camera was "
                f"silent; topics.camera={NONE} keeps them"
            )

    def _watch(self, cut: bag_cuts.Cut) -> tuple[list[Row], list[Track], Mapping[str, Array]]:
        """Writes the video, and tracks the object unless the marker has that very track."""
        choices, rows, tracks = self._choices, list[Row](), list[Track]()
        own = cut.marker.object() if cut.marker else None
        if not self._topics["camera"]:
            choices.selected = choices.selected or own
            return list(cut.rows), tracks, own or {}

        def images() -> Iterator[Image]:
            first = list(itertools.islice(cut.rows, FIRST_FRAMES))
            image = self._first_image(first)
            tracker = self._tracker_for(image, own)
            for row in itertools.chain(first, cut.rows):
                if rows and (tracker or self._filmed) and row.frame_ns != rows[-1].frame_ns:
                    image = self._next_image(row.frame, image)
                if tracker:
                    with _naming(self._bag.path):
                        tracks.append((tracker.update if rows else tracker.locate)(image))
                rows.append(row._replace(frame=b""))
                yield image

        if self._filmed:
            write_video(self._video, images(), self._config.robot.rate_hz)
        else:
            deque(images(), maxlen=0)
        return rows, tracks, choices.selected or {}

    def _tracker_for(self, image: Image, own: dict[str, Array] | None) -> Tracker | None:
        choices = self._choices
        with _naming(self._bag.path):
            if choices.selection:
                box = np.array(select(image, choices.selection))
                choices.selection, choices.selected = "", {"object_image": image, "object_box": box}
            selected = choices.selected = choices.selected or own
            if not selected or (own and all(np.array_equal(own[k], selected[k]) for k in NOT_ROWS)):
                return None
            reference = selected["object_image"], Box(*map(int, selected["object_box"]))
            self._tracker = self._tracker or Tracker(*reference)
        return self._tracker

    def _first_image(self, rows: Sequence[Row]) -> Image:
        for row in rows:
            try:
                return self._image(row.frame)
            except (UserError, SerdeError) as error:
                self._damaged_frames += 1
                cause = error
        raise UserError(f"{self._bag.path}: cannot read {self._topics['camera']}: {cause}")

    def _next_image(self, data: bytes, last: Image) -> Image:
        """A damaged frame is a dropped frame."""
        try:
            image = self._image(data)
        except (UserError, SerdeError):
            self._damaged_frames += 1
            return last
        if image.shape != last.shape:
            raise UserError(f"{self._bag.path}: {self._topics['camera']} changes its image size")
        return image

    def _image(self, data: bytes) -> Image:
        m = self._bag.decode(self._topics["camera"], data)
        if hasattr(m, "encoding"):
            return decode_raw(m.data, m.height, m.width, m.step, m.encoding, m.is_bigendian)
        return decode_compressed(m.data)

    def _check_limits(self, joints: Array) -> None:
        """Many arms have a `joint_1`, and our kinematics would misplace another's tool."""
        kinematics, model = self._kinematics, self._config.robot.model
        angles = np.angle(np.exp(1j * joints))
        beyond = np.maximum(kinematics.lower - angles, angles - kinematics.upper) > LIMIT_SLACK_RAD
        beyond |= ~kinematics.continuous & (np.abs(joints) > 2 * np.pi + LIMIT_SLACK_RAD)
        for index in np.flatnonzero(beyond.mean(axis=0) > 0.1):
            raise UserError(
                f"{self._bag.path}: {kinematics.names[index]} is at "
                f"{joints[beyond[:, index], index][0]:.2f} rad, which a {model} cannot reach; "
                "it is another arm (see robot.model), or its angles are not radians"
            )

    def _assembled(self, rows: list[Row], tracks: list[Track], marker: Marker | None) -> Episode:
        kinematics, count = self._kinematics, len(rows)
        stamps_ns, frames_ns = np.array([(row.stamp_ns, row.frame_ns) for row in rows]).T
        joints = [kinematics.home]
        for row in rows:
            joints.append(kinematics.nearest_turn(row.position, joints[-1]))
        pose = np.array([kinematics.forward(angles).tool_pose for angles in joints[1:]])
        opening = _opening(np.array([row.gripper_rad for row in rows]))
        arrays = {
            "reward": np.zeros(count),
            "discount": np.ones(count),
            "residual": np.zeros((count, 7)),
            "frame_stamp": (frames_ns - stamps_ns[0]) / NS_PER_S,
            "intervened": np.zeros(count, bool),
            "constraint": np.zeros(count, bool),
            "object_track": np.zeros((count, len(Track._fields))),
        }
        meta: dict[str, Any] = {"bag": self._bag.path.name, "start_ns": int(stamps_ns[0])}
        if marker:
            indices = bag_cuts.marked_indices(marker, stamps_ns)
            marked = {key: column[indices] for key, column in marker.columns.items()}
            marked["frame_stamp"] += (marker.start_ns - stamps_ns[0]) / NS_PER_S
            arrays |= {k: v for k, v in marked.items() if k != "frame_stamp" or not tracks}
            meta |= marker.meta
            if count == len(bag_cuts.marked_times(marker, self._config.period_ns)):
                arrays["discount"][-1] = 0
            else:
                meta = {k: v for k, v in meta.items() if "success" not in k} | {"outcome": GAP}
        else:
            self._check_limits(np.array(joints[1:]))
            targets = [
                reached if row.target is None or not i else kinematics.forward(row.target).tool_pose
                for i, (row, reached) in enumerate(zip(rows, pose, strict=True))
            ]
            arrays["action"] = np.c_[targets, _gripper_goals(opening)]
            arrays["base_action"] = arrays["action"]
            meta |= {"outcome": GAP if self._topics["markers"] else FINISHED, "teleoperated": True}
        if tracks:
            arrays["object_track"] = np.array(tracks, float)
        arrays |= {
            "observation": np.c_[pose, opening, arrays["object_track"]],
            "stamp": (stamps_ns - stamps_ns[0]) / NS_PER_S,
            "joint_position": np.array(joints[1:]),
            "joint_effort": np.array([row.effort for row in rows]),
            "tool_pose": pose,
            "gripper": opening,
        }
        return Episode(arrays, meta)


def _opening(closed_rad: Array) -> Array:
    """A row that has no reading takes its neighbours'. With none at all, the gripper is open."""
    if not (known := np.flatnonzero(np.isfinite(closed_rad))).size:
        return np.ones(len(closed_rad))
    filled = np.interp(np.arange(len(closed_rad)), known, closed_rad[known])
    return np.asarray(np.clip(1 - filled / GRIPPER_CLOSED_RAD, 0, 1))


def _gripper_goals(opening: Array) -> Array:
    """Fingers that closed and stopped are holding something, and must be told to go on closing."""
    goals, anchor, closing = opening.copy(), opening[0], False
    for index in range(1, len(opening)):
        if abs(opening[index] - anchor) > GRIPPER_MOVED:
            closing, anchor = opening[index] < anchor, opening[index]
        if closing and abs(opening[index] - opening[index - 1]) < GRIPPER_STILL:
            goals[index] = 0
    return goals


def _guess(names: Sequence[str], gripper: str) -> dict[str, str]:
    """The model, where the joints tell it: without their grippers, the two 6-DoF arms are alike."""
    if len(prefixes := arm_prefixes(names)) != 1:
        return {}
    if f"{prefixes[0]}joint_7" in names:
        return {"model": "gen3"}
    if not gripper:
        return {}
    return {
        "model": "gen3_lite" if gripper.endswith(MODELS["gen3_lite"].gripper_joint) else "gen3_6dof"
    }


def _fitted(robot: RobotConfig, names: Sequence[str]) -> RobotConfig:
    prefixes = arm_prefixes(names)
    if robot.joint_prefix not in prefixes:
        if len(prefixes) > 1 or robot.joint_prefix:
            raise UserError(f"give robot.joint_prefix= one of: {', '.join(map(repr, prefixes))}")
        robot = replace(robot, joint_prefix=prefixes[0])
    if OTHER_ARMS.search(robot.joint_prefix):
        raise UserError(f"{robot.joint_prefix}joint_1 is not a joint of {', '.join(MODELS)}")
    count = 6 + (f"{robot.joint_prefix}joint_7" in names)
    if robot.model not in (fits := [k for k, arm in MODELS.items() if len(arm.home_deg) == count]):
        raise UserError(f"its arm has {count} joints; give robot.model={' or '.join(fits)}")
    return robot


def _why_nothing(bag: Bag) -> str:
    if not bag.counts.total():
        return "has no messages"
    return (
        "has no episode: none is marked, or its joint states and images never run together "
        "for a control period (topics.markers=none and topics.camera=none leave those out)"
    )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
