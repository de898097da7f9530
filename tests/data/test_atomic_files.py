import resource
import signal
import subprocess
import sys
import time

import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.files import write_atomically

KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from rl_robot.data.files import replacing

with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_bytes(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
COMMIT_FOR_EVER = """
import itertools, pathlib, sys
import numpy as np
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import REQUIRED, Episode

dataset = Dataset(pathlib.Path(sys.argv[1]))
for index in itertools.count(len(dataset)):
    dataset.commit(Episode(dict.fromkeys(REQUIRED, np.zeros(20_000)), {"index": index}))
    print(index, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "checkpoints" / "learner.pt"
    write_atomically(path, b"earlier")
    return path


def test_a_kill_keeps_the_earlier_file_and_the_next_write_tidies_up(path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert path.read_bytes() == b"earlier"
    write_atomically(path, b"later")
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: b"later"}


def test_a_full_disk_is_named_and_keeps_the_earlier_file(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write .*learner\.pt: File too large"):
            write_atomically(path, bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: b"earlier"}


def test_kills_among_saves_lose_no_committed_episode_and_leave_none_unreadable(tmp_path):
    command = [sys.executable, "-c", COMMIT_FOR_EVER, tmp_path]
    for delay_s in (0, 0.001, 0.002, 0.005, 0.011):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            first = writer.stdout.readline()
            time.sleep(delay_s)
            writer.kill()
            last_committed = int((first + writer.stdout.read()).split()[-1])
        indices = [episode.meta["index"] for episode in Dataset(tmp_path)]
        assert indices == list(range(len(indices)))
        assert last_committed in indices
