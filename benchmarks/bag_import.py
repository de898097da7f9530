"""Bag import beside a plain rosbags loop, and its memory as the bag grows tenfold.

The bag has 640x480 JPEG frames at 30 Hz and joint states at 1 kHz. Times are of the processor,
on one thread, and the least of `--repeats`. The plain loop deserialises every message, decodes
every frame, and keeps nothing. Each speed-up is the loop's time over ours:

- `reading`: the rows at 10 Hz, with their frames decoded.
- `import`: the whole of it with default settings, which encodes a video and stores the episodes.
- `import_tracked`: the same, with an object to track.
- `import_joints_only`: the whole import of the same bag without its camera.
"""

import argparse
import json
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import cv2
import numpy as np
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader

from rl_robot.data.formats.bag_cuts import cut_at_gaps
from rl_robot.data.formats.bag_reader import Bag, typestore
from rl_robot.data.formats.bag_streams import Streams
from rl_robot.data.formats.bag_topics import GRIPPER_JOINTS, IMAGES, JOINTS, survey
from rl_robot.vision.encodings import decode_compressed
from rl_robot.workflows.importing import import_sources

NAMES = [*(f"joint_{index}" for index in range(1, 8)), GRIPPER_JOINTS[0]]
HOME = np.radians([0, 24.8, 180, -104.5, 0, -50.7, 90, 0])
START_NS, EPISODE_S = 1_700_000_000 * 10**9, 10


def jpegs():
    """A square that goes to and fro over a textured table, with a camera's noise."""
    rng = np.random.default_rng(0)
    table = cv2.resize(rng.uniform(90, 150, (24, 32, 3)), (640, 480), interpolation=cv2.INTER_CUBIC)
    for index in range(60):
        image, x = table.copy(), 200 + 3 * min(index, 60 - index)
        image[200:260, x : x + 60] = (30, 60, 230)
        noisy = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
        yield cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]


def write_bag(path, seconds, frames):
    """As rosbag2 writes by default: chunks of 768 KiB, not compressed. Gaps part the episodes."""
    store = typestore()
    types, kinds = store.types, {"/joint_states": JOINTS, "/camera/image/compressed": IMAGES[1]}
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=768 << 10, compression=CompressionType.NONE)
        writer.start(profile="ros2")
        channels = {}
        for topic, kind in kinds.items():
            text = store.generate_msgdef(kind, ros_version=2)[0].encode()
            schema = writer.register_schema(kind, "ros2msg", text)
            notes = {"offered_qos_profiles": ""}
            channels[kind] = writer.register_channel(topic, "cdr", schema, notes)
        for tick in range(seconds * 1000):
            now_ns = START_NS + tick * 10**6 + tick // (EPISODE_S * 1000) * 10**9
            stamp = types["builtin_interfaces/msg/Time"](*divmod(now_ns, 10**9))
            header = types["std_msgs/msg/Header"](stamp, "")
            position = HOME + 0.1 * np.sin(tick / 1000)
            messages = [types[JOINTS](header, NAMES, position, position, position)]
            if frames and tick * 30 % 1000 < 30:
                messages += [types[IMAGES[1]](header, "jpeg", frames[tick * 30 // 1000 % 60])]
            for message in messages:
                data = bytes(store.serialize_cdr(message, message.__msgtype__))
                writer.add_message(channels[message.__msgtype__], now_ns, data, now_ns)
        writer.finish()
    return path


def plain_loop(path):
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if connection.msgtype in IMAGES:
                decode_compressed(message.data)


def our_reading(path):
    bag = Bag(path, path.parent)
    topics = survey(bag).choose({}, {})
    for cut in cut_at_gaps(Streams(bag, topics, NAMES[:-1], NAMES[-1]), 10**8):
        for row in cut.rows:
            decode_compressed(bag.decode(topics["camera"], row.frame).data)


def our_import(path, *words):
    to = Path(mkdtemp(dir=path.parent))
    return import_sources([path], to, words, lambda *_: None)


def tracked_import(path):
    our_import(path, "object=200,200,60,60")


def peak_mb(path):
    tracemalloc.start()
    tracked_import(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=100, help="of the longer bag")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with TemporaryDirectory() as folder:
        frames = list(jpegs())
        short = write_bag(Path(folder, "short.mcap"), options.seconds // 10, frames)
        long = write_bag(Path(folder, "long.mcap"), options.seconds, frames)
        bare = write_bag(Path(folder, "bare.mcap"), options.seconds, [])
        tracked_import(short)  # loads the modules
        works = {
            "plain_loop": (plain_loop, long),
            "reading": (our_reading, long),
            "import": (our_import, long),
            "import_tracked": (tracked_import, long),
            "plain_loop_joints_only": (plain_loop, bare),
            "import_joints_only": (our_import, bare),
        }
        took_s = {}
        for name, (work, path) in [*works.items()] * options.repeats:
            began_s = time.process_time()
            work(path)
            took_s[name] = min(took_s.get(name, np.inf), time.process_time() - began_s)
        plain_s = {long: took_s["plain_loop"], bare: took_s["plain_loop_joints_only"]}
        result = {
            "bag_seconds": options.seconds,
            "bag_mb": round(long.stat().st_size / 1e6),
            "seconds": {name: round(each, 2) for name, each in took_s.items()},
            "speedup": {
                name: round(plain_s[path] / took_s[name], 2)
                for name, (work, path) in works.items()
                if work is not plain_loop
            },
            "peak_traced_mb": {"a tenth": peak_mb(short), "whole": peak_mb(long)},
        }
    json.dump(result, sys.stdout, indent=2)


if __name__ == "__main__":
    main()
