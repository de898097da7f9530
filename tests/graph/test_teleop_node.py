import itertools

import pytest
from rclpy.qos import qos_profile_sensor_data
from rl_msgs.msg import ArmState, Drive, OperatorStatus
from rl_msgs.srv import Decide
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger

from rl_robot.config.compose import compose
from rl_robot.workflows.job import Job
from tests.graph.single_node import bench_for

A, B, DEADMAN, DPAD_UP = 0, 1, 4, 11


@pytest.fixture(scope="module")
def bench():
    with bench_for(Job("record", compose([f"teleop.devices.gamepad.deadman={DEADMAN}"]))) as bench:
        bench.start("teleop")
        bench.drives = []
        bench.node.create_subscription(Drive, "rl_robot/drive", bench.drives.append, 100)
        yield bench


def device(bench, topic):
    """A best-effort publisher. Each call lets go of everything, then holds the given controls."""
    publisher = bench.node.create_publisher(Joy, topic, qos_profile_sensor_data)

    def press(*down, axes=(0.0,) * 6):
        publisher.publish(Joy(axes=[0.0] * 6, buttons=[0] * 21))
        publisher.publish(Joy(axes=axes, buttons=[int(button in down) for button in range(21)]))

    return press


def test_a_gamepad_drives_and_nothing_is_repeated_once_it_is_unplugged(bench):
    press, turns = device(bench, "joy"), itertools.count(0.2, 1e-4)
    bench.until(
        lambda: any(drive.enabled for drive in bench.drives),
        lambda: press(DEADMAN, axes=[0.0, 1.0, next(turns), -1.0, 0.0, 0.0]),
    )
    bench.spin(0.6)
    twists = [tuple(drive.twist) for drive in bench.drives if drive.enabled]
    assert twists[0][:5] == (1, 0, -1, 0, 0)
    assert len(set(twists)) == len(twists)


def test_a_spacemouse_toggles_from_the_arms_goal(bench):
    press = device(bench, "spacenav/joy")
    states = bench.node.create_publisher(ArmState, "rl_robot/arm_state", 5)
    for goal, wanted in [(0.0, 1), (1.0, -1)]:
        bench.drives.clear()
        bench.until(
            lambda wanted=wanted: any(drive.gripper == wanted for drive in bench.drives),
            lambda goal=goal: (states.publish(ArmState(executed=[goal] * 8)), press(0, 1)),
        )


def test_buttons_make_the_decision_on_offer_and_stop_the_arm(bench):
    press, calls = device(bench, "joy"), []
    statuses = bench.node.create_publisher(OperatorStatus, "rl_robot/operator_status", 1)

    def note(request, response):
        calls.append(getattr(request, "decision", "stop"))
        return response

    bench.node.create_service(Decide, "rl_robot/decide", note)
    bench.node.create_service(Trigger, "rl_robot/stop", note)
    for choices in (["confirm", "quit"], ["redo", "finish"]):
        bench.until(
            lambda choices=choices: {*calls} & {*choices},
            lambda choices=choices: (
                statuses.publish(OperatorStatus(choices=choices)),
                press(A, DPAD_UP),
            ),
        )
    bench.until(lambda: "stop" in calls, lambda: press(B))
    assert {*calls} == {"confirm", "finish", "stop"}
