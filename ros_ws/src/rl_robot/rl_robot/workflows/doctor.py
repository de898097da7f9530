"""Checks a set-up, and says how to mend what fails. It never moves the arm."""

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rl_robot.config.compose import compose
from rl_robot.config.errors import Reported
from rl_robot.workflows.checks import Check, check
from rl_robot.workflows.graph import reserve_graph
from rl_robot.workflows.job import Job
from rl_robot.workflows.runner import run_graph

REINSTALL = "run 'make install' in the checkout, or install the package again"
LEAVE = "; import os, sys; sys.stdout.flush(); os._exit(0)"
"""Taking torch down again would take half a second."""
PROBES = {
    "ROS 2": (
        "import rclpy.experimental, rl_msgs.srv, control_msgs.action, controller_manager_msgs.srv,"
        " example_interfaces.srv; print(rclpy.get_rmw_implementation_identifier())",
        f"{REINSTALL}; on a ROS 2 install, source it first and bring it up to date",
    ),
    "libraries": (
        "import av, cv2, rl_robot.rewards.transport; print('OpenCV', cv2.__version__)",
        REINSTALL,
    ),
    "torch": ("import torch; print(torch.__version__)", REINSTALL),
    "rendering": (
        "from rl_robot.config.compose import compose; from rl_robot.sim.world import World;"
        " assert World(compose([])).frame().image.std() > 5, 'the picture is blank';"
        " print('works')",
        "run 'sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri', and unset MUJOCO_GL",
    ),
}


def examine(words: Sequence[str]) -> list[Check]:
    config = compose(words)
    names = [name for name in PROBES if config.simulated or name != "rendering"]
    with ThreadPoolExecutor() as pool:
        checks = list(pool.map(_probe, names))
    if all(done["ok"] for done in checks):
        job = Job("doctor", replace(config, sim=replace(config.sim, realtime=True)))
        try:
            with reserve_graph(job) as graph:
                checks += run_graph(graph)["checks"]
        except Reported:
            checks.append(check("graph", False, "a node failed", "see its message above"))
    return checks


def _probe(name: str) -> Check:
    """In a process of its own, since a broken library can take the interpreter down."""
    code, mend = PROBES[name]
    command = [sys.executable, "-P", "-c", code + LEAVE]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    return check(name, done.returncode == 0, lines[-1] if lines else "it crashed", mend)
