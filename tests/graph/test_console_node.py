import re
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rl_msgs.msg import Drive, OperatorStatus
from rl_msgs.srv import Decide
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from rl_robot.config.compose import compose
from rl_robot.control.gamepad import Hand
from rl_robot.workflows.console.address import FOLDER_VARIABLE, find
from rl_robot.workflows.console.client import Client
from rl_robot.workflows.job import Job
from tests.graph.single_node import bench_for


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, bench_for(Job("record", compose([]))) as bench:
        patch.setenv(FOLDER_VARIABLE, str(tmp_path_factory.mktemp("runtime")))
        bench.url = start(bench)
        yield bench


def start(bench):
    bench.console = bench.start("console")
    return next(filter(None, (re.search(r"http://\S+", line) for line in bench.console.stderr)))[0]


def answered(bench, call):
    """The result of a call that the bench's own services must answer."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call)
        bench.until(future.done)
        return future.result()


def test_stop_goes_to_the_arm_with_no_coordinator_and_says_when_it_is_unanswered(bench):
    client = Client(bench.url)
    assert "NOT acknowledged" in client.stop()["message"]
    bench.node.create_service(Trigger, "rl_robot/stop", lambda *_: Trigger.Response(success=True))
    bench.until(lambda: answered(bench, client.stop)["ok"])
    diagnostics = bench.node.create_publisher(DiagnosticArray, "diagnostics", 1)
    status = DiagnosticStatus(name="rl_robot/arm", level=DiagnosticStatus.ERROR, message="contact")
    bench.until(
        lambda: client.state()["stop_reason"] == "contact",
        lambda: diagnostics.publish(DiagnosticArray(status=[status])),
    )
    assert not client.state()["coordinator_heard"]


def test_the_coordinators_question_is_shown_and_answered(bench):
    client, requests = Client(bench.url), []

    def decide(request, response):
        requests.append((request.decision, list(request.region)))
        response.accepted = True
        return response

    bench.node.create_service(Decide, "rl_robot/decide", decide)
    statuses = bench.node.create_publisher(OperatorStatus, "rl_robot/operator_status", 1)
    status = OperatorStatus(question="which?", choices=["select"], place_at=[1.0, 2.0, 3.0])
    bench.until(lambda: client.state()["place_at"] == [1, 2, 3], lambda: statuses.publish(status))
    assert answered(bench, lambda: client.decide("select", [5, 6], "which?"))["ok"]
    assert requests == [("select", [5, 6])]


def test_each_drive_message_is_published_once(bench):
    client, drives = Client(bench.url), []
    bench.node.create_subscription(Drive, "rl_robot/drive", drives.append, 100)
    bench.until(lambda: client.state()["drivable"])
    bench.until(lambda: drives, lambda: client.drive(Hand(), 0))
    bench.until(lambda: client.drive(Hand(True, (0, 0.5, 0, 0, 0, -1), 1), time.monotonic())["ok"])
    bench.until(lambda: drives[-1].enabled)
    bench.spin(0.3)
    client.drive(Hand(), 0)
    bench.until(lambda: not drives[-1].enabled)
    held = [(list(drive.twist), drive.gripper) for drive in drives if drive.enabled]
    assert held == [([0, 0.5, 0, 0, 0, -1], 1)]


def test_the_picture_is_subscribed_to_only_while_someone_watches(bench):
    pictures, url = (
        bench.node.create_publisher(Image, "rl_robot/annotated_image", 1),
        urlsplit(bench.url),
    )
    red = Image(height=16, width=32, step=96, encoding="rgb8", data=bytes([250, 0, 0] * 512))

    def look():
        connection = HTTPConnection(url.netloc)
        connection.request("GET", f"{url.path}picture", headers={"Connection": "close"})
        return connection.getresponse().read()

    bench.spin(0.3)
    assert not pictures.get_subscription_count()
    bench.until(look, lambda: pictures.publish(red))
    bgr = cv2.imdecode(np.frombuffer(look(), np.uint8), cv2.IMREAD_COLOR)
    assert bgr.shape == (16, 32, 3) and bgr[8, 8].tolist() == pytest.approx([0, 0, 250], abs=4)
    bench.until(lambda: not pictures.get_subscription_count())


def test_a_killed_console_comes_back_at_the_same_url(bench):
    bench.console.kill()
    bench.console.wait()
    assert start(bench) == bench.url == find(None)
    assert Client(bench.url).state()["verb"] == "record"
