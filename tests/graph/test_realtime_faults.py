"""Faults of the driver, the cameras and our own nodes, on one graph that runs in real time.

A busy machine can stop the arm at any moment, so each case is tried until its own cause is
the one that stops it.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pytest
from action_msgs.msg import GoalStatusArray
from builtin_interfaces.msg import Duration
from controller_manager_msgs.srv import SwitchController
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path as PathMessage
from rclpy.qos import qos_profile_sensor_data
from rl_msgs.msg import ArmCommand, ArmState
from rl_msgs.srv import Resume
from sensor_msgs.msg import CompressedImage, Image
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from rl_robot.nodes import names
from tests.graph.evidence import episode_paths, read_episode, shared_memory
from tests.graph.harness import QUICK, Run

PERIOD_S = 0.1
GRIPPER = "robotiq_gripper_controller"
TRIES = 8
SETTINGS = (
    *("operator=true", "sim.realtime=true", "episodes=1000", "sim.camera_rate_hz=7"),
    *("safety.state_timeout_s=0.4", "camera.source.topic=front/image/compressed"),
    "camera.extra={side: {topic: side/image}, wrist: {topic: wrist/image/compressed}}",
)


def seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def _ports(pid: int) -> set[str]:
    return {path for path, _ in shared_memory([pid]) if "port" in path}


class Rig:
    def __init__(self, run: Run, folder: Path) -> None:
        self.run, self.folder, self.probe = run, folder, run.join()
        self.states = self.probe.watch(ArmState, names.ARM_STATE)
        self.commands = self.probe.watch(ArmCommand, names.COMMAND)
        self.trajectories = self.probe.watch(JointTrajectory, names.TRAJECTORY)

    def under_way(self) -> int:
        """The attempt of a new episode, once the arm moves. A reset's commands cite no frame."""
        earlier = {command.attempt for command in self.commands if command.frame_stamp.sec}

        def moving() -> int:
            ours = [c for c in self.commands[-5:] if c.attempt not in earlier and c.frame_stamp.sec]
            if len(ours) < 5:
                return 0
            earlier.add(attempt := ours[-1].attempt)
            stopped = any(s.stop_reason and s.attempt == attempt for s in self.states)
            return 0 if stopped else attempt

        return self.probe.attend(moving, "an episode")

    def provoke(self, reason: str, cause: Callable[[], None], mend: Callable[[], None]) -> None:
        """Returns with an episode stopped for `reason`, and its cause still there."""
        for _ in range(TRIES):
            attempt = self.under_way()
            cause()
            if reason in (given := self._ending(attempt)):
                return
            mend()
        pytest.fail(f"it never stopped for '{reason}', but for '{given}'")

    def _ending(self, attempt: int) -> str:
        def reasons() -> list[str]:
            stops = [s.stop_reason for s in self.states if s.attempt == attempt and s.stop_reason]
            holds = [c for c in self.commands[-1:] if c.mode == c.HOLD or c.attempt != attempt]
            return stops or ["nothing"] * len(holds)

        return self.run.until(reasons, "the episode's end")[0]

    def fault(self, name: str, reason: str) -> None:
        switch = self.probe.set_fault
        self.provoke(reason, lambda: switch(name), lambda: switch(name, False))

    def next_states(self, count: int) -> np.ndarray:
        """The joint positions of so many more states."""
        seen = len(self.states)
        self.run.until(lambda: len(self.states) >= seen + count, "the arm's state")
        return np.array([state.joint_position for state in self.states[seen:]])

    def waits_for_the_operator(self) -> np.ndarray:
        """Checks that the arm stands stopped while a question is open, and returns where."""
        self.probe.question()
        self.next_states(50)  # it may still be braking
        sent, joints = len(self.trajectories), self.next_states(30)
        assert self.states[-1].stop_reason
        assert len(self.trajectories) == sent
        assert np.ptp(joints, axis=0).max() < 0.002
        return joints[-1]

    def episode(self, outcome: str, since: int) -> Path:
        def found() -> list[Path]:
            paths = episode_paths(self.folder)[since:]
            return [path for path in paths if outcome in read_episode(path)["meta"]["outcome"]]

        return self.probe.attend(found, f"an episode that ends with '{outcome}'")[0]

    def switch_gripper(self, on: bool) -> None:
        key = "activate_controllers" if on else "deactivate_controllers"
        assert self.probe.call(SwitchController, names.SWITCH_CONTROLLER, **{key: [GRIPPER]}).ok


@pytest.fixture(scope="module")
def rig(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    folder = tmp_path_factory.mktemp("realtime") / "run"
    with Run("train", *QUICK, *SETTINGS, f"run_dir={folder}") as run:
        yield Rig(run, folder)
        assert run.process.poll() is None
    assert "Traceback" not in run.log


@pytest.fixture(scope="module")
def rough(rig: Rig) -> dict[str, Any]:
    """A finished episode with shuffled joints, late frames, and two cameras that start late."""
    probe, node = rig.probe, rig.probe.node
    probe.question()
    seen = {"ordered": rig.next_states(5)[-1]}
    for fault in ("shuffled", "delay"):
        probe.set_fault(fault)
    seen["shuffled"] = rig.next_states(30)
    blue = np.full((48, 64, 3), (255, 0, 0), np.uint8)
    raw = Image(height=48, width=64, step=192, encoding="bgr8", data=blue.tobytes())
    packed = CompressedImage(format="png", data=cv2.imencode(".png", blue)[1].tobytes())
    side = node.create_publisher(Image, "side/image", qos_profile_sensor_data)
    wrist = node.create_publisher(CompressedImage, "wrist/image/compressed", 1)
    node.create_timer(0.1, lambda: (side.publish(raw), wrist.publish(packed)))
    seen["diagnostics"] = probe.watch(DiagnosticArray, names.DIAGNOSTICS, lambda m: m.status[0])
    seen["pictures"] = probe.watch(Image, names.ANNOTATED_IMAGE, lambda m: (m.width, m.height))
    seen["paths"] = probe.watch(PathMessage, names.TOOL_PATH)
    seen["goals"] = probe.watch(GoalStatusArray, f"{GRIPPER}/gripper_cmd/_action/status")
    rig.run.until(lambda: side.get_subscription_count() and wrist.get_subscription_count())
    seen["path"] = rig.episode("finished", 0)
    for fault in ("shuffled", "delay"):
        probe.set_fault(fault, False)
    lists = {key: list(value) for key, value in seen.items() if isinstance(value, list)}
    return {**seen, **lists, **read_episode(seen["path"]), "commands": list(rig.commands)}


def test_shuffled_joints_give_the_same_state(rough):
    assert np.abs(rough["shuffled"] - rough["ordered"]).max() < 0.002
    assert np.isfinite(rough["joint_effort"]).all()
    assert np.abs(rough["tool_pose"] - rough["action"][:, :7])[:, :3].max() < 0.08


def test_a_slow_late_camera_does_not_slow_the_loop(rough):
    due_s = [seconds(command.header.stamp) for command in rough["commands"]]
    assert np.median(np.diff(due_s)) == pytest.approx(PERIOD_S, abs=0.002)
    assert len(np.unique(rough["frame_stamp"])) < len(rough["stamp"])
    assert np.median(rough["stamp"] - rough["frame_stamp"]) > 0


def test_gripper_goals_go_out_only_on_change(rough):
    goals = {bytes(s.goal_info.goal_id.uuid) for m in rough["goals"] for s in m.status_list}
    wanted = [(command.attempt, command.gripper) for command in rough["commands"]]
    changes = (
        len({attempt for attempt, _ in wanted}) + np.any(np.diff(wanted, axis=0), axis=1).sum()
    )
    assert 0 < len(goals) <= changes < len(wanted) / 2
    assert rough["gripper"].min() < 0.6


def test_diagnostics_give_rates_ages_skew_and_missed_ticks(rough):
    keys = {(status.name, pair.key) for status in rough["diagnostics"] for pair in status.values}
    assert keys >= {
        *(("rl_robot/arm", key) for key in ("joint_states_hz", "joint_state_age_s", "frame_age_s")),
        *(("rl_robot/policy", key) for key in ("ticks_hz", "missed_ticks", "frame_state_skew_s")),
        ("rl_robot/camera", "frames_hz"),
    }


def test_the_annotated_image_and_the_tool_path_are_published(rough):
    assert set(rough["pictures"]) == {(320, 240)}
    path = rough["paths"][-1]
    points = np.array([[getattr(p.pose.position, axis) for axis in "xyz"] for p in path.poses])
    assert path.header.frame_id == "base_link"
    assert np.linalg.norm(points - rough["action"][10, :3], axis=1).min() < 1e-6


@pytest.mark.parametrize("camera", ["side", "wrist"])
def test_best_effort_and_compressed_cameras_that_start_late_are_recorded(rig, rough, camera):
    video = rough["path"].with_suffix(f".{camera}.mp4")
    rig.run.until(video.exists)
    with av.open(str(video)) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert len(frames) == len(rough["stamp"])
    assert np.mean(frames, axis=(0, 1, 2)) == pytest.approx([0, 0, 255], abs=12)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no_joint_states", "no joint states"),
        ("driver_restart", "no joint states"),
        ("no_frames", "no camera frames"),
        ("frozen", "frozen"),
    ],
)
def test_a_lost_sensor_aborts_the_episode_and_holds_until_the_operator_confirms(rig, fault, reason):
    done = len(episode_paths(rig.folder))
    rig.fault(fault, reason)
    if fault != "driver_restart":
        rig.probe.set_fault(fault, False)
    rig.run.until(lambda: time.time() - seconds(rig.states[-1].header.stamp) < 0.2)
    rig.waits_for_the_operator()
    assert read_episode(rig.episode(reason, done))["discount"][-1] == 0


def test_a_requested_stop_latches_against_commands_and_unconfirmed_resumes(rig):
    rig.provoke("a stop was requested", rig.probe.stop, lambda: None)
    stood = rig.waits_for_the_operator()
    assert rig.probe.call(Resume, names.RESUME, id=time.monotonic_ns()).refusal
    intruder = rig.probe.node.create_publisher(ArmCommand, names.COMMAND, 1)
    rig.run.until(intruder.get_subscription_count)
    for _ in range(5):
        command = ArmCommand(attempt=time.monotonic_ns(), mode=ArmCommand.HOME)
        command.header.stamp = rig.probe.node.get_clock().now().to_msg()
        intruder.publish(command)
        assert np.abs(rig.next_states(10) - stood).max() < 0.002


@pytest.mark.parametrize("node", ["policy", "arm"])
def test_the_arm_stops_within_two_periods_of_a_commanding_nodes_death(rig, node):
    rig.under_way()
    since, ports = len(rig.run.lines), _ports(rig.run.pid(node))
    rig.run.kill(node)
    rig.run.said(f"the {node} node ended by SIGKILL", since)
    stood = rig.waits_for_the_operator()
    end = rig.trajectories[-1].points[-1]
    assert seconds(end.time_from_start) <= 2 * PERIOD_S and not any(end.velocities)
    assert np.abs(np.angle(np.exp(1j * (stood - end.positions)))).max() < 0.01
    # Others may go on writing to a dead node's ports, and a successor on them would be deaf.
    successors = rig.run.until(lambda: _ports(rig.run.pid(node)), "the successor's ports")
    assert not ports & successors


def test_clearing_a_driver_fault_never_resumes_the_old_target(rig):
    sender = rig.probe.node.create_publisher(JointTrajectory, names.TRAJECTORY, 1)
    rig.fault("driver_fault", "the driver reports a fault")
    stood = rig.waits_for_the_operator()
    far = JointTrajectoryPoint(positions=stood + np.eye(7)[0], time_from_start=Duration(nanosec=1))
    rig.run.until(sender.get_subscription_count, "the driver to listen")
    sender.publish(JointTrajectory(joint_names=[f"joint_{n}" for n in range(1, 8)], points=[far]))
    rig.next_states(30)
    seen = len(rig.states)
    rig.under_way()
    assert max(state.joint_position[0] for state in rig.states[seen:]) < stood[0] + 0.3


def test_a_missing_gripper_controller_is_named(rig):
    rig.probe.stop()
    rig.probe.question()
    rig.switch_gripper(False)
    since = len(rig.run.lines)
    rig.probe.attend(lambda: f"{GRIPPER} is inactive" in "\n".join(rig.run.lines[since:]))
    rig.switch_gripper(True)
    rig.waits_for_the_operator()


@pytest.mark.long
def test_training_goes_on_after_all_of_these_and_a_cameras_death(rig):
    rig.run.kill("camera")
    rig.run.said("the camera node ended")
    rig.episode("finished", len(episode_paths(rig.folder)) + 1)
