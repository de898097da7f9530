"""Outlives the command by a moment, however it ends, to remove Ray's processes and files."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
LONGEST_TEMP = 20
"""Ray's sockets lie deep in the folder, and a socket's path has at most 107 bytes."""


def main(channel: int) -> None:
    """Runs the relay until it ends, or standard input does."""
    told: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: told.append(number))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    parent = None if len(tempfile.gettempdirb()) <= LONGEST_TEMP else "/tmp"
    with tempfile.TemporaryDirectory(prefix="rl-ray-", dir=parent) as folder:
        try:
            # Not in the user's folder, which Ray would put on every worker's import path.
            relay = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.relay", str(channel)],
                stdin=subprocess.DEVNULL,
                pass_fds=[channel],
                cwd=folder,
            )
            os.close(channel)
            while not (told or select.select([sys.stdin], [], [], 0.2)[0]):
                if relay.poll() is not None:
                    break
        finally:
            _end_descendants()


def _end_descendants() -> None:
    """The children of each that dies become ours."""
    with suppress(ChildProcessError):
        while True:
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):
                    parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
                    if int(parent) == os.getpid():
                        os.kill(int(process.name), signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    main(int(sys.argv[1]))
