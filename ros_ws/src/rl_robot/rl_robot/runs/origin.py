"""A run's `origin.json`: the code that it ran, and the runs that it was forked from."""

import hashlib
import json
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from rl_robot.config.resources import resource
from rl_robot.data.files import reading, write_atomically
from rl_robot.runs.folder import RunFolder

SOURCE = ("ros_ws/src", "configs", "sim", "launch", "pyproject.toml", "constraints.txt")
NEW_SOURCE = (".py", ".yaml", ".xml", ".msg", ".srv")
"""The files that count though git does not know them yet. Others may be a lab's private data."""


def read(folder: RunFolder) -> dict[str, list[Any]]:
    """`code` has an entry for each version that has trained it; `parents` is nearest first."""
    with reading(folder.origin):
        stored = {**json.loads(folder.origin.read_bytes())} if folder.origin.exists() else {}
        return {key: [*map(dict, stored.get(key, ()))] for key in ("code", "parents")}


def record_parent(folder: RunFolder, parent: RunFolder, at: str, checkpoint: bytes) -> None:
    nearest = {"run": str(parent.root), "at": at, "sha256": hashlib.sha256(checkpoint).hexdigest()}
    _write(folder, read(folder) | {"parents": [nearest, *read(parent)["parents"]]})


def record_code(folder: RunFolder) -> None:
    version, commit = _installed()
    changes, root = b"", resource()
    if (root / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            commit, changes = _checked_out(root)
    name = f"code/{hashlib.sha256(changes).hexdigest()[:12]}.diff" if changes else None
    entry, origin = {"version": version, "commit": commit, "changes": name}, read(folder)
    if origin["code"][-1:] != [entry]:
        if name:
            write_atomically(folder.root / name, changes)
        _write(folder, origin | {"code": [*origin["code"], entry]})


def _installed() -> tuple[str, str | None]:
    """The version, and the commit if it was installed from a git URL."""
    try:
        package = metadata.distribution("rl-robot")
    except metadata.PackageNotFoundError:  # colcon's build leaves none
        return "unknown", None
    url = json.loads(package.read_text("direct_url.json") or "{}")
    return package.version, url.get("vcs_info", {}).get("commit_id")


def _checked_out(root: Path) -> tuple[str, bytes]:
    def git(*words: str, check: bool = True) -> bytes:
        command = ["git", "--no-optional-locks", "-C", str(root), *words]
        return subprocess.run(command, capture_output=True, check=check, timeout=20).stdout

    diff = ("diff", "--no-ext-diff", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
    changes = git(*diff, "HEAD", "--", *SOURCE)
    unknown = git("ls-files", "-z", "--others", "--exclude-standard", "--", *SOURCE)
    for path in unknown.decode(errors="surrogateescape").split("\0"):
        if path.endswith(NEW_SOURCE):
            changes += git(*diff, "--no-index", "--", "/dev/null", path, check=False)
    return git("rev-parse", "HEAD").decode().strip(), changes


def _write(folder: RunFolder, origin: dict[str, list[Any]]) -> None:
    write_atomically(folder.origin, json.dumps(origin, indent=1).encode())
