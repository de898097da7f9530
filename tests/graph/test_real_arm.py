"""`robot=kinova`, with the simulator standing in for the driver, under the driver's own names.

These tests may be run in a lab. So they need a network that is only loopback, and the stand-in
has a domain of its own, in which discovery stays on this machine.
"""

import json
import multiprocessing
import os
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml
from rl_msgs.srv import ResetScene
from trajectory_msgs.msg import JointTrajectory

from rl_robot.config.compose import compose
from rl_robot.config.reading import read_settings
from rl_robot.nodes import names
from rl_robot.workflows.graph import TUNING, reserve_graph
from rl_robot.workflows.job import VARIABLE, Job
from rl_robot.workflows.shared_memory import free_shared_memory
from tests.graph.evidence import episode_paths, sockets
from tests.graph.harness import QUICK, Probe, Run, until

pytestmark = pytest.mark.skipif(
    [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="a real arm may be in reach; 'make test' runs these on loopback alone",
)
LOOPBACK = "0100007F"


@dataclass(frozen=True)
class Lab:
    folder: Path
    variables: dict[str, str]
    """Those of the user's shell: no profile, and so the transports that a driver has."""

    def run(self, *words: object) -> Run:
        return Run(*words, env=self.variables)

    def on_the_arm(self, *words: object) -> Run:
        return self.run(*words, "robot=kinova", f"settings={self.folder / 'lab.yaml'}", "--json")

    @contextmanager
    def driver(self) -> Iterator[Run]:
        stored = read_settings(self.folder / "simulated" / "config.yaml")
        words = ["sim.realtime=true", "sim.camera_rate_hz=10"]
        job = Job("doctor", compose([*words, "sim.placement_m=0", "sim.placement_deg=0"], stored))
        with Run("node", "sim", env={**TUNING, **self.variables, VARIABLE: job.to_json()}) as sim:
            yield sim

    @contextmanager
    def probe(self) -> Iterator[Probe]:
        probe = Probe("/", self.variables)
        try:
            yield probe
        finally:
            probe.close()

    def apart(self, scenario: Callable[["Lab"], Any]) -> Any:
        """In a new process, whose probes have no profile from another test."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(scenario, self).result()


@pytest.fixture(scope="module")
def lab(untrained: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    folder = tmp_path_factory.mktemp("lab")
    shutil.copytree(untrained, folder / "simulated")
    shutil.copy(untrained / "demo.npz", folder)
    stored = read_settings(untrained / "config.yaml")
    settings = {
        "safety": {**stored["safety"], "state_timeout_s": 0.5},
        "camera": {"calibration": stored["camera"]["calibration"]},
        "task": {"plane_m": stored["task"]["plane_m"]},
    }
    (folder / "lab.yaml").write_text(yaml.safe_dump(settings))
    with reserve_graph(Job("doctor", compose([]))) as unused:
        variables = {"ROS_DOMAIN_ID": unused.network["ROS_DOMAIN_ID"]}
        variables |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
        yield Lab(folder, {**variables, "ROS_DISCOVERY_SERVER": ""})
    free_shared_memory()


def refusal(run: Run) -> str:
    with run:
        assert run.finish() == 2, run.log
    assert "ROS graph" not in run.log
    return run.lines[-1]


def test_a_real_arm_has_no_default_workspace(lab):
    assert "workspace" in refusal(lab.run("replay", lab.folder / "demo.npz", "robot=kinova"))


def test_training_needs_a_replay_first(lab, tmp_path):
    demo = shutil.copy(lab.folder / "demo.npz", tmp_path)
    words = ("train", f"demo={demo}", f"run_dir={tmp_path / 'run'}")
    assert "rl-robot replay" in refusal(lab.on_the_arm(*words))


def test_doctor_says_what_is_missing_without_a_driver(lab):
    with lab.run("doctor", "robot=kinova", "--json") as run:
        assert run.finish() == 1
    checks = {check["name"]: check for check in json.loads("".join(run.output))["checks"]}
    failed = {name for name, check in checks.items() if not check["ok"]}
    assert failed >= {"discovery", "joint states", "camera", "controllers", "gripper"}
    assert checks["ROS 2"]["ok"] and all(checks[name]["mend"] for name in failed)


def beside_the_driver(lab: Lab) -> dict[str, Any]:
    with lab.driver(), lab.probe() as probe:
        sent = probe.watch(JointTrajectory, names.TRAJECTORY)
        until(lambda: probe.node.count_publishers(names.JOINT_STATES), "the stand-in")
        folder = Path(shutil.copytree(lab.folder / "simulated", lab.folder / "beside"))
        with lab.run("train", *QUICK, "episodes=1000", f"run_dir={folder}") as run:
            run.until(lambda: episode_paths(folder))
            opened = sockets([run.process.pid, *run.nodes().values()])
            nodes = set(probe.node.get_node_names())
        with lab.on_the_arm("doctor") as run:
            run.finish()
        doctor = json.loads("".join(run.output))
        return {"sent": len(sent), "sockets": opened, "nodes": nodes, "doctor": doctor}


@pytest.fixture(scope="module")
def beside(lab: Lab) -> dict[str, Any]:
    return dict(lab.apart(beside_the_driver))


def test_doctor_passes_a_healthy_driver(beside):
    assert beside["doctor"]["ok"], beside["doctor"]


def test_a_simulated_run_sends_a_driver_nothing_and_opens_no_socket(beside):
    assert (beside["sent"], beside["sockets"]) == (0, [])
    assert beside["nodes"] == {"sim", "sim_driver", "probe"}


def replay_then_train(lab: Lab) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    demo, folder = lab.folder / "demo.npz", lab.folder / "real"
    with lab.driver(), lab.probe() as probe:
        sent = probe.watch(JointTrajectory, names.TRAJECTORY)
        with lab.on_the_arm("replay", demo, "robot.speed=1") as run:
            probe.attend(lambda: run.over)
            seen["replay"] = run.result()
        seen["ends"] = [list(sent[index].points[-1].positions) for index in (0, -1)]
        sent.clear()
        probe.call(ResetScene, names.RESET_SCENE, id=1)  # as the operator puts the cube back
        with lab.on_the_arm("train", f"demo={demo}", f"run_dir={folder}") as run:
            run.said("waiting for the operator")
            seen["second"] = refusal(lab.on_the_arm("replay", demo))
            seen["question"], seen["unconfirmed"] = probe.question().question, len(sent)
            seen["sockets"] = sockets([run.process.pid, *run.nodes().values()])
            probe.attend(lambda: len(sent) > 15 and any(sent[-1].points[0].velocities))
            os.killpg(run.process.pid, signal.SIGTSTP)
            seen["status"], seen["log"] = run.finish(), run.log
        seen["speed"] = max(np.abs(point.velocities).max() for m in sent for point in m.points)
        seen["last"] = sent[-1].points[-1].velocities
    return {**seen, "folder": folder}


@pytest.fixture(scope="module")
def session(lab: Lab) -> dict[str, Any]:
    return dict(lab.apart(replay_then_train))


def test_a_replay_sets_the_effort_thresholds(session):
    measured = json.loads(Path(session["replay"]["effort_file"]).read_text())
    safety = read_settings(session["folder"] / "config.yaml")["safety"]
    assert np.all(np.greater(safety["effort_max_nm"], measured["max_nm"]))
    assert np.all(np.less(safety["effort_min_nm"], measured["min_nm"]))
    assert np.all(np.less(safety["effort_max_nm"], [39] * 4 + [9] * 3))


def test_a_replay_puts_the_object_down_and_goes_home(session):
    first, last = np.array(session["ends"])
    assert np.abs(np.angle(np.exp(1j * (last - first)))).max() < 0.05


def test_nothing_moves_before_the_workspace_is_confirmed(session):
    assert session["unconfirmed"] == 0
    assert "0.65" in session["question"]


def test_it_starts_at_a_quarter_of_the_joints_speed(session):
    assert 0 < session["speed"] <= 0.25 * 0.8727


def test_it_listens_only_on_loopback(session):
    assert set(session["sockets"]) == {LOOPBACK}


def test_a_second_command_cannot_have_the_arm(session):
    assert "has the arm" in session["second"]


def test_ctrl_z_ends_the_run_with_the_arm_at_rest(session):
    assert session["status"] == 130 and "Traceback" not in session["log"]
    assert not any(session["last"])


def test_the_real_arm_is_never_inherited_from_a_stored_run(lab, session):
    assert "robot=kinova" in refusal(lab.run("train", f"run_dir={session['folder']}"))
