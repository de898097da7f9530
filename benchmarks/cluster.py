"""The rollout pool on Ray. Prints JSON.

python -m benchmarks.cluster nodes    a cluster that loses its nodes, one by one
python -m benchmarks.cluster speed    PPO's steps per second, in process and on one and two workers

`nodes` needs iproute2, and root or user namespaces. It makes a head with no CPUs and two nodes
with one each, on a network that has no way out and ends with it. The nodes' Python has neither
ROS nor rl_robot, and they can see neither the source nor the run folder.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.commands import rl_robot
from benchmarks.results import publish
from rl_robot.data.episode import Episode
from rl_robot.workflows.cluster.joining import unreported
from tests.workflows.pool_rig import command, descendants, named, until

CHECKOUT = Path(__file__).resolve().parents[1]
APART = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
"""Killing this command kills all that runs under it."""
LIMIT_S = 900
HEAD, ADDRESS = "192.0.2.1", "192.0.2.1:6379"
RAY = """
import os, ray._private.services, ray.scripts.scripts
ray._private.services.node_ip_address_from_perspective = lambda *_: "{address}"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
ray.scripts.scripts.main()
"""
"""`ray`. Even told its address, it and its children would try the route to a public DNS server."""
PENDULUM = ("method=ppo", "task=pendulum_no_velocity", "seed=100")
SPEEDS = {
    "pendulum_no_velocity": (*PENDULUM, "method.batch_steps=6400"),  # two waves
    "push": ("method=ppo", "task=push", "seed=100", "sim.tool_error_m=0"),
}


def python_without_ros(folder: Path) -> Path:
    """An environment of links to this one's libraries."""
    venv.create(folder, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    theirs = folder / ours.relative_to(sys.prefix)
    ros = (each for each in metadata.distributions(path=[str(ours)]) if is_ros(each.name))
    for name in set(os.listdir(ours)) - {file.parts[0] for each in ros for file in each.files}:
        (theirs / name).symlink_to(ours / name)
    python = folder / "bin" / "python"
    found = "any(map(importlib.util.find_spec, ['rclpy', 'rl_msgs', 'rl_robot']))"
    subprocess.run([python, "-I", "-c", f"import importlib.util; assert not {found}"], check=True)
    return python


def is_ros(distribution: str) -> bool:
    return distribution.replace("_", "-").startswith(("ros-", "rl-robot"))


class Cluster:
    """This process's network namespace is the head's. The nodes join it by a bridge."""

    def __init__(self, scratch: Path) -> None:
        self.own = scratch / "own"
        """A folder that no node can see."""
        self.own.mkdir()
        self._python = python_without_ros(scratch / "python")
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        os.environ["TMPDIR"] = str(self.own)
        self._env = os.environ | unreported(scratch) | {"RAY_worker_niceness": "0"}
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
            self._env.pop(name, None)
        ip("link set lo up", "link add lan type bridge", f"addr add {HEAD}/24 dev lan")
        ip("link set lan up")
        head = self._start(HEAD, "--head", "--num-cpus=0", "--include-dashboard=false")
        subprocess.run(head, env=self._env, cwd="/", stdout=sys.stderr, check=True)

    def add_node(self, number: int) -> subprocess.Popen[bytes]:
        address = f"192.0.2.{number}"
        hidden = [self.own, "/dev/shm", *(CHECKOUT / name for name in ("ros_ws", "configs", "sim"))]
        script = (
            'echo; read _; while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift\n'
            f"ip link set lo up; ip addr add {address}/24 dev wire; ip link set wire up\n"
            '"$@" >&2; echo; exec sleep infinity'
        )
        start = self._start(address, f"--address={ADDRESS}", "--num-cpus=1")
        node = subprocess.Popen(
            [*APART, "sh", "-ec", script, "sh", *hidden, "--", *start],
            env=self._env,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        node.stdout.readline()
        ip(f"link add to{number} type veth peer name wire netns {node.pid}")
        ip(f"link set to{number} master lan up")
        node.stdin.write(b"\n")
        node.stdin.close()
        if not node.stdout.readline():
            sys.exit(f"the node at {address} did not start")
        return node

    def _start(self, address: str, *options: str) -> list[Any]:
        quiet = ["--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=200000000"]
        start = [self._python, "-c", RAY.format(address=address), "start"]
        return [*start, f"--node-ip-address={address}", *quiet, *options]


def ip(*commands: str) -> None:
    for line in commands:
        subprocess.run(["ip", *line.split()], check=True)


def is_playing(node: subprocess.Popen[bytes]) -> bool:
    """Ray names a process for the call that it is in."""
    with suppress(OSError):
        return bool(named(descendants(node.pid), "ray::Actor.play"))
    return False


def updates(run: Path) -> list[dict[str, Any]]:
    text = (run / "metrics.jsonl").read_text() if (run / "metrics.jsonl").exists() else ""
    return [row for row in map(json.loads, text.split("\n")[:-1]) if row["kind"] == "update"]


def arm_is_alike(own: Path) -> bool:
    played = []
    for name, words in (("there", [f"ray.address={ADDRESS}"]), ("here", [])):
        rl_robot("collect", "--to", own / name, *SPEEDS["push"][1:], "episodes=4", *words)
        episodes = map(Episode.load, sorted((own / name).glob("episodes/*.npz")))
        played.append([{key: a.tobytes() for key, a in each.arrays.items()} for each in episodes])
    return len(played[0]) == 4 and played[0] == played[1]


def training_with_a_kill(own: Path, node: subprocess.Popen[bytes], steps: int) -> dict[str, Any]:
    words = ["pretrain", *PENDULUM, f"steps={steps}", "ray.environments=5"]
    there, here = own / "trained-there", own / "trained-here"
    arguments = command(*words, f"run_dir={there}", f"ray.address={ADDRESS}", "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **pipes) as run:
        until(lambda: run.poll() is not None or (len(updates(there)) >= 2 and is_playing(node)))
        node.kill()
        before = len(updates(there))
        printed, said = run.communicate()
    if run.returncode or before == len(rows := updates(there)):
        sys.exit(f"training failed, or ended before the kill:\n{said}")
    result = json.loads(printed)
    rl_robot(*words, f"run_dir={here}")
    weights = [[p.read_bytes() for p in run.glob("policy/*.safetensors")] for run in (there, here)]
    walls_s = [row["wall_seconds"] for row in rows[before - 1 :]]
    return {
        "killed_after_step": rows[before - 1]["step"],
        "steps": result["steps"],
        "workers_lost": said.count("a worker was lost"),
        "longest_batch_s": round(max(map(float.__sub__, walls_s[1:], walls_s)), 1),
        "first_batch_return": round(rows[0]["return"], 1),
        "return": round(result["return"], 1),
        "same_weights_as_in_process": bool(weights[0]) and weights[0] == weights[1],
    }


def with_no_node_left(own: Path, node: subprocess.Popen[bytes]) -> dict[str, Any]:
    words = ["pretrain", *PENDULUM, f"run_dir={own / 'stranded'}", f"ray.address={ADDRESS}"]
    with subprocess.Popen(command(*words, "ray.wait_s=20"), stderr=subprocess.PIPE) as run:
        until(lambda: run.poll() is not None or updates(own / "stranded"))
        node.kill()
        killed_s = time.monotonic()
        said = run.communicate()[1].decode()
    waited_s = round(time.monotonic() - killed_s, 1)
    return {"status": run.returncode, "after_s": waited_s, "said": said.splitlines()[-1]}


def nodes(scratch: Path, steps: int) -> dict[str, Any]:
    cluster = Cluster(scratch)
    first, second = cluster.add_node(2), cluster.add_node(3)
    return {
        "arm_episodes_as_in_process": arm_is_alike(cluster.own),
        "one_node_killed": training_with_a_kill(cluster.own, first, steps),
        "both_killed": with_no_node_left(cluster.own, second),
    }


def timed_batches(context: Any, batches: int) -> dict[str, float]:
    """Seconds a step: in all, of playing, and of this process's own work while playing."""
    from rl_robot.workflows.method_run import make_method

    play, spent = context.pool.play, {}

    def timed(*arguments: Any) -> list[Episode]:
        began_s, cpu_s = time.monotonic(), time.process_time()
        episodes = play(*arguments)
        spent["playing"] += time.monotonic() - began_s
        spent["receiving"] += time.process_time() - cpu_s
        return episodes

    context.pool.play, method, done = timed, make_method(context), 0
    for count in (1, batches):  # the first warms the workers up
        spent.update(playing=0.0, receiving=0.0)
        began_s, first = time.monotonic(), done
        for _ in range(count):
            done += method.update(done + 1)["steps"]
        spent["all"] = time.monotonic() - began_s
    return {key: seconds / (done - first) for key, seconds in spent.items()}


def speed(root: Path, words: Sequence[str], batches: int) -> dict[str, Any]:
    import torch

    from rl_robot.runs.folder import RunFolder
    from rl_robot.workflows.method import Context
    from rl_robot.workflows.method_job import method_config
    from rl_robot.workflows.method_set_up import create

    def silent(*_: object) -> None:
        pass

    torch.set_num_threads(1)
    root.mkdir()
    config, base, task_named = method_config("pretrain", [*words, "steps=10000000"], root)
    config, costs = create(config, folder := RunFolder(root), base, task_named, silent), {}
    for name, workers in (("in_process", 0), ("one_worker", 1), ("two_workers", 2)):
        config = replace(config, ray=replace(config.ray, workers=workers))
        with closing(Context(config, folder, silent)) as context:
            costs[name] = timed_batches(context, batches)
    one = costs["one_worker"]
    serial = 1 - (one["playing"] - one["receiving"]) / one["all"]
    return {
        "training_steps_per_s": {name: round(1 / each["all"]) for name, each in costs.items()},
        "playing_steps_per_s": {name: round(1 / each["playing"]) for name, each in costs.items()},
        "serial_share": round(serial, 3),
        "expected_speed_up": {n: round(1 / (serial + (1 - serial) / n), 1) for n in (2, 4, 12, 48)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["nodes", "speed"])
    parser.add_argument("--steps", type=int, default=20000, help="of training, for nodes")
    parser.add_argument("--batches", type=int, default=2, help="to time, for speed")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        if os.getpid() != 1:
            parser.error("--inside is for the namespaces that this script makes")
        return publish(nodes(options.inside, options.steps), options.out)
    with TemporaryDirectory(prefix="rl-", dir="/tmp") as scratch:  # short, for Ray's sockets
        if options.what == "speed":
            cases = SPEEDS.items()
            result = {n: speed(Path(scratch, n), words, options.batches) for n, words in cases}
            return publish(result, options.out)
        apart = [
            *APART,
            *["--map-root-user"] * bool(os.geteuid()),
            sys.executable,
            *sys.orig_argv[1:],
        ]
        env = os.environ | {"OMP_NUM_THREADS": "1"}  # as the workers have it
        sys.exit(subprocess.run([*apart, "--inside", scratch], env=env, timeout=LIMIT_S).returncode)


if __name__ == "__main__":
    main()
