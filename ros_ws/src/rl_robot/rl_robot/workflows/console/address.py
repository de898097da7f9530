"""Where a run's console listens. Its token is kept in a private folder, never with the run."""

import dataclasses
import hashlib
import json
import os
import secrets
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rl_robot.config.errors import UserError
from rl_robot.data.files import writing

FOLDER_VARIABLE = "RL_ROBOT_RUNTIME_DIR"


@dataclass(frozen=True)
class Address:
    key: str
    """The same for every start of one run's console node."""
    launcher: str
    """The process that starts the nodes. The run lives as long as it does."""
    title: str
    run_dir: str
    token: str
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.token}/"

    def save(self) -> None:
        path = _folder() / f"{self.key}.json"
        draft = path.with_suffix(".draft")
        with writing(path):
            draft.touch(0o600)
            draft.write_text(json.dumps(dataclasses.asdict(self)))
            draft.replace(path)


def claim(job: str, title: str, run_dir: str | None, port: int) -> Address:
    """The address that this node had before a restart, or else a new one."""
    launcher = _identity(os.getppid())
    key = hashlib.sha256(f"{launcher} {job}".encode()).hexdigest()[:16]
    folder = str(Path(run_dir).resolve()) if run_dir else ""
    fresh = Address(key, launcher, title, folder, secrets.token_hex(16), port)
    return next((address for address in _live() if address.key == key), fresh)


def find(run_or_url: str | None) -> str:
    """The URL of a run folder's console, or with no name of the user's one live run."""
    if run_or_url and "://" in run_or_url:
        return run_or_url
    live = _live()
    wanted = run_or_url and str(Path(run_or_url).resolve())
    matches = [address for address in live if not wanted or address.run_dir == wanted]
    if len(matches) == 1:
        return matches[0].url
    names = "; ".join(f"{a.title if matches else a.run_dir or a.title}: {a.url}" for a in live)
    if matches:
        raise UserError(f"several runs are live, so name one by its folder or URL: {names}")
    raise UserError(
        f"no run of yours has a console{f' in {run_or_url}' if run_or_url else ''}; "
        + (f"these do: {names}" if live else "start one with operator=true or console.always=true")
    )


def _live() -> list[Address]:
    """Also removes the files of runs that have ended."""
    found = []
    for path in sorted(_folder().glob("*.json")):
        with suppress(OSError, ValueError, TypeError):
            address = Address(**json.loads(path.read_text()))
            if _identity(int(address.launcher.split()[0])) == address.launcher:
                found.append(address)
            else:
                path.unlink()
    return found


def _identity(pid: int) -> str:
    """With its start time, since process ids are reused."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return f"{pid} ended"
    return f"{pid} {'ended' if fields[0] == b'Z' else int(fields[19])}"


def _folder() -> Path:
    """Not XDG_RUNTIME_DIR, which differs between logins and goes with the last of them."""
    folder = Path(os.environ.get(FOLDER_VARIABLE) or f"/tmp/rl_robot-{os.getuid()}") / "consoles"
    for path in (folder.parent, folder):
        with writing(path), suppress(FileExistsError):
            path.mkdir(0o700)
        found = path.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            raise UserError(f"{path} is not a folder of yours alone: set {FOLDER_VARIABLE} to one")
    return folder
