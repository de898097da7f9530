import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader, make_reader
from mcap.writer import CompressionType, Writer

from rl_robot.config.errors import UserError
from rl_robot.data.formats import bag_reader, bag_storage
from rl_robot.data.formats.bag_reader import Bag
from rl_robot.data.formats.bag_storage import LOSS
from rl_robot.workflows.inspect import inspect_path
from tests.data.bags import STORAGES, serialised, session, write_bag

ROSBAG2 = Path(__file__).resolve().parents[3] / "shared/data/rosbag2"
needs_rosbag2 = pytest.mark.skipif(not ROSBAG2.exists(), reason="rosbag2's own bags are absent")


def held_by(files):
    counts = Counter()
    for path in files:
        if path.suffix == ".mcap":
            with path.open("rb") as file:
                counts.update(channel.topic for _, channel, _ in make_reader(file).iter_messages())
        elif path.suffix == ".db3":
            with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
                query = "SELECT name FROM messages JOIN topics ON topics.id = topic_id"
                counts.update(name for (name,) in database.execute(query))
    return counts


def counted(path):
    return +Counter(inspect_path(path)["topics"])


def read(path):
    bag = Bag(path, path.parent)
    return list(bag.messages(bag.kinds)), bag.problems


def write_mcap(path, messages, encoding="cdr", **options):
    with path.open("wb") as file:
        writer = Writer(file, **{"chunk_size": 600, **options})
        writer.start(profile="ros2" if encoding == "cdr" else "")
        schema = writer.register_schema("lab_msgs/msg/Unknown", "ros2msg", b"")
        channels = {t: writer.register_channel(t, encoding, schema) for t in ("/a", "/b")}
        for received_ns, topic, data in messages:
            writer.add_message(channels[topic], received_ns, data, received_ns)
        writer.finish()
    return path


def random_messages(rng, count=200):
    times = rng.permutation(count) if rng.random() < 0.5 else np.arange(count)
    return [(int(t) + 1, f"/{'ab'[t % 2]}", rng.bytes(rng.integers(60))) for t in times]


@needs_rosbag2
def test_each_of_rosbag2s_bags_and_files_gives_the_counts_that_its_storage_holds():
    """In `talker` the QoS in metadata.yaml is not that of the storage file."""
    files = [*ROSBAG2.rglob("*.mcap"), *ROSBAG2.rglob("*.db3")]
    assert len(files) >= 19
    for folder in {file.parent for file in files}:
        assert counted(folder) == held_by(folder.iterdir())
    for file in files:
        assert counted(file) == held_by([file])
    assert counted(ROSBAG2 / "mcap/talker").total() and not counted(ROSBAG2 / "empty_bag")


@needs_rosbag2
@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_reads_the_same_whatever_became_of_its_metadata(tmp_path, storage):
    bag = shutil.copytree(ROSBAG2 / storage / "wbag", tmp_path / "b", copy_function=shutil.copyfile)
    bag.chmod(0o755)
    expected, metadata = read(bag)[0], bag / "metadata.yaml"
    assert len(expected) == held_by(bag.iterdir()).total()
    for text in (metadata.read_text().replace(f"identifier: {storage}", 'identifier: ""'), "{", ""):
        metadata.write_text(text)
        assert read(bag)[0] == expected
    metadata.unlink()
    assert read(bag) == (expected, [])


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_back_what_was_written_in_order_of_receipt(tmp_path, storage):
    messages = session(0, 0.5)
    path = write_bag(tmp_path / "b", messages, storage, lambda m: m[1], chunk_bytes=2000)
    with closing(Bag(path, tmp_path)) as bag:
        found = [(at, t, bag.payload(t, data)) for at, t, data in bag.messages(bag.kinds)]
    assert found == sorted((*message[:2], serialised(message)) for message in messages)
    assert bag.counts == Counter(message[1] for message in messages) and not bag.problems
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("seed", range(24))
def test_an_mcap_cut_anywhere_gives_its_complete_chunks_in_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    messages, chunked = random_messages(rng), seed % 4 > 0
    options = {"compression": list(CompressionType)[seed % 3], "use_chunking": chunked}
    path = write_mcap(tmp_path / "a.mcap", messages, **options)
    assert read(path) == (sorted(messages), [])

    path.write_bytes(path.read_bytes()[: int(rng.uniform(0.2, 0.6) * path.stat().st_size)])
    kept = []
    with path.open("rb") as file, suppress(McapError, Exception):
        for _, channel, message in NonSeekingReader(file).iter_messages(log_time_order=False):
            kept += [(message.log_time, channel.topic, message.data)]
    found, (problem,) = read(path)
    assert found[:-1] == sorted(set(kept) & set(messages)) and found[-1][1] == LOSS
    assert "a.mcap" in problem and f"the {len(found) - 1} messages before" in problem


@pytest.mark.parametrize("storage", ["sqlite3", "ros1", "ros1-bz2", "mcap-file"])
def test_other_files_that_are_cut_short_give_their_beginning(tmp_path, storage):
    path = write_bag(tmp_path / "b", session(0, 12, 400, 0), storage, chunk_bytes=20_000)
    whole = read(path)[0]
    file = path if path.is_file() else next(path.glob("b*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    found, (problem,) = read(path)
    assert found[:-1] == whole[: len(found) - 1] and file.name in problem
    assert len(found) > len(whole) / 2 or storage == "mcap-file"  # its one chunk is not whole


def test_a_damaged_chunk_is_named_and_the_others_are_used(tmp_path):
    messages = [(index, "/a", b"message %03d" % index) for index in range(200)]
    path = write_mcap(tmp_path / "a.mcap", messages, compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(b"message 100", b"massage 100"))
    found, (problem,) = read(path)
    lost = [message[1] for message in found].index(LOSS)
    assert (
        found[:lost] == messages[:lost] and found[lost + 1 :] == messages[lost - len(found) + 1 :]
    )
    assert 170 < len(found) < 200 and "a.mcap: the chunk at byte" in problem


@needs_rosbag2
@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_the_damaged_files_of_a_split_bag_are_named_and_the_rest_are_used(tmp_path, storage):
    bag = shutil.copytree(ROSBAG2 / storage / "wbag", tmp_path / "b", copy_function=shutil.copyfile)
    bag.chmod(0o755)
    files = sorted(bag.glob("wbag_*"))
    files[1].write_bytes(b"\xff" * 5000)
    files[3].unlink()
    summary = inspect_path(bag)
    assert Counter(summary["topics"]) == held_by(files[::2])
    assert [problem.partition(":")[0] for problem in summary["problems"]] == [
        *map(str, files[1::2])
    ]


def test_unknown_types_are_counted_and_a_foreign_file_is_named(tmp_path):
    messages = [(1, "/a", b"{}")]
    assert counted(write_mcap(tmp_path / "lab.mcap", messages)) == {"/a": 1}
    with pytest.raises(UserError, match=r"json.mcap is not from ROS: its messages are json"):
        inspect_path(write_mcap(tmp_path / "json.mcap", messages, "json"))
    for name in ("a.mcap", "a.db3", "a.bag", "a.mcap.zstd"):
        for content in (b"", b"some text" * 100):
            (tmp_path / name).write_bytes(content)
            with pytest.raises(UserError, match=rf"cannot read \S+{name}: \w"):
                inspect_path(tmp_path / name)
    for storage in ("ros1", "mcap"):
        summary = inspect_path(write_bag(tmp_path / "empty", [], storage))
        assert (summary["topics"], summary["seconds"], summary["problems"]) == ({}, 0, [])


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (bag_reader, "MAX_FILES", "files or"),
        (bag_reader, "MAX_BYTES", "files or"),
        (bag_storage, "MAX_CHUNK_BYTES", "in memory at once"),
    ],
)
def test_a_bag_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, cause):
    path = write_mcap(tmp_path / "a.mcap", [(1, "/a", bytes(1000))])
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(UserError, match=rf"a.mcap .*{cause}"):
        inspect_path(path)


def test_bags_are_read_with_no_ros_and_no_torch():
    modules = "import rl_robot.workflows.bag_import, rl_robot.workflows.inspect, sys"
    check = "assert not {'rclpy', 'rl_msgs', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", f"{modules}; {check}"], check=True)


def test_a_folder_of_one_bag_is_inspected_as_that_bag(tmp_path):
    write_bag(tmp_path / "é 1", session(0, 0, camera_hz=0))
    assert inspect_path(tmp_path)["topics"] == {"/joint_states": 1}
    write_bag(tmp_path / "é 2", session(0, 0, camera_hz=0))
    with pytest.raises(UserError, match="holds 2 bags"):
        inspect_path(tmp_path)
