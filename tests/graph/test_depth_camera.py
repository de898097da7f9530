"""Depth and image features across the graph, and the cameras that it refuses."""

import os
from copy import deepcopy

import numpy as np
import pytest
from sensor_msgs.msg import Image

from rl_robot.config.compose import compose
from rl_robot.config.schema import ALIGNED_DEPTH
from rl_robot.data.types import DEPTH, Frame
from rl_robot.nodes import convert
from rl_robot.policies.bundle import Bundle
from rl_robot.workflows.job import Job
from tests.graph.evidence import differences, episode_paths, read_episode
from tests.graph.harness import QUICK, Run
from tests.graph.single_node import bench_for

ENCODER = "def colours():\n    return lambda image: image.mean(axis=(0, 1))\n"


def test_the_graph_and_one_process_give_the_same_depths_and_features(tmp_path):
    (tmp_path / "lab.py").write_text(ENCODER)
    words = ("train", "--json", *QUICK, "episodes=1", "sim.depth=true")
    words += ("camera.encoder._target_=lab.colours",)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    with (
        Run(*words, "graph=true", f"run_dir={tmp_path / 'true'}", env=env) as graph,
        Run(*words, "graph=false", f"run_dir={tmp_path / 'false'}", env=env) as alone,
    ):
        graph.result(), alone.result()
    assert differences(tmp_path / "true", tmp_path / "false") == []
    episode = read_episode(episode_paths(tmp_path / "true")[0])
    assert episode["object_track"][:, DEPTH].min() > 0.4
    demo = Bundle.load(tmp_path / "true" / "policy").demo
    assert episode["image_features"].shape == demo["image_features"].shape == (51, 3)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (("camera_color_frame", "camera_color_frame"), "is Kinova's wrist camera"),
        (("camera_color_optical_frame", "camera_depth_optical_frame"), "must be aligned depth"),
    ],
)
def test_a_wrist_camera_and_unaligned_depth_end_the_run_at_their_first_frame(frames, cause):
    config = compose(["sim.depth=true", "sim.realtime=true"])
    colour = convert.image_message(Frame(np.zeros((48, 64, 3), np.uint8), 1))
    depth = convert.depth_message(np.ones((48, 64), np.uint16), deepcopy(colour.header))
    colour.header.frame_id, depth.header.frame_id = frames
    with bench_for(Job("teach", config)) as bench:
        topics = {config.camera.source["topic"]: colour, ALIGNED_DEPTH: depth}
        sent = [(bench.node.create_publisher(Image, t, 1), m) for t, m in topics.items()]
        node = bench.start("camera")
        bench.until(lambda: node.poll() is not None, lambda: [p.publish(m) for p, m in sent])
        assert node.returncode == 2 and cause in node.stderr.read()
