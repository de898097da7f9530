"""A dataset gains all of an import or none of it, and nothing twice."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.importing import import_sources
from rl_robot.workflows.inspect import inspect_path
from rl_robot.workflows.sources import made_with
from tests.data.foreign import contents, exorl, imported, quiet


@pytest.fixture
def filled(tmp_path):
    """A dataset of one episode, and a folder of three others."""
    exorl(tmp_path / "first.npz", seed=9)
    imported(tmp_path / "first.npz", tmp_path / "out")
    for seed in range(3):
        exorl(tmp_path / "more" / f"episode_{seed}_5.npz", seed)
    return tmp_path / "more", tmp_path / "out"


def command(source, to, before=""):
    """It writes no bytecode, which a limit on a file's size would leave cut short for others."""
    script = f"{before}\nfrom rl_robot.cli.main import main; main()"
    words = [sys.executable, "-Bc", script, "import", source, "--to", to, "--json"]
    return subprocess.run(words, capture_output=True, text=True, timeout=300)


def test_the_same_data_by_any_path_is_added_once(filled, tmp_path):
    more, out = filled
    copy = shutil.copytree(more, tmp_path / "copy")
    result, _ = imported([more, copy, more / "episode_1_5.npz"], out)
    assert (result["episodes"], result["transitions"], result["duplicates"]) == (3, 15, 3)
    before = contents(out)
    assert imported([copy, out], out)[0]["episodes"] == 0
    assert contents(out) == before
    assert inspect_path(out)["problems"] == []


def test_an_import_opens_no_episode_that_an_earlier_one_stored(filled, monkeypatch):
    more, out = filled
    monkeypatch.setattr(Episode, "load", None)
    assert import_sources([more], out, [], quiet)["total_episodes"] == 4


def test_what_is_there_is_judged_by_the_files_and_not_by_the_cache(filled):
    more, out = filled
    imported(more, out)
    Dataset(out).path(2).unlink()
    assert imported(more, out)[0]["episodes"] == 1
    (out / ".index.json").write_text("[damaged")
    assert imported(more, out)[0]["episodes"] == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width": 7}, "width 7"),
        ({"action": None}, "no rows of 'action'"),
        ({"action": np.zeros((3, 2))}, "not 6 rows"),
        ({"reward": np.full(6, np.nan)}, "not finite"),
        ({"discount": np.full(6, 2.0)}, "from 0 to 1"),
        ({"physics": np.array([{}] * 6)}, "'physics' is a pickle"),
    ],
)
def test_a_bad_file_is_named_and_the_dataset_stays_as_it_was(filled, changes, cause):
    more, out = filled
    exorl(more / "episode_10_5.npz", **changes)
    before = contents(out)
    with pytest.raises(UserError, match=rf"episode_10_5\.npz.*{cause}"):
        imported(more, out)
    assert contents(out) == before


def test_seeded_damage_is_refused_and_leaves_no_folder(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "episode.npz"
    exorl(path, steps=200)
    whole = path.read_bytes()
    for trial in range(20):
        at = int(rng.integers(100, 1000))
        path.write_bytes(whole[:at] + (bytes(8) + whole[at + 8 :] if trial % 2 else b""))
        with pytest.raises(UserError, match=r"episode\.npz"):
            imported(path, tmp_path / "new" / "out")
        assert not (tmp_path / "new").exists()


def test_other_widths_may_join_as_another_task(filled, tmp_path):
    exorl(tmp_path / "wide.npz", width=7)
    _, episodes = imported(tmp_path / "wide.npz", filled[1], "task=007")
    assert [episode.meta.get("task") for episode in episodes] == [None, "007"]
    assert inspect_path(filled[1])["problems"] == []


def test_a_run_brings_its_settings_and_demonstration_and_later_ones_must_agree(tmp_path):
    def run(name, *words):
        exorl(tmp_path / name / "episodes" / "000000.npz", seed=len(name))
        exorl(tmp_path / name / "demo.npz", seed=len(name))
        (tmp_path / name / "config.yaml").write_text(to_yaml(compose(["task=push", *words])))
        return tmp_path / name

    first, out = run("é", "reward=dtw", "robot.speed=0.5"), tmp_path / "my data"
    imported(first, out)
    imported(run("é 2", "seed=1"), out)
    kept = made_with(out)
    assert kept == made_with(first) and kept["robot"]["speed"] == 0.5 and len(Dataset(out)) == 2
    assert np.array_equal(*(Episode.load(root / "demo.npz")["action"] for root in (first, out)))
    before = contents(out)
    for word, cause in (("robot.rate_hz=5", "rate_hz=10.0"), ("task=pick", 'name="push"')):
        with pytest.raises(UserError, match=cause):
            imported(run(word, word), out)
    assert contents(out) == before


def test_wrong_places_and_words_are_refused(filled, tmp_path):
    more, out = filled
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "config.yaml").write_text("seed: 0")
    before = contents(tmp_path)
    for source, to, words, cause in [
        (more, tmp_path / "run", [], "a run's folder"),
        (more, tmp_path / "first.npz", [], "is a file"),
        (more, out, ["colour=red"], "unknown key 'colour'"),
        (tmp_path / "absent", out, [], "absent: No such file"),
        (tmp_path / "run" / "config.yaml", out, [], "config.yaml holds nothing"),
    ]:
        with pytest.raises(UserError, match=cause):
            imported(source, to, *words)
    assert contents(tmp_path) == before
    with RunFolder(out).lock(), pytest.raises(UserError, match="in use"):
        imported(more, out)


def test_a_kill_in_mid_commit_adds_nothing_and_the_next_import_is_whole(filled):
    more, out = filled
    kill = (
        "import os, shutil; move = shutil.move\n"
        "shutil.move = lambda a, b: os.kill(os.getpid(), 9) if b.stem == '000003' else move(a, b)"
    )
    assert command(more, out, kill).returncode == -signal.SIGKILL
    assert Dataset(out).path(2).exists() and len(Dataset(out)) == 1
    result = json.loads(command(more, out).stdout)
    assert (result["episodes"], result["transitions"]) == (3, 15)
    assert sorted(path.name for path in out.iterdir()) == [".index.json", "episodes"]
    assert inspect_path(out)["problems"] == []


def test_a_disk_that_fills_is_named_and_the_dataset_stays_as_it_was(filled):
    more, out = filled
    exorl(more / "episode_10_5000.npz", steps=5000)
    before = contents(out)
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    done = command(more, out, full)
    assert done.returncode == 2 and f"cannot write {out}" in done.stderr
    assert contents(out) == before
