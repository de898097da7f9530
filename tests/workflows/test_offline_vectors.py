"""Offline training on data that is not the arm's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.data.layout import has_layout
from rl_robot.data.sampler import Sampler
from rl_robot.policies.agent import load_agent
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.metrics import read_metrics
from rl_robot.workflows import lessons
from rl_robot.workflows.environments import Family, Gym
from rl_robot.workflows.rollouts import play
from tests.data.foreign import d4rl, exorl
from tests.workflows.offline_runs import rl_robot

SMALL = ("offline.hidden=[16]", "offline.batch_size=16", "device=cpu", "eval.episodes=1")
SPLITS = Path(__file__).parents[3] / "shared/data/composuite-splits"


def dataset(root, metas=({},) * 5, shape=(3,), reward=1.0):
    rng = np.random.default_rng(0)
    for index, meta in enumerate(metas):
        observation = rng.normal(size=(9, *shape))
        arrays = {"observation": observation, "action": rng.uniform(-1, 1, (9, 1))}
        arrays |= {"reward": np.full(9, reward), "discount": np.ones(9)}
        Dataset(root).commit(Episode(arrays, {"index": index, **meta}))
    return root


def offline(data, run, *words):
    return rl_robot("offline", f"data={data}", f"run_dir={run}", *SMALL, *words)


def test_resuming_twice_equals_an_unbroken_run_even_without_the_data(tmp_path):
    data, words = dataset(tmp_path / "data"), ("method=iql", "eval.every_steps=20")
    whole = offline(data, tmp_path / "whole", *words, "steps=30")
    offline(data, tmp_path / "parts", *words, "steps=7")
    shutil.rmtree(tmp_path / "parts/columns")
    offline(data, tmp_path / "parts", "steps=23")
    shutil.rmtree(data)
    parts = rl_robot("offline", f"run_dir={tmp_path / 'parts'}", "steps=30")
    assert (parts["steps"], parts["held_out_loss"]) == (30, whole["held_out_loss"])
    saved = [(tmp_path / n / "policy/policy.safetensors").read_bytes() for n in ("whole", "parts")]
    assert saved[0] == saved[1]
    rows = read_metrics(tmp_path / "parts/metrics.jsonl")
    assert [row["step"] for row in rows if row["kind"] == "evaluation"] == [7, 20, 23, 30]
    assert Sampler(tmp_path / "parts/columns").episodes == {"held_out": 1, "train": 4}
    assert rl_robot("eval", tmp_path / "parts")["held_out_loss"] == whole["held_out_loss"]
    assert "Held out loss" in (tmp_path / "parts/report.html").read_text()
    for words, cause in {
        ("offline", f"run_dir={tmp_path / 'parts'}", "method.lr=0.1"): "made with method.lr",
        ("train", f"run_dir={tmp_path / 'parts'}"): "is a method's run",
        ("run", tmp_path / "parts"): "cannot move the arm",
        (
            "train",
            f"base={tmp_path / 'parts'}",
            f"run_dir={tmp_path / 'no'}",
        ): "cannot move the arm",
    }.items():
        with pytest.raises(UserError, match=cause):
            rl_robot(*words)


@pytest.mark.parametrize("method", ["bc", "iql"])
def test_a_fork_onto_data_of_another_scale_begins_by_acting_as_its_parent(
    tmp_path, method, monkeypatch
):
    monkeypatch.setattr("rl_robot.workflows.method_run.report", lambda *_: "")
    parent, fork = tmp_path / "parent", tmp_path / "fork"
    for episode in Dataset(data := dataset(tmp_path / "data")):
        scaled = {key: 5 * episode[key] + 3 for key in ("observation", "action")}
        Dataset(tmp_path / "other").commit(episode.with_arrays(**scaled))
    offline(data, parent, f"method={method}", "steps=2")
    offline(tmp_path / "other", fork, f"fork_from={parent}", "method.lr=1e-12", "steps=1")
    rl_robot("offline", f"run_dir={fork}", "steps=2")
    networks = (load_agent(Bundle.load(run / "policy").weights) for run in (parent, fork))
    before, after = (network.act(episode["observation"])["action"] for network in networks)
    np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("name", ["buffer", "data.hdf5"])
def test_another_tools_data_trains_as_its_import_does_and_resumes_without_it(tmp_path, name):
    for seed in range(3):
        exorl(tmp_path / f"raw/buffer/episode_{seed}.npz", seed)
    d4rl(tmp_path / "raw/data.hdf5", [6, 7, 8], [0, 1, 0])
    source, runs = tmp_path / "raw" / name, [tmp_path / "imported", tmp_path / "direct"]
    rl_robot("import", source, "--to", tmp_path / "data")
    offline(tmp_path / "data", runs[0], "method=bc", "steps=5")
    with pytest.raises(UserError, match="use env="):
        offline(source, runs[1], "method=bc", "task=pick")
    assert not runs[1].exists()
    offline(source, runs[1], "method=bc", "steps=2")
    with pytest.raises(UserError, match="made with data="):
        offline(tmp_path / "raw", runs[1], "method=bc", "steps=5")
    shutil.rmtree(tmp_path / "raw")
    offline(source, runs[1], "method=bc", "steps=5")
    assert len({(run / "policy/policy.safetensors").read_bytes() for run in runs}) == 1


@pytest.mark.parametrize("env", ["gym:Pendulum-v1", "dmc:pendulum-swingup"])
def test_a_policy_is_evaluated_in_its_environment(tmp_path, env):
    words = ("method=bc", "steps=2", f"env={env}", "frame_stack=2", "action_repeat=10")
    result = offline(dataset(tmp_path / "data"), tmp_path / "run", *words)
    assert result["episodes"] == 1 and np.isfinite(result["return"])
    sampler = Sampler(tmp_path / "run/columns")
    assert (sampler.episodes, sampler.coding.mean.size) == ({"train": 5}, 6)


def test_a_stack_has_the_oldest_frame_first_and_repeats_add_their_rewards():
    seen = []

    def still(features):
        seen.append(features)
        return np.zeros(1)

    single = play(Gym("Pendulum-v1"), lambda _: np.zeros(1), 0, Config())
    repeated = play(Gym("Pendulum-v1"), still, 0, Config(frame_stack=2, action_repeat=4))
    assert repeated.total_reward == pytest.approx(single.total_reward)
    np.testing.assert_array_equal(seen[0], single["observation"][[0, 0]].ravel())
    np.testing.assert_array_equal(seen[2], single["observation"][[4, 8]].ravel())


@pytest.mark.parametrize(
    ("made", "words", "cause"),
    [
        ({"metas": [{"rewarded": False}]}, "method=iql", "method=bc.*relabel"),
        ({"reward": 0.0}, "method=iql", "only zeros"),
        ({"reward": np.nan}, "method=bc", "000000.npz.*not finite"),
        ({"shape": (4, 4, 3)}, "method=bc", "images"),
        ({"shape": (93,)}, "method=bc network=compositional", "one-hots"),
        ({"shape": (4,)}, "method=bc env=gym:Pendulum-v1", "widths"),
        ({}, "method=bc env=gym:CartPole-v1", "continuous"),
        ({}, "method=bc env=atari", "dmc:DOMAIN-TASK"),
        ({}, "method=iql method.expectile=2", "expectile"),
        ({}, "method=bc task=pick", "use env="),
        ({}, "steps=1", "give method="),
        ({"metas": []}, "method=bc", "rl-robot import"),
    ],
)
def test_what_cannot_be_learned_is_refused_and_leaves_no_folder(tmp_path, made, words, cause):
    (tmp_path / "data").mkdir()
    with pytest.raises(UserError, match=cause):
        offline(dataset(tmp_path / "data", **made), tmp_path / "runs/new", *words.split())
    assert not (tmp_path / "runs").exists()


def test_only_a_method_that_needs_rewards_leaves_out_episodes_without_them(tmp_path):
    config = compose([f"data={dataset(tmp_path, [{}, {'rewarded': False}, {}])}"])
    assert [len(lessons.choose(config, needs).paths) for needs in (False, True)] == [3, 2]


def test_each_task_trains_on_its_quality_and_test_tasks_on_none(tmp_path):
    metas = [
        {"task": t, "quality": q}
        for t in ("A_x", "A_y", "B_x", "B_y")
        for q in ("expert", "medium")
    ]
    data, split = dataset(tmp_path / "data", metas), tmp_path / "split.json"
    split.write_text(
        json.dumps({"train": ["A_x", "A_y", "B_x"], "test": ["B_y"], "expert": ["A_y"]})
    )

    def chosen(*words):
        words = [f"data={data}", f"offline.split={split}", "offline.quality=medium", *words]
        return [int(path.stem) for path in lessons.choose(compose(words)).paths]

    assert chosen() == [1, 2, 5]
    assert chosen("offline.qualities.B_x=expert") == [1, 2, 4]
    assert chosen("offline.without=[x]") == [2]
    assert chosen("offline.tasks=[B_x,B_x,A_x]", "offline.first=1") == [5]
    with pytest.raises(UserError, match="test tasks"):
        chosen("offline.tasks=[B_y]")
    with pytest.raises(UserError, match="no random episodes of A_x, only expert, medium"):
        chosen("offline.quality=random")
    offline(data, tmp_path / "run", "method=bc", "steps=1", f"offline.split={split}")
    assert Sampler(tmp_path / "run/columns").episodes == {"held_out": 2, "test": 2, "train": 3}


@pytest.mark.skipif(not SPLITS.is_dir(), reason="CompoSuite's split files are absent")
def test_a_published_split_gives_76_tasks_expert_data(tmp_path):
    split = SPLITS / "compositional/split_0.json"
    tasks = ["_".join(task) for task in json.loads(split.read_text())["train"]][:224]
    for index, meta in enumerate(
        {"task": t, "quality": q} for t in tasks for q in ("expert", "medium")
    ):
        (tmp_path / "episodes").mkdir(exist_ok=True)
        np.savez(Dataset(tmp_path).path(index), meta=json.dumps(meta))
    words = [f"data={tmp_path}", f"offline.split={split}", "offline.quality=medium"]
    chosen = lessons.choose(compose(words))
    assert (len(chosen.train), len(chosen.test)) == (224, 32)
    assert sum(int(path.stem) % 2 == 0 for path in chosen.paths) == 76


def test_the_familys_experts_succeed_and_a_compositional_policy_runs_there(tmp_path):
    for index, task in enumerate(
        ["Gen3_Cube_GoalWall_Push", "Gen3_Post_ObjectWall_Shelf", "Gen3_Bar_None_Lift"]
    ):
        env = Family(Config(), task)
        episode = play(env, env.member.expert, index, Config())
        assert episode.meta["success"] and has_layout(episode["observation"])
        assert (episode.total_reward, episode["discount"][-1]) == (1, 0)
        Dataset(tmp_path / "data").commit(episode.with_meta(index=index, task=task))
    words = ("method=iql", "network=compositional", "offline.joined=8", "env=family", "steps=2")
    result = offline(tmp_path / "data", tmp_path / "run", *words)
    assert (result["episodes"], result["success"]) == (3, 0)


def test_a_wall_stops_the_expert_of_a_task_without_one():
    careless = Family(Config(), "Gen3_Cube_None_Push").member.expert
    assert not play(Family(Config(), "Gen3_Cube_GoalWall_Push"), careless, 0, Config()).meta[
        "success"
    ]
