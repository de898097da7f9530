import resource
import signal
import tracemalloc
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rclpy.qos import qos_profile_sensor_data
from rl_msgs.msg import ArmCommand, ArmState, Drive, ObjectTrack, OperatorStatus
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, Joy
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.formats import bag_writer
from rl_robot.data.formats.bag_writer import BagWriter, describe_topic
from rl_robot.workflows.job import Job
from tests.graph.single_node import bench_for

REFERENCE = Path(__file__).resolve().parents[3] / "shared/data/rosbag2/mcap/talker/metadata.yaml"
CAMERA = "camera/camera/color/image_raw"
ORANGE = (250, 120, 10)
MESSAGES = {
    "joint_states": JointState(name=["joint_1"], position=[0.5]),
    "joint_trajectory_controller/joint_trajectory": JointTrajectory(
        points=[JointTrajectoryPoint(positions=[0.25])]
    ),
    "rl_robot/arm_state": ArmState(gripper=0.75),
    "rl_robot/object_track": ObjectTrack(x=12.0),
    "rl_robot/drive": Drive(enabled=True, gripper=-1),
    "rl_robot/operator_status": OperatorStatus(phase="recording 1"),
    "joy": Joy(buttons=[1]),
    "spacenav/joy": Joy(axes=[0.5]),
    "camera/camera/color/camera_info": CameraInfo(width=64),
    "side/camera_info": CameraInfo(width=32),
    "side/image/compressed": CompressedImage(format="png", data=b"as it came"),
    CAMERA: Image(height=48, width=64, step=192, encoding="rgb8", data=bytes(ORANGE) * 48 * 64),
}


def metadata(bag):
    return yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


def counts(bag):
    topics = metadata(bag)["topics_with_message_count"]
    return Counter({topic["topic_metadata"]["name"]: topic["message_count"] for topic in topics})


def read_with_mcap(bag):
    messages = {}
    for name in metadata(bag)["relative_file_paths"]:
        with (bag / name).open("rb") as file:
            reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
            for _, channel, _, message in reader.iter_decoded_messages():
                messages.setdefault(channel.topic, []).append(message)
    return messages


def read_with_rosbags(bag):
    messages = {}
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            assert connection.digest == reader.typestore.hash_rihs01(connection.msgtype)
            message = reader.deserialize(data, connection.msgtype)
            messages.setdefault(connection.topic, []).append(message)
    return messages


class Recording:
    def __init__(self, bench, folder):
        self.bench, self._bags, self.prefix = bench, folder / "bags", bench.node.get_namespace()
        qos = dict.fromkeys(["joint_states", "joy"], qos_profile_sensor_data)
        self._publishers = {
            name: bench.node.create_publisher(type(message), name, qos.get(name, 5))
            for name, message in {**MESSAGES, "rl_robot/command": ArmCommand()}.items()
        }

    def start(self, **options):
        before = {*self._bags.glob("*/metadata.yaml")}
        self.process = self.bench.start("bag_writer", **options)
        self.bench.until(lambda: {*self._bags.glob("*/metadata.yaml")} - before)
        (self.bag,) = {path.parent for path in {*self._bags.glob("*/metadata.yaml")} - before}

    def publish(self, messages):
        for name, message in messages.items():
            self._publishers[name].publish(message)

    def until_stored(self, topics, messages, count=1):
        self.bench.until(
            lambda: sum(n >= count for n in counts(self.bag).values()) >= topics,
            lambda: self.publish(messages),
        )


@pytest.fixture
def recording(tmp_path):
    config = compose(["sim.realtime=true", "+camera.extra.side.topic=side/image/compressed"])
    with bench_for(Job("record", config, options={"to": str(tmp_path)})) as bench:
        yield Recording(bench, tmp_path)


def test_both_libraries_read_every_topic_however_the_node_ends(recording):
    bags = {}
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        recording.start()
        recording.until_stored(14, {**MESSAGES, "rl_robot/command": ArmCommand(tick=7)})
        stored = counts(recording.bag)
        recording.process.send_signal(ending)
        assert recording.process.communicate()[1] == ""
        assert recording.process.returncode == (-9 if ending == signal.SIGKILL else 0)
        bags[recording.bag] = ending, stored

    assert len(bags) == 3
    for bag, (ending, stored) in bags.items():
        with next(bag.glob("*.mcap")).open("rb") as file:
            assert (make_reader(file).get_summary() is None) == (ending == signal.SIGKILL)
        for read in (read_with_mcap, read_with_rosbags):
            messages = read(bag)
            found = Counter({name: len(each) for name, each in messages.items()})
            assert found >= stored and (found == counts(bag) or ending == signal.SIGKILL)
            last = {k.removeprefix(f"{recording.prefix}/"): v[-1] for k, v in messages.items()}
            assert list(last["joint_states"].position) == [0.5]
            assert (last["rl_robot/command"].tick, last["rl_robot/drive"].gripper) == (7, -1)
            assert last["rl_robot/operator_status"].phase == "recording 1"
            assert bytes(last["side/image/compressed"].data) == b"as it came"
            jpeg = np.frombuffer(bytes(last[f"{CAMERA}/compressed"].data), np.uint8)
            assert np.allclose(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), ORANGE[::-1], atol=4)


def test_an_idle_arm_is_not_filmed_and_the_metadata_is_rosbag2s(recording):
    recording.start()
    recording.until_stored(10, MESSAGES, count=20)
    topics = metadata(recording.bag)["topics_with_message_count"]
    topics = {topic["topic_metadata"]["name"]: topic["topic_metadata"] for topic in topics}
    assert not [name for name in topics if "image" in name]
    offers = [topics[f"{recording.prefix}/{name}"] for name in ("joy", "rl_robot/drive")]
    offers = [topic["offered_qos_profiles"][0] for topic in offers]
    assert [offer["reliability"] for offer in offers] == ["best_effort", "reliable"]

    if not REFERENCE.exists():
        pytest.skip("rosbag2's own bags are absent")
    theirs = metadata(REFERENCE.parent)
    topic = theirs["topics_with_message_count"][0]["topic_metadata"]
    assert theirs.keys() <= metadata(recording.bag).keys()
    assert all(topic.keys() <= ours.keys() for ours in topics.values())
    assert yaml.safe_load(topic["offered_qos_profiles"])[0].keys() == offers[0].keys()


def test_a_full_disk_is_named_and_leaves_what_was_stored(recording):
    recording.start()
    recording.until_stored(2, {"joy": Joy()})
    resource.prlimit(recording.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    noise = Joy(axes=np.random.default_rng(0).random(20_000).tolist())
    recording.bench.until(recording.process.poll, lambda: recording.publish({"joy": noise}))
    (line,) = recording.process.stderr.read().splitlines()
    assert recording.process.returncode == 2 and "cannot write" in line and ".mcap" in line
    for read in (read_with_mcap, read_with_rosbags):
        assert Counter({k: len(v) for k, v in read(recording.bag).items()}) == counts(recording.bag)


def test_a_long_bag_is_split_and_memory_stays_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_writer, "CHUNKS_PER_FILE", 4)
    bag, topic = BagWriter(tmp_path), describe_topic("/drive", "rl_msgs/msg/Drive", [])
    tracemalloc.start()
    for index in range(4000):
        bag.write(topic, b"\0\1\0\0" + bytes(57), index)
        if index % 500 == 499:
            bag.flush()
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    bag.close()
    assert held_bytes < 4000 * 61 / 2
    assert [file["message_count"] for file in metadata(bag.folder)["files"]] == [1500, 1500, 1000]
    assert len(read_with_rosbags(bag.folder)["/drive"]) == 4000


def test_bags_begun_together_are_kept_apart_and_a_bad_folder_is_named(tmp_path):
    bags = [BagWriter(tmp_path) for _ in range(3)]
    for bag in bags:
        bag.close()
        assert read_with_mcap(bag.folder) == {}
    assert len({bag.folder for bag in bags}) == 3
    with pytest.raises(UserError, match=r"cannot write \S+metadata.yaml"):
        BagWriter(bags[0].folder / "metadata.yaml")
