import fcntl
import os

import pytest

from rl_robot.workflows import shared_memory

DISCOVERY_PORT = "fastrtps_port37400"  # of domain 120
SEGMENT = "fastrtps_0123456789abcdef"


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_memory, "SHARED_MEMORY", tmp_path)
    return tmp_path


def leave(memory, name, size=0):
    (path := memory / name).write_bytes(bytes(size))
    os.utime(path, (0, 0))
    return path


@pytest.mark.parametrize("domain", [120, None])
def test_a_port_that_a_kill_left_half_made_goes_and_a_living_nodes_files_stay(memory, domain):
    leave(memory, DISCOVERY_PORT, 1)
    leave(memory, f"sem.{DISCOVERY_PORT}_mutex", 32)
    kept = [leave(memory, name, 100) for name in (SEGMENT, f"{SEGMENT}_el", "fastrtps_port7002")]
    with kept[1].open() as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        shared_memory.free_shared_memory(domain)
    assert sorted(memory.iterdir()) == sorted(kept)


def test_what_has_no_marker_goes_once_nobody_lives_but_not_while_it_is_being_made(memory):
    leave(memory, SEGMENT, 100)
    leave(memory, DISCOVERY_PORT, 100)
    shared_memory.free_shared_memory()
    assert not list(memory.iterdir())
    (memory / DISCOVERY_PORT).write_bytes(b"\0")
    shared_memory.free_shared_memory()
    assert (memory / DISCOVERY_PORT).exists()
