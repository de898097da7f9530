"""Ordinary slips with `pretrain`, `offline` and `collect`."""

import json
import shutil
from unittest import mock

import pytest

from rl_robot.config.errors import UserError
from rl_robot.workflows import method_run
from rl_robot.workflows.pretraining.ppo import Proximal
from tests.workflows.offline_runs import rl_robot
from tests.workflows.test_offline_vectors import dataset

PPO = ("pretrain", "method=ppo", "task=point_bot", "method.width=8", "method.epochs=1")
PPO += ("method.batch_steps=100", "eval.episodes=1", "device=cpu")


@pytest.fixture(autouse=True, scope="module")
def no_report():
    with mock.patch.object(method_run, "report"):
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory, no_report):
    rl_robot(*PPO, "steps=200", f"run_dir={(root := tmp_path_factory.mktemp('run'))}")
    return root


@pytest.mark.parametrize(
    "words",
    [
        (*PPO, "episodes=5"),
        (*PPO, "steering.guided=false"),
        (*PPO, "offline.hidden=[8]"),
        (*PPO, "offline.split=split.json"),
        ("offline", "method=world_model", "offline.batch_size=4"),
        ("offline", "method=safe_mpc", "network=compositional"),
        ("offline", "method=bc", "pixels=true"),
        ("offline", "method=bc", "ray.workers=2"),
        ("offline", "method=bc", "randomise=true"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, words):
    data = [f"data={dataset(tmp_path / 'data')}"] if "offline" in words else []
    with pytest.raises(UserError, match="means nothing"):
        rl_robot(*words, *data, f"run_dir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", ["ppo", "smm"])
def test_the_family_is_refused_where_no_data_names_its_tasks(tmp_path, method):
    with pytest.raises(UserError, match="only for bc and iql"):
        rl_robot("pretrain", f"method={method}", "env=family", f"run_dir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_collect_counts_no_steps(run, tmp_path):
    with pytest.raises(UserError, match="steps=5 means nothing"):
        rl_robot("collect", run, "steps=5", "--to", tmp_path)


def test_slips_with_a_finished_run_change_nothing(run, tmp_path):
    def kept():
        return [(run / name).read_bytes() for name in ("config.yaml", "metrics.jsonl")]

    before, here, there = kept(), f"run_dir={run}", f"run_dir={tmp_path / 'fork'}"
    for words, cause in (
        (("pretrain", here, "steps=100"), "has made 200 steps"),
        (("offline", here), "is a run of 'pretrain'"),
        (("pretrain", here, f"fork_from={run}"), "fork_from=null"),
        (("pretrain", there, f"fork_from={run}/policy/policy.json"), "neither a run nor"),
        (("pretrain", there, f"fork_from={run}", "method=diayn"), "another method's"),
    ):
        with pytest.raises(UserError, match=cause):
            rl_robot(*words)
    assert kept() == before


def test_repeating_a_finished_run_keeps_its_policy_or_restores_it(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    best = (copy / "policy/policy.safetensors").read_bytes()
    rl_robot("pretrain", f"run_dir={copy}", "eval.every=0")
    assert (copy / "policy/policy.safetensors").read_bytes() == best
    shutil.rmtree(copy / "policy")
    assert rl_robot("pretrain", f"run_dir={copy}", "eval.every=1")["policy_step"] == 200


def test_a_test_in_another_environment_is_not_the_runs_result(tmp_path):
    words = ("task=point_bot", "+task.scene._target_=tests.workflows.test_ppo_runs.Uneven")
    rl_robot(*PPO, *words, "steps=100", f"run_dir={tmp_path}")
    before = (tmp_path / "metrics.jsonl").read_bytes()
    assert rl_robot("eval", tmp_path, words[1], "env=other", "task.name=other", "episodes=1")
    assert (tmp_path / "metrics.jsonl").read_bytes() == before


def test_a_run_that_is_ended_at_its_checkpoint_has_a_policy(tmp_path):
    update = Proximal.update

    def dying(self, step):
        if step > 500:
            raise KeyboardInterrupt
        return update(self, step)

    with mock.patch.object(Proximal, "update", dying), pytest.raises(KeyboardInterrupt):
        rl_robot(*PPO, f"run_dir={tmp_path}")
    assert rl_robot("pretrain", f"run_dir={tmp_path}", "steps=500")["policy_step"] == 500


def test_a_new_run_takes_nothing_from_what_was_left_in_its_folder(run, tmp_path):
    with pytest.raises(UserError, match=r"other sizes.* made with method\.width=8$"):
        rl_robot("pretrain", f"fork_from={run}", f"run_dir={tmp_path}", "method.width=16")
    rl_robot(*PPO, "steps=100", f"run_dir={tmp_path}")
    assert json.loads((tmp_path / "origin.json").read_text())["parents"] == []
    shutil.move(tmp_path / "config.yaml", tmp_path / "old.yaml")
    with pytest.raises(UserError, match="holds checkpoints"):
        rl_robot(*PPO, f"run_dir={tmp_path}")
