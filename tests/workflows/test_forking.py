import json
import shutil

import pytest
import torch

from rl_robot.config.errors import UserError
from rl_robot.runs.checkpoints import load_checkpoint
from tests.workflows.offline_runs import rl_robot
from tests.workflows.test_offline_vectors import dataset, offline


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_fork_begins_from_its_parents_state_and_leaves_it_intact(tmp_path):
    data, parent, child = dataset(tmp_path / "data"), tmp_path / "parent", tmp_path / "child"
    trained = offline(data, parent, "method=bc", "steps=50", "method.lr=0.01")
    before, words = contents(parent), (f"fork_from={parent}", f"run_dir={child}")
    forked = rl_robot("offline", *words, "steps=1", "method.lr=1e-12")
    assert forked["train_loss"] == pytest.approx(trained["train_loss"], rel=1e-5)
    assert contents(parent) == before
    with pytest.raises(UserError, match="does not fit this run"):
        rl_robot("offline", words[0], f"run_dir={tmp_path / 'wide'}", "offline.hidden=[32]")
    assert not (tmp_path / "wide").exists()
    shutil.rmtree(parent)
    assert rl_robot("offline", *words, "steps=2")["steps"] == 2
    rl_robot("offline", f"fork_from={child}", f"run_dir={tmp_path / 'third'}", "steps=1")
    origin = json.loads((tmp_path / "third/origin.json").read_text())
    lineage = [(entry["run"], entry["at"]) for entry in origin["parents"]]
    assert lineage == [(str(child), "step 2"), (str(parent), "step 50")]
    with pytest.raises(UserError, match="does not exist"):
        rl_robot("offline", words[0], f"run_dir={tmp_path / 'orphan'}")


def test_a_fork_of_train_has_its_parents_learner_and_episodes(tmp_path):
    parent, child = tmp_path / "parent", tmp_path / "child"
    quick = ("graph=false", "eval.every=0", "eval.final_episodes=0", "log.videos=false")
    rl_robot("train", *quick, "sim.tool_error_m=0", "episodes=2", f"run_dir={parent}")
    before = contents(parent)
    words = (f"fork_from={parent}", f"run_dir={child}", "graph=false", "seed=1")
    rl_robot("train", *words, "episodes=0")
    theirs, ours = (load_checkpoint(run / "checkpoints/learner.pt") for run in (parent, child))
    torch.testing.assert_close(ours["learner"], theirs["learner"], rtol=0, atol=0)
    assert len(list(child.glob("earlier/episodes/*.npz"))) == 2
    with pytest.raises(UserError, match="fork_from=null"):
        rl_robot("train", words[0], f"run_dir={parent}")
    with pytest.raises(UserError, match="steps=5 means nothing"):
        rl_robot("train", *words, "steps=5")
    with pytest.raises(UserError, match="does not fit this run"):
        rl_robot("train", words[0], f"run_dir={tmp_path / 'wide'}", "learner.hidden=8")
    assert not (tmp_path / "wide").exists()
    assert contents(parent) == before
    shutil.rmtree(parent)
    assert rl_robot("train", *words, "episodes=1")["episodes"] == 1
    assert json.loads((child / "origin.json").read_text())["parents"][0]["at"] == "episode 2"
