"""`pretrain` with the skill methods, `collect`, and the export of what it collects."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.data.dataset import Dataset
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.policies.agent import load_agent
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.skilled import Skilled
from rl_robot.workflows import method_run
from rl_robot.workflows.method import Context
from rl_robot.workflows.pretraining.skills import Skills
from tests.data.foreign import exorl
from tests.workflows import offline_runs

SMALL = ["method.skills=4", "method.hidden=16", "method.batch_size=32", "method.round_steps=200"]
SMALL += ["method.capacity=500", "eval.episodes=1", "device=cpu"]
FEW = ["episodes=6", "violating=3", "trials=2"]
STRAIGHT, ROUND, STILL = range(3)


@pytest.fixture(autouse=True)
def no_report():
    with mock.patch.object(method_run, "report"):
        yield


def rl_robot(*words):
    """`--to DIR` may come anywhere, as on the command line."""
    at = words.index("--to") if "--to" in words else len(words)
    return offline_runs.rl_robot(*words[:at], *words[at + 2 :], *words[at : at + 2])


def pretrain(method, run, *words):
    return rl_robot("pretrain", f"method={method}", f"run_dir={run}", *SMALL, *words)


class Scripted(torch.nn.Module):
    """In place of the actor: one skill heads for the goal, one goes round, and one stays."""

    def forward(self, inputs):
        position, skill = inputs[:, :2], inputs[:, 2:].argmax(1, keepdim=True)
        detour = (skill == ROUND) & (position[:, :1] < 103)
        target = torch.where(detour, torch.tensor([105.0, 105]), torch.tensor([150.0, 75]))
        return (skill != STILL) * ((target - position) / 3).clamp(-1, 1)


@pytest.fixture
def scripted(tmp_path):
    """A bundle's folder, with no run around it."""
    spaces = Spaces((2,), np.full(2, -3.0), np.full(2, 3.0))
    with mock.patch("rl_robot.policies.skilled.Actor", lambda _: Scripted()):
        weights = Skilled(spaces, 3, 0, 1, 0, 0.0).to_weights()
        Bundle(meaning(compose(["task=point_bot"])), {}, weights, {}).save(tmp_path / "policy")
        yield tmp_path / "policy"


@pytest.mark.parametrize("method", ["diayn", "smm", "aps"])
def test_each_method_resumes_exactly_and_can_be_collected_from(method, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    with mock.patch.object(Skills, "illustrate"):
        assert pretrain(method, parts, "task=point_bot", "steps=650")["steps"] == 650
        rl_robot("pretrain", f"run_dir={parts}", "steps=900")
    assert 0 <= pretrain(method, whole, "task=point_bot", "steps=900")["skill_accuracy"] <= 1
    assert Bundle.load(whole / "policy").weights == Bundle.load(parts / "policy").weights
    assert (whole / "figures" / "skill-paths.png").read_bytes().startswith(b"\x89PNG")
    words = ["episodes=4", "violating=0", "trials=1", "min_return=-100", "max_violations=1"]
    assert len(rl_robot("collect", whole, "--to", tmp_path / "data", *words)["skills_kept"]) == 4
    held = [set(episode["skill"][1:]) for episode in Dataset(tmp_path / "data")]
    assert sorted(map(tuple, held)) == [(0,), (1,), (2,), (3,)]


def test_a_transition_has_the_skill_and_the_action_that_made_it(tmp_path):
    words = ["method=diayn", "task=point_bot", *SMALL, "method.hold_steps=7", "method.n_step=1"]
    config = compose([*words, "method.scattered=0", "method.noise=0.1"])
    method = method_run.make_method(Context(config, method_run.RunFolder(tmp_path), print))
    method.update(1)
    features, action, _, _, following = method.state_dict()["replay"][1]
    assert len(features) == 200 and torch.equal(features[:, 2:], following[:, 2:])
    assert (following[:, :2] - features[:, :2] - 3 * action).abs().max() < 0.6  # the task's noise
    changes = np.flatnonzero(features[:100, 2:].diff(dim=0).any(1)) + 1
    assert len(changes) > 5 and not (changes % 7).any()


def test_the_dataset_holds_the_safe_rewarding_skill_and_then_violations(scripted, tmp_path):
    result = rl_robot("collect", scripted, "--to", tmp_path / "data", *FEW)
    episodes = list(Dataset(tmp_path / "data"))
    assert (result["episodes"], result["violating"], result["skills_kept"]) == (9, 3, [ROUND])
    assert [row["violations"] for row in result["skills"]] == [1, 0, 0]
    assert [episode["constraint"].any() for episode in episodes] == [False] * 6 + [True] * 3
    assert all(one.meta["success"] and one.meta["skill"] == ROUND for one in episodes[:6])
    assert {episode.steps for episode in episodes} == {100}
    assert len({tuple(episode["observation"][0]) for episode in episodes}) == 4


def test_with_no_skill_good_enough_it_says_so_and_shows_the_scores(scripted, tmp_path):
    with mock.patch("rl_robot.cli.collect._log") as log:
        result = rl_robot("collect", scripted, "--to", tmp_path / "data", *FEW, "min_return=-5")
    assert "no skill qualifies" in log.warning.call_args.args[0]
    assert (result["skills_kept"], len(result["skills"]), result["episodes"]) == ([], 3, 3)


def test_a_repeat_from_elsewhere_adds_new_episodes(scripted, tmp_path, monkeypatch):
    data = tmp_path / "data"
    for place, path in ((tmp_path, "policy"), (scripted, ".")):
        monkeypatch.chdir(place)
        assert rl_robot("collect", path, "--to", data, *FEW)["episodes"] == 9
    assert len({episode["observation"].tobytes() for episode in Dataset(data)}) == 18
    with pytest.raises(UserError, match='was made with env="point_bot"'):
        rl_robot("collect", "task=velocity_bot", "--to", data)
    assert rl_robot("collect", "episodes=2", "--to", data)["total_episodes"] == 20


def test_a_cloned_policy_is_collected_with_noise_in_the_environment_named(tmp_path):
    rl_robot("collect", "task=point_bot", "episodes=3", "--to", tmp_path / "play")
    (tmp_path / "play" / "recording.yaml").unlink()
    with pytest.raises(UserError, match="were not collected"):
        rl_robot("collect", "task=point_bot", "--to", tmp_path / "play")
    run, words = tmp_path / "run", [f"data={tmp_path / 'play'}", "offline.hidden=[8]"]
    rl_robot("offline", "method=bc", "steps=2", f"run_dir={run}", *words)
    with pytest.raises(UserError, match="name its environment"):
        rl_robot("collect", run, "--to", tmp_path / "data")
    network = load_agent(Bundle.load(run / "policy").weights)
    for noise in (0, 0.2):
        words = ["task=point_bot", "episodes=4", f"noise={noise}"]
        assert rl_robot("collect", run, "--to", tmp_path / str(noise), *words)["skills"] == []
        added = [
            one["action"][1:] - network.act(one["observation"][:-1])["action"]
            for one in Dataset(tmp_path / str(noise))
        ]
        assert np.std(added) == pytest.approx(3 * noise, rel=0.25, abs=1e-5)


def test_skills_need_no_goal_and_no_constraint(tmp_path):
    pretrain("smm", tmp_path / "run", "env=gym:Pendulum-v1", "frame_stack=2", "steps=32")
    result = rl_robot("collect", tmp_path / "run", "--to", tmp_path / "data", *FEW)
    assert (result["episodes"], result["violating"]) == (6, 0)
    assert {row["violations"] for row in result["skills"]} == {None}


def test_a_skill_that_does_not_exist_is_refused(scripted):
    with pytest.raises(UserError, match="no skill 3; they are 0 to 2"):
        load_agent(Bundle.load(scripted).weights).begin([Ask(0, skill=3)])


def test_mistakes_are_answered_before_torch_loads(scripted, tmp_path):
    (tmp_path / "torn").mkdir()
    (tmp_path / "torn" / "policy.json").write_bytes((scripted / "policy.json").read_bytes())
    mistakes = {
        "does not exist": [tmp_path / "gone"],
        "cannot read the policy": [tmp_path / "torn"],
        "neither a run nor": [tmp_path.parent],
        "trials must be": [scripted, "trials=0"],
        "cannot use env": [scripted, "task=velocity_bot"],
        "only in simulation": ["robot=kinova"],
    }
    script = f"""
import sys, pathlib
from rl_robot.cli import collect
from rl_robot.config.errors import UserError
from types import SimpleNamespace as Space
for words in {[[str(word) for word in words] for words in mistakes.values()]}:
    try:
        collect.collect(Space(words=words, to=pathlib.Path("data")), Space(progress=None))
    except UserError as error:
        print(error)
assert "torch" not in sys.modules
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert all(part in line for part, line in zip(mistakes, said.splitlines(), strict=True))
    assert not (tmp_path / "data").exists()


def test_mpc_train_is_aligned_and_scaled_and_comes_back_the_same(scripted, tmp_path):
    data, out, back = (tmp_path / name for name in ("data", "mpc_train", "back"))
    rl_robot("collect", scripted, "--to", data, *FEW)
    assert rl_robot("export", data, "--to", out, "format=mpc_train")["transitions"] == 900
    rl_robot("import", out, "--to", back)
    for index, (ours, again) in enumerate(zip(Dataset(data), Dataset(back), strict=True)):
        file = dict(np.load(out / f"episode_{index}_100.npz"))
        assert {len(array) for array in file.values()} == {101}
        assert file["action"] == pytest.approx(ours["action"] / 3, abs=1e-6)
        assert np.flatnonzero(file["done"]).tolist() == [100]
        assert file["skill"].tolist() == [np.eye(3)[ours.meta["skill"]].tolist()] * 101
        for key in ("observation", "action", "reward", "discount", "constraint"):
            assert again[key] == pytest.approx(ours[key], abs=1e-6)


def test_the_originals_ragged_files_all_import_in_the_tasks_units(tmp_path):
    for index, (steps, resets) in enumerate([(6, 2), (5, 1), (9, 1)]):
        flags = np.arange(steps + 1 - resets) == 2
        more = {"constraint": flags, "done": flags, "z": np.eye(4)[-resets:]}
        last = exorl(tmp_path / "in" / f"episode_{index * 600}_{steps}.npz", index, steps, **more)
    rl_robot("import", tmp_path / "in", "--to", tmp_path / "data", "action_scale=3")
    episodes = list(Dataset(tmp_path / "data"))
    assert [episode.steps for episode in episodes] == [5, 5, 9]
    assert all(np.flatnonzero(episode["constraint"]).tolist() == [3] for episode in episodes)
    assert episodes[-1]["action"][1:] == pytest.approx(3 * last["action"][1:], abs=1e-5)


@pytest.mark.long
def test_on_the_arm_skills_and_any_other_bundle_are_collected(tmp_path):
    skills, data, cloned = (tmp_path / name for name in ("skills", "data", "cloned"))
    words = ["task=push", "steps=64", "method.skills=2", "method.round_steps=1", "eval.every=0"]
    pretrain("diayn", skills, *words)
    words = ["episodes=2", "violating=0", "trials=1", "min_return=-1e9", "max_violations=1"]
    rl_robot("collect", skills / "policy", "--to", data, *words)
    assert sorted(episode["skill"][-1] for episode in Dataset(data)) == [0, 1]
    rl_robot("collect", "--to", data, "episodes=1", "noise=0.5")
    assert np.abs(Dataset(data).load(2)["residual"]).max() > 0.005
    words = [f"data={data}", f"run_dir={cloned}", "steps=2", "eval.every=0"]
    rl_robot("offline", "method=bc", *words)
    rl_robot("collect", cloned, "--to", data, "episodes=1", "noise=0.5")
    assert np.abs(Dataset(data).load(3)["residual"]).max() > 0.005
    with pytest.raises(UserError, match="was made with"):
        rl_robot("collect", "task=pick", "--to", data)
