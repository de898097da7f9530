"""The nodes of a job and the environment that confines them, for both launchers.

Only the standard library is imported, since a launch file loads this under ROS's own Python.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rl_robot.config.errors import UserError
from rl_robot.config.resources import resource
from rl_robot.workflows.job import VARIABLE, Job
from rl_robot.workflows.shared_memory import PROFILE, claim, free_after_run, free_shared_memory

LEADER = "coordinator"
"""The job is over when this node ends. Any other that dies is started again."""
EPISODE_NODES = ("policy", "arm", "camera", "rewarder")
NODES = {
    "train": (*EPISODE_NODES, "learner", "replay_writer"),
    "record": ("policy", "arm", "camera", "bag_writer"),
    "teach": ("policy", "arm", "camera"),
    "calibrate": ("arm", "camera"),
    "script": ("arm", "camera"),
    "doctor": (),
}
SIMULATION_DOMAINS = range(120, 220)
FAST_DDS = "rmw_fastrtps_cpp"
TUNING = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Without these, malloc maps and unmaps the memory of every frame.
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "268435456",
}


@dataclass(frozen=True)
class Graph:
    nodes: list[str]
    namespace: str
    network: dict[str, str]
    """The variables that another ROS program needs, to see this graph."""
    environment: dict[str, str]

    @property
    def real(self) -> bool:
        return self.namespace == "/"

    def describe(self) -> str:
        variables = " ".join(f"{key}={shlex.quote(value)}" for key, value in self.network.items())
        return f"ROS graph in {self.namespace}, with {variables or 'your ROS settings'}"


@contextmanager
def reserve_graph(job: Job) -> Iterator[Graph]:
    """Holds a domain for a simulated job, or the one real arm of the user's domain."""
    user_domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    with ExitStack() as held:
        if job.config.simulated:
            free = (d for d in SIMULATION_DOMAINS if str(d) != user_domain and claim(d, held))
            if (domain := next(free, None)) is None:
                raise UserError(f"{len(SIMULATION_DOMAINS)} simulated runs are running already")
            free_shared_memory(domain)
            held.callback(free_after_run, domain)
            namespace = f"/sim_{domain}"
            network = {"ROS_DOMAIN_ID": str(domain), **_confinement("simulation")}
        else:
            if job.verb != "doctor" and not claim(f"arm-{user_domain}", held):
                raise UserError(f"another rl-robot command has the arm in ROS domain {user_domain}")
            free_shared_memory()
            held.callback(free_after_run)
            namespace, network = "/", _hardware_network(job)
        if job.writes:
            held.callback(_remove_torn_videos, job.folder.root)
        environment = {**TUNING, **network, VARIABLE: job.to_json()}
        if network:  # each of these would override the profile
            environment |= {"ROS_LOCALHOST_ONLY": "", "ROS_DISCOVERY_SERVER": ""}
            environment |= {"ROS_STATIC_PEERS": "", "FASTDDS_DEFAULT_PROFILES_FILE": ""}
        yield Graph(_nodes(job), namespace, network, environment)


def _remove_torn_videos(run_dir: Path) -> None:
    """Any other write that a kill cuts short is made again, and reclaims its temporary file."""
    with suppress(OSError):
        for path in run_dir.glob("*/.*.mp4.tmp"):
            path.unlink()


def _nodes(job: Job) -> list[str]:
    if job.verb == "play":  # nothing that could take a bag's commands
        return [LEADER]
    nodes = ["sim"] if job.config.simulated else []
    nodes += NODES.get(job.verb, EPISODE_NODES)
    if job.config.log.bag and "policy" in nodes and "bag_writer" not in nodes:
        nodes += ["bag_writer"]
    if job.verb != "doctor" and (job.config.operator or job.config.console.always):
        nodes += ["console", "teleop"]
    return nodes if job.verb == "script" else [*nodes, LEADER]


def _hardware_network(job: Job) -> dict[str, str]:
    if job.config.robot.network:
        return {}
    if os.environ.get("RMW_IMPLEMENTATION", FAST_DDS) not in ("", FAST_DDS):
        return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    return _confinement("hardware")


def _confinement(profile: str) -> dict[str, str]:
    return {
        "RMW_IMPLEMENTATION": FAST_DDS,
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        PROFILE: str(resource("configs", "dds", f"{profile}.xml")),
    }
