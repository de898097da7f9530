"""From bags to robot episodes: the format `bag` of `rl-robot import`."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import FEATURES
from rl_robot.data.episode import FINISHED, Episode
from rl_robot.data.files import reading
from rl_robot.data.formats import bag_cuts
from rl_robot.data.formats.bag_markers import Marker, read_markers
from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.formats.bag_storage import LOSS
from rl_robot.data.formats.bag_streams import Row, Streams
from rl_robot.data.formats.bag_topics import NONE, gripper_joint, survey
from rl_robot.data.formats.base import Found, Request
from rl_robot.data.types import NS_PER_S, Track
from rl_robot.workflows.bag_arm import BagArm, guess_model
from rl_robot.workflows.bag_camera import BagCamera
from rl_robot.workflows.bag_choices import Choices, digest, naming
from rl_robot.workflows.cameras import with_features
from rl_robot.workflows.scoring import GAP, Scorer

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
        self._bag, self._choices = bag, choices
        found, usual = survey(bag), choices.usual
        with naming(bag.path):
            topic = found.choose({**choices.named, "camera": NONE}, usual)["markers"]
        markers = read_markers(bag, topic) if topic else iter(())
        first = next(markers, None)
        self._markers = itertools.chain([first] if first else [], markers)
        if first and first.camera and usual.get("camera") != NONE:
            usual = {**usual, "camera": first.camera}
        with naming(bag.path):
            self._topics = topics = found.choose(choices.named, usual)
        names = found.joint_names[topics["joints"]]
        fingers = found.joint_names.get(topics["gripper"], [])
        recorded = first.settings if first else {"robot": guess_model(names, fingers)}
        self._config = config = choices.config(bag.path, recorded)
        with naming(bag.path):
            self._arm = arm = BagArm(config.robot, names)
        gripper = gripper_joint(fingers, arm.robot.joint_prefix)
        self._streams = Streams(bag, topics, arm.joints, gripper)
        shown = choices.demonstration(config)
        self._scorer = Scorer(shown, config) if shown else None
        others = [name for name in names if not re.search(r"joint_\d$", name)]
        if others and not found.candidates["gripper"]:
            _log.warning(f"{bag.path}: no known gripper is among {others}, so it counts as open")
        if not topics["camera"] and not first and (choices.selection or choices.names_demo):
            raise UserError(f"{bag.path} has no images in which to track the object")
        self._camera = BagCamera(bag, topics["camera"], choices)
        filmed = topics["camera"] and (config.log.videos or config.camera.encoder)
        self._video = request.scratch / "bag.mp4" if filmed else None

    def episodes(self) -> Iterator[Found]:
        bag, period_ns = self._bag, self._config.period_ns
        if self._topics["markers"]:
            damaged = bool(bag.problems or bag.counts[LOSS])
            cuts = bag_cuts.cut_at_markers(self._streams, period_ns, self._markers, damaged=damaged)
        else:
            cuts = bag_cuts.cut_at_gaps(self._streams, period_ns)
        for index, cut in enumerate(cuts):
            rows, tracks, selected = self._camera.watch(
                cut, self._video, self._config.robot.rate_hz
            )
            if not index:
                identity = digest(str(rows[0].stamp_ns).encode(), rows[0].position)
                self._choices.note(bag.path, identity, self._config, self._topics)
            episode = self._assembled(rows, tracks, cut.marker).with_arrays(**selected)
            if self._video and FEATURES not in episode.arrays:
                episode = with_features(episode, self._video, self._config)
            episode = self._scorer(episode) if self._scorer else episode.with_meta(rewarded=False)
            yield Found(episode, bag.path, {"": self._video} if self._video else {})
        if count := self._camera.damaged_frames:
            _log.warning(f"{bag.path}: {count} frames are damaged; a neighbour stands in for each")
        blind = self._streams.unfilmed / bag.counts[self._topics["joints"]]
        if blind > 0.1 and not self._topics["markers"]:
            _log.warning(
                f"{bag.path}: {blind:.0%} of its joint states are left out, as the camera was "
                f"silent; topics.camera={NONE} keeps them"
            )

    def _assembled(self, rows: list[Row], tracks: list[Track], marker: Marker | None) -> Episode:
        sensed, count = self._arm.sensed(rows), len(rows)
        stamps_ns, frames_ns = np.array([(row.stamp_ns, row.frame_ns) for row in rows]).T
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
            with naming(self._bag.path):
                self._arm.check_limits(sensed["joint_position"])
            arrays["action"] = arrays["base_action"] = self._arm.actions(rows, sensed)
            meta |= {"outcome": GAP if self._topics["markers"] else FINISHED, "teleoperated": True}
        if tracks:
            arrays["object_track"] = np.array(tracks, float)
        observation = np.c_[sensed["tool_pose"], sensed["gripper"], arrays["object_track"]]
        stamp = (stamps_ns - stamps_ns[0]) / NS_PER_S
        return Episode({**arrays, "observation": observation, "stamp": stamp, **sensed}, meta)


def _why_nothing(bag: Bag) -> str:
    if not bag.counts.total():
        return "has no messages"
    return (
        "has no episode: none is marked, or its joint states and images never run together "
        "for a control period (topics.markers=none and topics.camera=none leave those out)"
    )
