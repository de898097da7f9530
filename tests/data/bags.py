"""A stranger's bags, written by the rosbags library from motions that have a closed form."""

from contextlib import closing
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

START_NS = 1_700_000_000 * 10**9
ARM = [f"joint_{index}" for index in range(1, 8)]
GRIPPER = "robotiq_85_left_knuckle_joint"
HOME = np.radians([0, 24.8, 180, -104.5, 0, -50.7, 90])
RATES = np.array([0.02, 0.01, 0.03, 0.01, 0, 0, -0.02])
"""Radians a second. The third joint starts at pi, so its reading flips sign."""
BOX = "20,30,20,16"
SPEED_PX_S = 10
STORAGES = ("mcap", "sqlite3", "mcap-file", "sqlite3-file", "sqlite3-message", "ros1", "ros1-bz2")
STORAGES += ("mcap-message", "mcap-storage", "ros1-lz4")


@cache
def store(ros1=False):
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)


def ns(seconds):
    return START_NS + round(seconds * 1e9)


def angles(seconds):
    return HOME + np.multiply.outer(seconds, RATES)


def joints(seconds, names=(*ARM, GRIPPER), position=None, topic="/joint_states", stamp_ns=None):
    """A message is its time of receipt, topic, type, stamp and other fields."""
    values = np.append(np.angle(np.exp(1j * angles(seconds))), 0.0)[: len(names)]
    values = values if position is None else np.array(position, float)
    fields = {"name": list(names)[::-1], "position": values[::-1].copy()}
    fields |= {"velocity": np.zeros(0), "effort": np.full(len(names), np.nan)}
    stamp_ns = ns(seconds) if stamp_ns is None else stamp_ns
    return ns(seconds) + 10**6, topic, "sensor_msgs/msg/JointState", stamp_ns, fields


def picture(seconds):
    image = np.full((80, 128, 3), 110, np.uint8)
    x = 20 + round(SPEED_PX_S * seconds) % 80
    image[30:46, x : x + 20] = (230, 60, 30)
    return image


def frame(seconds, topic="/camera/image/compressed", late_s=0.04, stamp_ns=None):
    kind = "sensor_msgs/msg/CompressedImage"
    fields = {"format": "png", "data": cv2.imencode(".png", picture(seconds)[..., ::-1])[1]}
    if not topic.endswith("compressed"):
        kind, depth = "sensor_msgs/msg/Image", "depth" in topic
        fields = {"height": 80, "width": 192 if depth else 128, "step": 384, "is_bigendian": 0}
        fields |= {"encoding": "16UC1" if depth else "rgb8", "data": picture(seconds).ravel()}
    return ns(seconds + late_s), topic, kind, ns(seconds) if stamp_ns is None else stamp_ns, fields


def command(seconds, target, takes_s):
    fields = {"joint_names": ARM, "points": [(target, takes_s)]}
    return ns(seconds), "/arm/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", 0, fields


def session(first_s, last_s, rate_hz=100, camera_hz=30):
    def times(hz):
        return np.arange(round(first_s * hz), round(last_s * hz) + 1) / hz if hz else ()

    return [*map(joints, times(rate_hz)), *map(frame, times(camera_hz))]


def serialised(message, ros1=False):
    _, _, kind, stamp_ns, fields = message
    types = store(ros1).types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "base")
    if "points" in fields:
        span, point = "builtin_interfaces/msg/Duration", "trajectory_msgs/msg/JointTrajectoryPoint"
        points = [
            types[point](at, *[np.zeros(0)] * 3, types[span](*divmod(round(s * 1e9), 10**9)))
            for at, s in fields["points"]
        ]
        fields = {**fields, "points": points}
    write = store(True).serialize_ros1 if ros1 else store().serialize_cdr
    return bytes(write(types[kind](header=header, **fields), kind))


def write_bag(path, messages, storage="mcap", order=lambda message: message[0], chunk_bytes=None):
    plugin, _, compression = storage.upper().partition("-")
    if ros1 := plugin == "ROS1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
        writer.chunk_threshold = chunk_bytes or writer.chunk_threshold
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[plugin])
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    writer.open()
    with closing(writer):
        connections = {}
        for message in sorted(messages, key=order):
            received_ns, topic, kind = message[:3]
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store(ros1))
            writer.write(connections[topic], received_ns, serialised(message, ros1))
    return path
