import shutil
import subprocess

import pytest

from rl_robot.runs import origin
from rl_robot.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(root, *words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-C", root, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_the_commit_and_the_stored_changes_give_the_code_back(tmp_path, monkeypatch):
    checkout, run = tmp_path / "checkout", RunFolder(tmp_path / "run")
    (configs := checkout / "configs").mkdir(parents=True)
    (configs / "old.yaml").write_text("a: 1\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(checkout, *words)
    monkeypatch.setattr(origin, "resource", lambda: checkout)
    origin.record_code(run)
    origin.record_code(run)
    (configs / "old.yaml").write_text("a: 2\n")
    (configs / "new one.yaml").write_text("b: 3\n")
    (configs / "secret.txt").write_text("hunter2\n")
    origin.record_code(run)
    clean, changed = origin.read(run)["code"]
    assert clean["commit"] == changed["commit"] == git(checkout, "rev-parse", "HEAD")
    assert clean["changes"] is None
    git(checkout, "stash", "--include-untracked")
    git(checkout, "apply", run.root / changed["changes"])
    restored = {path.name: path.read_text() for path in configs.iterdir()}
    assert restored == {"old.yaml": "a: 2\n", "new one.yaml": "b: 3\n"}
