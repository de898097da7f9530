"""The nodes of a job and the environment that confines them, for both launchers.

Only the standard library is imported, since a launch file loads this under ROS's own Python.
"""

import fcntl
import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rl_robot.config.errors import UserError
from rl_robot.config.resources import resource
from rl_robot.workflows.job import VARIABLE, Job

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
SHARED_MEMORY = Path("/dev/shm")
SEGMENT = re.compile(r"fastrtps_(port\d+|[0-9a-f]+)")
PORT = "fastrtps_port"
SETTLED_S = 1.0
FAST_DDS = "rmw_fastrtps_cpp"
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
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
            free = (d for d in SIMULATION_DOMAINS if str(d) != user_domain and _claim(d, held))
            if (domain := next(free, None)) is None:
                raise UserError(f"{len(SIMULATION_DOMAINS)} simulated runs are running already")
            free_shared_memory(domain)
            held.callback(_free_after_run, domain)
            namespace = f"/sim_{domain}"
            network = {"ROS_DOMAIN_ID": str(domain), **_confinement("simulation")}
        else:
            if job.verb != "doctor" and not _claim(f"arm-{user_domain}", held):
                raise UserError(f"another rl-robot command has the arm in ROS domain {user_domain}")
            free_shared_memory()
            held.callback(_free_after_run)
            namespace, network = "/", _hardware_network(job)
        if job.writes:
            held.callback(_remove_torn_videos, job.folder.root)
        environment = {**TUNING, **network, VARIABLE: job.to_json()}
        if network:  # each of these would override the profile
            environment |= {"ROS_LOCALHOST_ONLY": "", "ROS_DISCOVERY_SERVER": ""}
            environment |= {"ROS_STATIC_PEERS": "", "FASTDDS_DEFAULT_PROFILES_FILE": ""}
        yield Graph(_nodes(job), namespace, network, environment)


def free_shared_memory(domain: int | None = None) -> None:
    """Removes what dead Fast DDS processes left: their segments, and an idle domain's ports.

    A living process may still write to a dead one's port, which its successor will take over.
    So the other ports, some of which all domains share, go only once no process is left.
    """
    names = {found[0] for name in os.listdir(SHARED_MEMORY) if (found := SEGMENT.search(name))}
    ports = {name for name in names if name.startswith(PORT)}
    alive = [not _free(name) for name in names - ports]
    for port in ports:
        if (int(port.removeprefix(PORT)) - 7400) // 250 == domain:
            _free(port, settled_s=0)
        elif not any(alive) or _half_made(port):
            _free(port)


def _free_after_run(domain: int | None = None) -> None:
    """A node that had only just started leaves a marker that is too young to be judged."""
    made_s = 0.0
    for marker in SHARED_MEMORY.glob("fastrtps_*_el"):
        with suppress(OSError):
            made_s = max(made_s, marker.stat().st_mtime)
    time.sleep(min(SETTLED_S, max(0.0, made_s + SETTLED_S - time.time())))
    free_shared_memory(domain)


def _free(name: str, settled_s: float = SETTLED_S) -> bool:
    """A living owner holds a lock on a marker beside its segment, or is about to if it is new."""
    files = (name, f"sem.{name}_mutex", f"{name}_el", f"{name}_sl")
    with suppress(OSError), ExitStack() as held:
        paths = [path for file in files if (path := SHARED_MEMORY / file).exists()]
        markers = [path for path in paths if path.name in files[2:]]
        if all(time.time() - path.stat().st_mtime >= settled_s for path in markers or paths):
            for marker in markers:
                fcntl.flock(held.enter_context(marker.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in paths:
                path.unlink(missing_ok=True)
            return True
    return False


def _half_made(port: str) -> bool:
    """A kill can leave a port with no size yet. Fast DDS can neither open nor replace that one."""
    with suppress(OSError):
        return (SHARED_MEMORY / port).stat().st_size <= 1
    return False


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


def _claim(name: object, held: ExitStack) -> bool:
    """Locks a name among all who share this machine's shared memory, whichever user they are."""
    path = SHARED_MEMORY / f"rl_robot-{name}.lock"
    with suppress(FileExistsError):
        path.touch(0o644, exist_ok=False)
    try:
        file = path.open()
    except PermissionError:
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return False
    held.enter_context(file)
    return True
