import subprocess
import sys

from sensor_msgs.msg import Image

from rl_robot.config.schema import Config
from rl_robot.workflows.job import Job
from tests.graph.single_node import bench_for

SIZE = 640 * 480 * 3
PUBLISHER = f"""
import time, rclpy
from sensor_msgs.msg import Image
rclpy.init()
publisher = rclpy.create_node("grey").create_publisher(Image, "/grey", 1)
for _ in range(600):
    publisher.publish(Image(data=bytes([128]) * {SIZE}))
    time.sleep(0.1)
"""


def test_a_mid_grey_frame_arrives_whole():
    """Fast DDS 2.14 can take a large message's byte 0x80 for the start of its own trailer."""
    with bench_for(Job("play", Config())) as bench:
        frames = []
        bench.node.create_subscription(Image, "/grey", frames.append, 1)
        with subprocess.Popen([sys.executable, "-c", PUBLISHER]) as publisher:
            while not frames and publisher.poll() is None:
                bench.spin(0.05)
            publisher.kill()
    assert bytes(frames[0].data).count(128) == SIZE
