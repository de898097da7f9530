"""Which of a bag's topics hold the arm, the gripper, the camera, the commands and our markers."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rosbags.serde import SerdeError

from rl_robot.config.errors import UserError
from rl_robot.data.formats import bag_markers
from rl_robot.data.formats.bag_reader import ENCODINGS, Bag
from rl_robot.data.types import NS_PER_S

JOINTS, TRAJECTORY = "sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"
IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
TEXT = "std_msgs/msg/String"
ROLES = ("joints", "gripper", "camera", "commands", "markers")
NONE = "none"
FIRST_JOINT = "joint_1"
GRIPPER_JOINTS = ("robotiq_85_left_knuckle_joint", "right_finger_bottom_joint", "finger_joint")
"""As Kinova's drivers name the 2F-85's joint and the Lite's, and in ROS 1 the 2F-85's."""
SAMPLE_NS = (3 * NS_PER_S, 30 * NS_PER_S)
"""Of each topic's start; the longer where an arm's or a gripper's driver may have begun late."""
MAX_SAMPLES = 100_000
_DEPTH = re.compile(r"16UC1|32FC1|compressedDepth")


@dataclass(frozen=True)
class Survey:
    candidates: dict[str, list[str]]
    """By role."""
    joint_names: dict[str, list[str]]
    """By topic."""

    def choose(self, named: Mapping[str, str], usual: Mapping[str, str]) -> dict[str, str]:
        """Each role's topic, or "": the one named, else the usual one, else the only one."""
        if not self.candidates["joints"]:
            found = "; ".join(f"{t} has {', '.join(n)}" for t, n in self.joint_names.items())
            raise UserError(
                f"it has no joint states with Kinova's {FIRST_JOINT}: {found}"
                if found
                else f"it has no messages of type {JOINTS}"
            )
        chosen: dict[str, str] = {}
        for role in ROLES:
            options, wanted = self.candidates[role], named.get(role) or usual.get(role, "")
            if role == "gripper" and not wanted and chosen["joints"] in options:
                options = [chosen["joints"]]
            found_in = [t for t in options if not wanted or _stem(t) == _stem(wanted)]
            if role == "camera" and len({*map(_stem, found_in)}) == 1:  # raw and compressed
                found_in = [wanted if role in named and wanted in found_in else min(found_in)]
            if wanted == NONE or not (options or role in named):
                chosen[role] = ""
            elif len(found_in) == 1:
                chosen[role] = found_in[0]
            else:
                several = f"several topics for its {role}"
                lack = f"no {role} at {wanted}" if wanted and not found_in else several
                choices = ", ".join([*options, *[NONE] * (role != "joints")])
                raise UserError(f"it has {lack}; give topics.{role}= one of: {choices}")
        if not chosen["joints"]:
            raise UserError(f"topics.joints cannot be {NONE}")
        return chosen


def is_used(topic: str, kind: str) -> bool:
    return kind in (JOINTS, TRAJECTORY, *IMAGES) or (
        kind == TEXT and topic.endswith(bag_markers.TOPIC)
    )


def survey(bag: Bag) -> Survey:
    """From the first messages of each topic."""

    def of(*types: str) -> list[str]:
        kinds = sorted((topic, kind) for topic, kind in bag.kinds.items() if bag.counts[topic])
        return [t for t, kind in kinds if kind.type in types and kind.encoding in ENCODINGS]

    for span_ns in SAMPLE_NS:
        states = {topic: _joint_names(bag, topic, "name", span_ns) for topic in of(JOINTS)}
        heard = [name for names in states.values() for name in names]
        if arm_prefixes(heard) and gripper_joint(heard, ""):
            break
    candidates = {
        "joints": [topic for topic in states if arm_prefixes(states[topic])],
        "gripper": [topic for topic in states if gripper_joint(states[topic], "")],
        "camera": [topic for topic in of(*IMAGES) if _is_camera(bag, topic)],
        "commands": [
            t for t in of(TRAJECTORY) if arm_prefixes(_joint_names(bag, t, "joint_names"))
        ],
        "markers": [topic for topic in of(TEXT) if is_used(topic, TEXT)],
    }
    return Survey(candidates, states)


def _joint_names(bag: Bag, topic: str, field: str, span_ns: int = SAMPLE_NS[0]) -> list[str]:
    """Several nodes may publish on one topic, each with joints of its own."""
    names: dict[str, None] = {}
    for message in _samples(bag, topic, span_ns):
        names.update(dict.fromkeys(getattr(message, field)))
    return list(names)


def _is_camera(bag: Bag, topic: str) -> bool:
    message = next(_samples(bag, topic), None)
    if message is None or topic.endswith("rl_robot/annotated_image"):
        return False
    return not _DEPTH.search(message.format if hasattr(message, "format") else message.encoding)


def _samples(bag: Bag, topic: str, span_ns: int = SAMPLE_NS[0]) -> Iterator[Any]:
    """One message of each size, from the topic's first seconds."""
    sizes, end_ns = {0}, math.inf
    for received_ns, _, data in itertools.islice(bag.messages([topic]), MAX_SAMPLES):
        if received_ns > end_ns:
            return
        if len(data) not in sizes:
            end_ns = min(end_ns, received_ns + span_ns)
            with suppress(SerdeError, ValueError):
                yield bag.decode(topic, data)
                sizes.add(len(data))


def arm_prefixes(names: Sequence[str]) -> list[str]:
    """What comes before `joint_1`, for each arm of six joints or more."""
    prefixes = [name.removesuffix(FIRST_JOINT) for name in names if name.endswith(FIRST_JOINT)]
    return [prefix for prefix in prefixes if f"{prefix}joint_6" in names]


def gripper_joint(names: Sequence[str], prefix: str) -> str:
    """The arm's own if it has one, else the first that is any gripper's, else ""."""
    own = [prefix + joint for joint in GRIPPER_JOINTS if prefix + joint in names]
    others = [name for joint in GRIPPER_JOINTS for name in names if name.endswith(joint)]
    return next(iter(own + others), "")


def _stem(topic: str) -> str:
    """Without what differs between two recordings of one topic."""
    return re.sub(r"^/?(sim_\d+/)?", "", topic).removesuffix("/compressed")
