"""A played bag gives the episodes of its import."""

import signal
import time

import numpy as np
import pytest
from rosgraph_msgs.msg import Clock

from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import video_path
from rl_robot.nodes.convert import to_time
from rl_robot.nodes.player import message_class
from rl_robot.workflows.importing import import_sources
from tests.data import bags
from tests.graph.harness import Run

OBJECT = f"object={bags.BOX}"
COMMANDS = [bags.command(t / 10, bags.angles(t + 1.0), 0.2) for t in range(10)]
MESSAGES = sorted([*bags.session(0, 1, 50, 10), *COMMANDS], key=lambda message: message[0])


def imported(bag, to, *words):
    import_sources([bag], to, words, lambda *_: None)
    return to


def assert_same_episodes(expected, found):
    assert len(Dataset(expected)) == len(Dataset(found)) > 0
    for one, other in zip(Dataset(expected), Dataset(found), strict=True):
        assert [key for key in one.arrays if not np.array_equal(one[key], other[key])] == []
        for key in ("outcome", "success"):
            assert one.meta.get(key) == other.meta.get(key)
    assert all(video_path(path).is_file() for path in Dataset(found).paths())


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stranger")
    bag = bags.write_bag(folder / "bag", MESSAGES, "ros1")
    return bag, imported(bag, folder / "data", OBJECT)


def test_our_player_publishes_no_command_on_a_private_graph_with_no_arm(stranger, tmp_path):
    bag, expected = stranger
    with Run("play", bag, "--to", tmp_path / "data", "--rate=0.5", OBJECT, "--json") as run:
        node, topics = run.join().node, {}

        def seen():
            topics.update(node.get_topic_names_and_types())
            return "/joint_states" in topics and {"player", "listener"} <= {*node.get_node_names()}

        run.until(seen, "the player")
        assert run.graph()[1]["ROS_DOMAIN_ID"] != "0" and list(run.nodes()) == ["coordinator"]
        while not run.over:
            seen()
            time.sleep(0.1)
        assert run.result()["episodes"] == 1
    assert not [kinds for kinds in topics.values() if "Trajectory" in kinds[0]]
    assert_same_episodes(expected, tmp_path / "data")


def test_the_launch_file_plays_a_folder_of_bags_and_trains_on_them(tmp_path):
    pytest.importorskip("launch_ros")
    for name, first_s in (("é 1", 0), ("é 2", 5)):
        bags.write_bag(tmp_path / "my bags" / name, bags.session(first_s, first_s + 1, 10, 10))
    expected = imported(tmp_path / "my bags", tmp_path / "expected", OBJECT)
    paths = {"bag": "my bags", "to": "data", "run_dir": "run"}
    with Run(
        *(f"{key}:={tmp_path / name}" for key, name in paths.items()),
        *("play:=true", f"object:={bags.BOX}", "steps:=2"),
        program=("ros2", "launch", "rl_robot", "offline_training.launch.py"),
        env={"ROS_LOG_DIR": str(tmp_path / "log")},
    ) as run:
        assert run.finish() == 0
    assert_same_episodes(expected, tmp_path / "data")
    assert (tmp_path / "run" / "policy" / "policy.json").is_file()


@pytest.mark.parametrize("ending", ["the player ends", "ctrl-c"])
def test_another_player_with_a_clock_gives_the_same_episodes(stranger, tmp_path, ending):
    """As `ros2 bag play --clock` does, it publishes all that the bag holds."""
    with Run("play", "--to", tmp_path / "data", OBJECT, "--json") as run:
        node = run.join().node
        kinds = {topic: message_class(kind) for _, topic, kind, *_ in MESSAGES} | {"/clock": Clock}
        outs = {topic: node.create_publisher(kind, topic, 500) for topic, kind in kinds.items()}
        run.until(lambda: all(out.get_subscription_count() for out in outs.values()), "listener")
        time.sleep(0.3)
        for message in MESSAGES:
            outs["/clock"].publish(Clock(clock=to_time(message[0])))
            outs[message[1]].publish(bags.serialised(message))
            time.sleep(0.01)
        for out in outs.values():
            out.wait_for_all_acked()
        if ending == "ctrl-c":
            run.process.send_signal(signal.SIGINT)
        else:
            for out in outs.values():
                node.destroy_publisher(out)
        assert run.result()["episodes"] == 1
    assert_same_episodes(stranger[1], tmp_path / "data")
