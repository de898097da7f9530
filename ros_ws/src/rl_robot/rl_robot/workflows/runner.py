"""Starts a graph's nodes as processes and keeps them running, where `ros2 launch` is not used."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rl_robot.config.errors import USER_ERROR_STATUS, Reported
from rl_robot.workflows.graph import LEADER, Graph
from rl_robot.workflows.shared_memory import free_shared_memory

MAX_CRASHES = 3
"""So many of one node, within `CRASH_WINDOW_S`, end the run. A kill is not a crash."""
CRASH_WINDOW_S = 120.0
KILLS = (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT)
GRACE_S = 5.0

_log = logging.getLogger(__name__)


def run_graph(graph: Graph) -> dict[str, Any]:
    """Returns what the leading node prints. No process is left, however it ends."""
    crashes_s: dict[str, list[float]] = defaultdict(list)
    if graph.real:  # Ctrl-Z would suspend this process alone, and leave the arm moving
        signal.signal(signal.SIGTSTP, lambda *_: signal.raise_signal(signal.SIGINT))
    with running(graph) as processes:
        leader = processes[LEADER]
        while True:
            with suppress(subprocess.TimeoutExpired):
                output = leader.communicate(timeout=0.05)[0]
                if leader.returncode:
                    _note_death(LEADER, leader.returncode, last=True)
                return dict(json.loads(output))
            for name, process in processes.items():
                if name != LEADER and (status := process.poll()) is not None:
                    now_s = time.monotonic()
                    crashes_s[name] += [now_s] * (status not in KILLS)
                    recent = sum(now_s - at_s < CRASH_WINDOW_S for at_s in crashes_s[name])
                    _note_death(name, status, last=recent >= MAX_CRASHES)
                    free_shared_memory()
                    processes[name] = _spawn(graph, name)


@contextmanager
def running(graph: Graph) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    _log.info(graph.describe())
    processes: dict[str, subprocess.Popen[bytes]] = {}
    try:
        for name in graph.nodes:
            processes[name] = _spawn(graph, name)
        yield processes
    finally:
        _stop(list(processes.values()))


def _spawn(graph: Graph, name: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "rl_robot", "node", name]
    return subprocess.Popen(
        [*command, "--ros-args", "-r", f"__ns:={graph.namespace}"],
        env={**os.environ, **graph.environment, "RL_ROBOT_PARENT": str(os.getpid())},
        stdin=None if name == LEADER else subprocess.DEVNULL,
        stdout=subprocess.PIPE if name == LEADER else subprocess.DEVNULL,
        # A Ctrl-C reaches this process alone, which ends the nodes in turn. The leader needs a
        # session, to read the terminal; the rest share one, within which the learner can yield.
        start_new_session=name == LEADER,
        process_group=None if name == LEADER else 0,
    )


def _note_death(name: str, status: int, *, last: bool) -> None:
    if status == USER_ERROR_STATUS:
        raise Reported(status)
    how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
    if last:
        _log.error(f"the {name} node ended {how}, and the run with it")
        raise Reported(1)
    _log.warning(f"the {name} node ended {how}; starting it again")


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + GRACE_S
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0.0, deadline - time.monotonic()))
    for process in processes:
        process.kill()
        process.wait()
