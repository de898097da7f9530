"""What runs keep in /dev/shm: their claims, and the ports and segments of Fast DDS.

Only the standard library is imported, since a launch file loads this under ROS's own Python.
"""

import fcntl
import os
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from rl_robot.config.resources import resource

SHARED_MEMORY = Path("/dev/shm")
SEGMENT = re.compile(r"fastrtps_(port\d+|[0-9a-f]+)|rl_robot-profile-[0-9a-f]+")
PORT = "fastrtps_port"
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
SETTLED_S = 1.0
NODE_SLOTS = range(40, 110)
"""A domain has 120 pairs of ports. Other programs fill them from the first, and a clash goes up."""


def claim(name: object, held: ExitStack) -> bool:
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


def take_fresh_ports() -> None:
    """Gives this process a copy of our profile, with ports that no node has had lately.

    Left alone, Fast DDS gives a killed node's ports to its successor. But the other nodes may
    keep the dead one's queue open and write to it for ever, and the successor then hears nothing.
    """
    profile = Path(os.environ.get(PROFILE, ""))
    if profile.parent != resource("configs", "dds"):
        return
    with (SHARED_MEMORY / f"rl_robot-starts-{os.getuid()}").open("ab", buffering=0) as tally:
        tally.write(b".")  # appending is atomic, so each process gets a count of its own
        shift = 2 * NODE_SLOTS[tally.tell() % len(NODE_SLOTS)]
    text = re.sub(r"(?<=<offsetd\d>)\d+", lambda n: str(int(n[0]) + shift), profile.read_text())
    # It is named and locked as a marker is, so that it is freed once this process has ended.
    copy = SHARED_MEMORY / f"rl_robot-profile-{os.urandom(8).hex()}_el"
    fcntl.flock(os.open(copy, os.O_CREAT | os.O_EXCL, 0o644), fcntl.LOCK_EX)
    copy.write_text(text)
    os.environ[PROFILE] = str(copy)


def free_shared_memory(domain: int | None = None) -> None:
    """Removes what dead Fast DDS processes left: their segments, and an idle domain's ports.

    A living process may still write to a dead one's port. So the other ports, some of which all
    domains share, go only once no process is left.
    """
    names = {found[0] for name in os.listdir(SHARED_MEMORY) if (found := SEGMENT.search(name))}
    ports = {name for name in names if name.startswith(PORT)}
    alive = [not _free(name) for name in names - ports]
    for port in ports:
        if (int(port.removeprefix(PORT)) - 7400) // 250 == domain:
            _free(port, settled_s=0)
        elif not any(alive) or _half_made(port):
            _free(port)


def free_after_run(domain: int | None = None) -> None:
    """A node that had only just started leaves a marker that is too young to be judged."""
    made_s = 0.0
    for marker in SHARED_MEMORY.glob("*_el"):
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
