"""An environment that misbehaves on request, and ways to look at a pool's processes."""

import logging
import os
import signal
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.stepping import Spaces, Step

DIES_ONCE, DIES, REFUSES, BREAKS, WARNS, WAITS = range(10**6, 10**6 + 6)
"""Seeds."""
SPACES = Spaces((2,), -np.ones(2), np.ones(2))


class Drift:
    """Its episodes differ in length. It notes each one's seed and process in `folder`."""

    low, high = SPACES.low, SPACES.high

    def __init__(self, folder):
        self._folder = Path(folder)

    def reset(self, seed):
        before = [noted for noted, _ in played(self._folder)] if seed == DIES_ONCE else []
        with open(self._folder / "played", "a") as notes:
            notes.write(f"{seed} {os.getpid()}\n")
        if seed == DIES or (seed == DIES_ONCE and seed not in before):
            os.kill(os.getpid(), signal.SIGKILL)
        if seed == REFUSES:
            raise UserError("the table is missing")
        if seed == BREAKS:
            raise KeyError("a bug")
        if seed == WARNS:
            logging.getLogger("rl_robot.drift").warning("the table wobbles")
        if (self._folder / "slow").exists():
            time.sleep(0.2)
        if seed == WAITS:
            until((self._folder / "go").exists)
        self._at, self._left = np.random.default_rng(seed).normal(size=2), 1 + seed % 7
        return self._at

    def step(self, action):
        self._at, self._left = self._at + action, self._left - 1
        return Step(self._at, float(self._at[0]), False, not self._left)


def drift(folder):
    """The words for it."""
    scene = [f"task.scene._target_={__name__}.Drift", f"+task.scene.folder={folder}"]
    return ["env=drift", "task.name=drift", *scene]


def pool_of(folder, *words):
    from rl_robot.workflows.pool import Pool

    words = [*drift(folder), "ray.environments=3", "ray.wait_s=600", *words]
    return closing(Pool(compose(words), None))


def played(folder):
    """Each episode's seed and process. Seed 0 is also how a worker first looks at its spaces."""
    lines = (folder / "played").read_text().splitlines() if (folder / "played").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def until(condition, limit_s=180):
    deadline_s = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.05)


def processes():
    """The parent of each that is running."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(path.name)] = int(parent)
    return parents


def descendants(root):
    parents, found = processes(), {root}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {root}


def named(pids, word):
    """Some of Ray's processes last only a moment."""
    found = []
    for pid in pids:
        with suppress(OSError):
            found += [pid] * (word.encode() in Path(f"/proc/{pid}/cmdline").read_bytes())
    return found


def scratch_of(pids):
    (relay,) = named(pids, "cluster.relay")
    return Path(f"/proc/{relay}/cwd").resolve()


def listening(pids):
    """The addresses of their TCP listeners and UDP sockets."""
    from ipaddress import ip_address

    theirs, found = set(), []
    for descriptor in (path for pid in pids for path in Path(f"/proc/{pid}/fd").glob("*")):
        with suppress(OSError):
            theirs.add(os.readlink(descriptor))
    for table in filter(
        Path.exists, map(Path("/proc/net").joinpath, ("tcp", "tcp6", "udp", "udp6"))
    ):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{row[9]}]" in theirs and (row[3] == "0A" or "udp" in table.name):
                words = np.frombuffer(bytes.fromhex(row[1].partition(":")[0]), ">u4")
                address = ip_address(words.astype("=u4").tobytes())
                found.append(getattr(address, "ipv4_mapped", None) or address)
    return found


def command(*words):
    return [sys.executable, "-m", "rl_robot", *map(str, words)]
