"""Recording by gamepad, teaching the workspace, and the action and script interfaces."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rl_msgs.action import RunPolicy
from rl_msgs.msg import ArmState

from rl_robot.data.dataset import Dataset
from rl_robot.nodes import names
from rl_robot.sim.scene import nominal_calibration
from tests.graph.harness import Run
from tests.graph.player import PATIENT, TASK, Player, answer_until, record_can

BUSY = ("commands ceased", "no joint states", "no camera frames", "no state from", "no answer from")
"""Why a busy machine may stop the arm."""


def command(*words):
    with Run(*words, "--json") as run:
        return run.result()


def tool_after(run, states, time_s):
    """Where the tool was at a time by the wall clock, however late the news of it comes."""
    found = run.until(lambda: [state for state in states if seconds(state) >= time_s])
    return np.array(found[0].tool_pose[:3])


def seconds(state):
    return state.header.stamp.sec + state.header.stamp.nanosec / 1e9


@pytest.mark.long
def test_a_gamepad_teaches_a_task_that_is_not_shipped_and_another_day_adds_to_it(tmp_path):
    demos = tmp_path / "demos"
    with Run("record", "--to", demos, *TASK, "sim.placement_m=0.005", "--json") as run:
        record_can(run, nominal_calibration([320, 240]))
        assert run.result()["episodes"] == 1
    first = Dataset(demos).path(0).read_bytes()
    assert Dataset(demos).load(0).meta["success"]
    assert list(demos.glob("bags/*/*.mcap"))
    assert not command("inspect", demos)["problems"]

    with Run("record", "--to", demos, "robot.model=gen3_lite") as run:
        assert run.finish() == 2
        assert "robot.model" in run.log
    with Run("record", "--to", demos, "--json") as run:
        probe = run.join()
        for decision in ("discard", "finish"):
            answer_until(run, probe, lambda status: "finish" in status.choices)  # with no select
            answer_until(run, probe, lambda status: "recorded" in status.question, decision)
        run.said("marked as failed")
        while "1 recorded" not in probe.question().question:
            probe.answer("redo")
        with Player(run, probe) as player:
            player.press("quit", "quit")
        assert run.result()["episodes"] == 1
    assert Dataset(demos).path(0).read_bytes() == first
    assert list(demos.glob("discarded/*/000001.npz"))

    words = ("episodes=1", "eval.every=0", "eval.final_episodes=3", "graph=false")
    nominal = ("sim.tool_error_m=0", "sim.camera_error_deg=0")
    with Run(
        "train", f"demo={demos}", *words, *nominal, f"run_dir={tmp_path}/run", "--json"
    ) as run:
        result = run.result()
        assert "not retargeted" in run.log
    assert result["base_success"] == 1
    assert result["robot_seconds"] < Dataset(demos).load(0).seconds - 2  # the pauses are gone


def test_jogging_is_slow_ends_when_the_gamepad_falls_silent_and_gives_the_workspace(tmp_path):
    path = tmp_path / "workspace.yaml"
    with Run("teach", "--to", path, *PATIENT, "--json") as run:
        probe = run.join()
        with Player(run, probe) as player:
            answer_until(run, probe, lambda status: "finish" in status.choices)
            start = player.tool
            player.stick = np.array([1.0, 0, 0])  # without the dead-man switch
            later = tool_after(run, player.states, time.time() + 0.6)
            np.testing.assert_allclose(later, start, atol=5e-4)
            player.held.add("deadman")
            answer_until(run, probe, lambda _: player.tool[0] > start[0] + 0.02)
            player.plugged = False
            run.until(lambda: seconds(player.states[-1]) > player.drives[-1][0] / 1e9 + 1.2)
            unplugged_at = tool_after(run, player.states, player.drives[-1][0] / 1e9)
            assert player.tool[0] - unplugged_at[0] < 0.03 * 0.6
            probe.attend(lambda: run.over)
            run.result()
    times = np.array([seconds(state) for state in player.states])
    along = np.interp(
        np.arange(times[0], times[-1], 0.5), times, [s.tool_pose[0] for s in player.states]
    )
    assert np.diff(along).max() / 0.5 < 0.04
    safety = yaml.safe_load(path.read_text())["safety"]
    np.testing.assert_allclose(safety["workspace_min_m"], start - 0.005, atol=0.002)
    np.testing.assert_allclose(safety["workspace_max_m"], player.tool + 0.005, atol=0.002)
    assert safety["table_height_m"] == pytest.approx(start[2] - 0.043, abs=0.002)


@pytest.fixture(scope="module")
def bundle(untrained, tmp_path_factory):
    """A policy, away from its run."""
    return shutil.copytree(untrained / "policy", tmp_path_factory.mktemp("deployed") / "bundle")


def test_a_bundle_alone_succeeds_and_refuses_a_start_far_from_its_training(bundle):
    with Run("run", bundle, "episodes=20", "sim.placement_m=0.1") as run:
        assert command("run", bundle, "episodes=3", "graph=false")["true_success"] == 1
        assert run.finish() == 2
        assert "outside the region where it may start" in run.lines[-1]


def test_the_action_gives_a_result_and_a_cancel_stops_the_arm(bundle):
    with Run("run", bundle, "sim.reset=manual", *PATIENT) as run:
        probe = run.join()
        states = probe.watch(ArmState, names.ARM_STATE)
        client = ActionClient(probe.node, RunPolicy, names.RUN_POLICY)

        def send(*, cancel=False):
            """The status and the result of the first goal that a busy machine does not stop."""
            answer_until(run, probe, lambda s: s.phase == "ready" and client.server_is_ready())
            phases = []
            sent = client.send_goal_async(
                RunPolicy.Goal(), lambda m: phases.append(m.feedback.phase)
            )
            run.until(sent.done)
            goal = sent.result()
            assert goal.accepted
            answer = goal.get_result_async()
            if cancel:
                run.until(lambda: answer.done() or ("running" in phases and not states[-1].at_home))
                goal.cancel_goal_async()
            run.until(answer.done)
            status, result = answer.result().status, answer.result().result
            if any(reason in result.outcome for reason in BUSY):
                return send(cancel=cancel)
            return status, result

        probe.set_fault("misplaced")
        status, refused = send()
        assert status == GoalStatus.STATUS_ABORTED
        assert "outside the region" in refused.outcome
        assert all(state.at_home for state in states)
        probe.set_fault("misplaced", False)

        assert send(cancel=True)[0] == GoalStatus.STATUS_CANCELED
        now_s = time.time()
        stood = [tool_after(run, states, now_s + wait_s) for wait_s in (0.3, 0.8)]
        np.testing.assert_allclose(*stood, atol=5e-4)
        assert states[-1].gripper > 0.9  # it never got as far as the grasp

        status, done = send()
        assert status == GoalStatus.STATUS_SUCCEEDED
        assert done.outcome == "finished" and done.success


def test_a_script_steps_the_live_graph_as_a_dm_env(bundle):
    script = f"""
import json
from rl_robot.nodes.live import live_env
with live_env({str(bundle)!r}, "sim.placement_m=0") as env:
    returns = []
    for actions in (env.demo.actions, [env.demo.actions[0]] * env.demo.steps):
        step = env.reset()
        for action in actions:
            env.action_spec().validate(action)
            step = env.step(action)
            env.observation_spec().validate(step.observation)
        assert step.last()
        returns.append(step.reward)
print(json.dumps(returns))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr
    shown, idle = json.loads(done.stdout)
    assert shown > 0.8
    assert idle < 0.05
