"""In lockstep a seed fixes the run: in process, on the graph, and whatever is killed."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml
from trajectory_msgs.msg import JointTrajectory

from rl_robot.nodes import names
from rl_robot.workflows.importing import import_sources
from tests.graph.evidence import (
    differences,
    episode_paths,
    read_episode,
    shared_memory,
    still_there,
)
from tests.graph.harness import QUICK, Run

EPISODES = 14
SETTINGS = ("--json", *QUICK, "seed=3", "learner.search_episodes=6")
ENDLESS = "episodes=10000"


def train(folder: Path, *words: str) -> Run:
    return Run(
        "train", *SETTINGS, f"episodes={EPISODES}", f"run_dir={folder}", "graph=true", *words
    )


def one_more_episode(run: Run, folder: Path) -> None:
    done = len(episode_paths(folder))
    run.until(lambda: len(episode_paths(folder)) > done, "another episode")


def in_process(folder: Path, episodes: int) -> Path:
    with train(folder, "graph=false", f"episodes={episodes}") as run:
        run.result()
    return folder


@pytest.fixture(scope="module")
def reference(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = in_process(tmp_path_factory.mktemp("reference") / "run", EPISODES)
    assert "actor_loss" in (folder / "metrics.jsonl").read_text(), "it is still warming up"
    return folder


@pytest.fixture
def trained(reference: Path, tmp_path: Path) -> Path:
    return Path(shutil.copytree(reference, tmp_path / "trained"))


def test_the_graph_gives_the_episodes_of_one_process_beside_another_run(reference, tmp_path):
    other_words = ("seed=4", "episodes=2", "sim.distro=humble", "log.bag=true")
    other_words += ("residual.limit=[0.005,0.005,0,0,0,0.1,0]",)  # so that no probe hits the cube
    with train(tmp_path / "a") as run, train(tmp_path / "b", *other_words) as other:
        trajectories = other.join().watch(JointTrajectory, names.TRAJECTORY)
        assert run.graph()[1]["ROS_DOMAIN_ID"] != other.graph()[1]["ROS_DOMAIN_ID"]
        assert run.result()["episodes"] == EPISODES
        assert other.result()["episodes"] == 2
    assert differences(tmp_path / "a", reference) == []

    # Humble's controller turns the long way round, and has the older gripper action.
    sent = np.array([message.points[-1].positions[2] for message in trajectories])
    assert sent.min() < -3 and sent.max() > 3, "joint_3's reading never flipped"
    for episode in map(read_episode, episode_paths(tmp_path / "b")):
        assert episode["meta"]["outcome"] == "finished"
        assert np.abs(np.diff(episode["joint_position"], axis=0)).max() < 0.1
        assert np.abs(episode["joint_position"][:, 2] - np.pi).max() < 0.5
        assert episode["gripper"].min() < 0.6

    # Its bag gives the same episodes and rewards back, to the last bit.
    demo, data = f"demo={tmp_path / 'b/demo.npz'}", tmp_path / "data"
    import_sources([tmp_path / "b/bags"], data, [demo], lambda *_: None)
    for path, own in zip(episode_paths(data), episode_paths(tmp_path / "b"), strict=True):
        found, expected = read_episode(path), read_episode(own)
        assert found["meta"]["rewarded"] and found["meta"]["success"] == expected["meta"]["success"]
        assert all(np.array_equal(found[key], expected[key]) for key in expected.keys() - {"meta"})


@pytest.mark.long
def test_no_nodes_death_changes_a_run(reference, tmp_path):
    with train(tmp_path) as run:
        for nodes in (
            ["camera", "rewarder", "learner"],
            ["replay_writer", "arm"],
            ["sim", "policy"],
        ):
            one_more_episode(run, tmp_path)
            for node in nodes:
                run.kill(node)
                run.said(f"the {node} node ended by SIGKILL; starting it again")
        run.result()
    assert differences(tmp_path, reference) == []


@pytest.mark.long
def test_no_signal_changes_a_run_and_a_second_command_cannot_have_its_folder(tmp_path):
    folder = tmp_path / "run"
    with train(folder, ENDLESS) as run:
        one_more_episode(run, folder)
        with train(folder) as second:
            assert second.finish() == 2
            assert second.lines == [f"error: {folder} is in use by process {run.process.pid}"]
        run.process.kill()
        run.finish()
    for numbers in ([signal.SIGINT, signal.SIGINT], [signal.SIGTERM]):
        with train(folder, ENDLESS) as run:
            one_more_episode(run, folder)
            memory = shared_memory(run.nodes().values())
            for number in numbers:
                os.killpg(run.process.pid, number)
            assert run.finish() == 128 + numbers[0]
            assert "Traceback" not in run.log
            assert run.lines[-1] == "stopped; every finished episode is saved"
            assert memory and still_there(memory) == []
    total = max(EPISODES, len(episode_paths(folder)) + 2)
    in_process(folder, total)
    assert differences(folder, in_process(tmp_path / "unbroken", total)) == []
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    assert [row["episode"] for row in rows] == list(range(1, total + 1))


@pytest.mark.long
def test_a_stuck_node_is_named_and_one_that_keeps_crashing_ends_the_run(trained):
    with train(trained, ENDLESS) as run:
        run.kill("rewarder", signal.SIGSTOP)
        run.said("waiting for the rewarder node")
        run.kill("rewarder")
        run.said("the rewarder node ended")
        for _ in range(3):
            since = len(run.lines)
            run.kill("replay_writer", signal.SIGUSR1)
            run.said("the replay_writer node ended by SIGUSR1", since)
        assert run.finish() == 1
    assert run.lines[-1].endswith("and the run with it")


def test_a_signal_during_start_up_leaves_no_traceback(trained):
    with train(trained, ENDLESS) as run:
        run.until(lambda: shared_memory(run.nodes().values()), "the first node")
        run.process.send_signal(signal.SIGINT)
        assert run.finish() == 130
    assert "Traceback" not in run.log


def test_the_coordinators_death_ends_the_run_by_name(trained):
    with train(trained, ENDLESS) as run:
        run.kill("coordinator")
        assert run.finish() == 1
    assert "error: the coordinator node ended by SIGKILL, and the run with it" in run.lines


def test_a_resume_that_changes_the_meaning_of_the_data_is_refused(trained):
    with train(trained, "robot.rate_hz=20") as run:
        assert run.finish() == 2
    (line,) = run.lines
    assert "robot.rate_hz" in line


def test_eval_and_run_use_the_policy_and_add_no_episode(trained):
    with Run("eval", trained, "episodes=2", "graph=true", "--json") as evaluation:
        with Run("run", trained, "episodes=1", "graph=true", "--json") as deployed:
            assert deployed.result()["outcomes"] == ["finished"]
        result = evaluation.result()
    assert result["episodes"] == 2
    assert {result["base_success"], result["success"]} <= {0, 0.5, 1}
    assert len(episode_paths(trained)) == EPISODES


@pytest.mark.parametrize("model", ["gen3_6dof", "gen3_lite"])
@pytest.mark.long
def test_the_other_arms_grip_and_lift(model, tmp_path):
    with train(tmp_path, f"robot.model={model}", "episodes=1") as run:
        run.result()
    episode = read_episode(*episode_paths(tmp_path))
    assert episode["meta"]["outcome"] == "finished"
    assert episode["joint_position"].shape[1] == 6
    assert episode["gripper"].min() < 0.6
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["robot"]["model"] == model


@pytest.mark.long
def test_a_full_disk_is_named_and_the_run_resumes(reference, tmp_path):
    def mount(*words: object) -> int:
        return subprocess.run(["mount", *map(str, words), tmp_path], capture_output=True).returncode

    if not shutil.which("mount") or mount("-t", "tmpfs", "-o", "size=64m", "tmpfs"):
        pytest.skip("mounting is not permitted")
    folder, ballast = tmp_path / "run", tmp_path / "ballast"
    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", tmp_path])
        run = stack.enter_context(train(folder))
        one_more_episode(run, folder)
        subprocess.run(["dd", "if=/dev/zero", f"of={ballast}", "bs=64K"], capture_output=True)
        assert run.finish() == 2
        errors = [line for line in run.lines if line.startswith("error: ")]
        assert errors and all("No space left on device" in line for line in errors)
        assert "Traceback" not in run.log
        ballast.unlink()
        assert differences(in_process(folder, EPISODES), reference) == []


def test_ros2_launch_starts_the_same_graph(tmp_path):
    pytest.importorskip("launch_ros")
    words = [word.replace("=", ":=") for word in SETTINGS[1:]]
    with Run(
        *words,
        "episodes:=2",
        f"run_dir:={tmp_path / 'run'}",
        program=("ros2", "launch", "rl_robot", "online_training.launch.py"),
        env={"ROS_LOG_DIR": str(tmp_path / "log")},
    ) as run:
        assert run.finish() == 0
    assert "Traceback" not in "\n".join(run.output)
    assert differences(tmp_path / "run", in_process(tmp_path / "reference", 2)) == []
