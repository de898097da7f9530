"""What a run leaves behind, read without the project's own readers."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def episode_paths(run_dir: Path) -> list[Path]:
    return sorted(run_dir.glob("episodes/[!.]*.npz"))


def read_episode(path: Path) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as file:
        return {**file, "meta": json.loads(str(file["meta"]))}


def differences(run_dir: Path, reference: Path) -> list[str]:
    """Where two runs' episodes and policies are not the same to the last bit."""
    ours, theirs = episode_paths(run_dir), episode_paths(reference)
    found = [] if len(ours) == len(theirs) else [f"{len(ours)} episodes, not {len(theirs)}"]
    for path, other in zip(ours, theirs, strict=False):
        a, b = read_episode(path), read_episode(other)
        if keys := [key for key in sorted({*a, *b}) if not np.array_equal(a.get(key), b.get(key))]:
            found.append(f"{path.name}: {', '.join(keys)}")
    for other in reference.glob("policy/*.safetensors"):
        if (run_dir / "policy" / other.name).read_bytes() != other.read_bytes():
            found.append(other.name)
    return found


def _open_files(pid: int) -> set[str]:
    links = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                links.add(str(descriptor.readlink()))
    return links


def shared_memory(pids: Iterable[int]) -> set[tuple[str, int]]:
    """The path and inode of each Fast DDS file that these processes own, by holding its marker.

    The ports from 7000 are left out: all domains share them, so any other run may keep them.
    """
    found = set()
    for link in (link for pid in pids for link in _open_files(pid)):
        if owned := re.fullmatch(r"(/dev/shm/fastrtps_(?!port7[0-3]\d\d_)\w+)_el", link):
            with suppress(FileNotFoundError):
                found.add((owned[1], Path(owned[1]).stat().st_ino))
    return found


def still_there(files: Iterable[tuple[str, int]]) -> list[str]:
    left = []
    for path, inode in files:
        with suppress(FileNotFoundError):
            left += [path] * (Path(path).stat().st_ino == inode)
    return sorted(left)


def sockets(pids: Iterable[int]) -> list[str]:
    """The local address, in the kernel's hexadecimal, of each IP socket of these processes."""
    found = []
    for pid in pids:
        links = _open_files(pid)
        for table in Path(f"/proc/{pid}/net").glob("[tu][cd]p*"):
            rows = [line.split() for line in table.read_text().splitlines()[1:]]
            found += [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in links]
    return found
