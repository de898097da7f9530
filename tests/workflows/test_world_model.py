"""`offline method=world_model` and `pretrain method=adapt`, at a tiny size."""

import os
import shutil

import numpy as np
import pytest
import torch

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import Sampler
from rl_robot.policies.agent import load_agent
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.checkpoints import load_checkpoint
from rl_robot.runs.metrics import read_metrics
from rl_robot.vision.video import read_frames
from rl_robot.workflows import imagining, method_loop, method_run, world_model
from rl_robot.workflows.world_model import WorldModelMethod
from tests.data.foreign import exorl
from tests.workflows.offline_runs import rl_robot

SIZES = {"state": 8, "width": 8, "depth": 1, "skills": 3, "batch": 3, "length": 4, "horizon": 2}
TINY = [f"+method.{k}={v}" for k, v in {**SIZES, "resample_every": 2, "target_every": 3}.items()]
QUICK = ("device=cpu", "eval.episodes=1")
ADAPT = ("method=adapt", "method.warm_up=1", "method.update_every=40", *QUICK)
PENDULUM = ("env=gym:Pendulum-v1", "action_repeat=4")
ILLUSTRATE = WorldModelMethod.illustrate


@pytest.fixture(scope="module", autouse=True)
def brief():
    """Reports and figures would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(method_run, "report", lambda *_: "")
        patch.setattr(WorldModelMethod, "illustrate", lambda _: None)
        patch.setattr(world_model, "ROUNDS", 1)
        yield


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    to = tmp_path_factory.mktemp("with-hyphens") / "play-1-2"
    rl_robot("collect", *PENDULUM, "episodes=4", "--to", to)
    return to


@pytest.fixture(scope="module")
def model(brief, play):
    offline(play, run := play.parent / "model-1", "steps=7", "method.milestones=[2,5]")
    return run


def offline(data, run, *words):
    words = ("method=world_model", f"data={data}", f"run_dir={run}", *TINY, *QUICK, *words)
    return rl_robot("offline", *words)


def state(run, name="learner"):
    return load_checkpoint(run / f"checkpoints/{name}.pt")["method"]["parts"]


def same(one, other, prefix=""):
    return all(torch.equal(one[key], other[key]) for key in one if key.startswith(prefix))


def test_a_run_killed_while_saving_resumes_to_equal_an_unbroken_one(
    play, model, tmp_path, monkeypatch
):
    replace, writes = os.replace, []

    def dying(source, target):
        writes.extend([target] * str(target).endswith("learner.pt"))
        if len(writes) == 2:
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", dying)
        offline(play, tmp_path, "steps=7", "method.milestones=[2,5]")
    assert same(state(tmp_path), state(model, "step-2"))
    result = rl_robot("offline", f"run_dir={tmp_path}")
    assert same(state(tmp_path), state(model)) and not same(state(model), state(model, "step-5"))
    row = read_metrics(model / "metrics.jsonl")[-1]
    for key in ("open_loop_error", "still_error", "shuffled_error", "codes_used", "return"):
        assert result[key] == row[key] != 0
    assert result["held_out_episodes"] == 1
    (tmp_path / "checkpoints/learner.pt").write_bytes(b"torn")
    with pytest.raises(UserError, match=r"learner\.pt is not a checkpoint"):
        rl_robot("offline", f"run_dir={tmp_path}", "steps=9")


def test_weights_are_saved_at_intervals_and_not_at_every_update(play, tmp_path, monkeypatch):
    save, steps = method_loop.save_checkpoint, []
    monkeypatch.setattr(WorldModelMethod, "checkpoint_every", 4)
    monkeypatch.setattr(
        method_loop, "save_checkpoint", lambda p, s: (steps.append(s["step"]), save(p, s))
    )
    offline(play, tmp_path, "steps=9", "method.resample=false")
    assert steps == [4, 8, 9]


def test_new_skills_on_a_frozen_model_keep_its_size_and_units_on_any_device(
    model, tmp_path, monkeypatch
):
    rl_robot("collect", *PENDULUM, "episodes=1", "seed=5", "--to", tmp_path / "other")
    monkeypatch.setattr(imagining, "BY_DEVICE", {"cpu": "paper"})
    words = f"fork_from={model / 'checkpoints/step-5.pt'}", "method.frozen=true", "method.skills=5"
    run = tmp_path / "run"
    result = rl_robot("offline", *words, f"data={tmp_path / 'other'}", f"run_dir={run}", "steps=2")
    before = state(run)
    rl_robot("offline", f"run_dir={run}", "steps=3")
    assert all(same(state(run), state(model, "step-5"), f"agent.{k}") for k in ("model", "mean"))
    assert not same(state(run), before, "agent.actor") and result["held_out_episodes"] == 0
    assert load_agent(Bundle.load(run / "policy").weights).skills == 5


def test_adaptation_keeps_the_model_and_the_skills_and_resumes_exactly(model, tmp_path, caplog):
    whole, parts, words = tmp_path / "whole", tmp_path / "parts", (*ADAPT, f"fork_from={model}")
    rl_robot("pretrain", *words, "method.warm_up=100", "steps=50", f"run_dir={parts}")
    assert all(same(state(parts), state(model), f"agent.{k}") for k in ("model", "actor", "mean"))
    assert not state(parts)["agent.adapted"] and "skills at random" in caplog.text
    rl_robot("pretrain", f"run_dir={parts}", "steps=100")
    kept = (parts / "checkpoints/learner.pt").read_bytes()
    rl_robot("pretrain", f"run_dir={parts}", "steps=150")
    (parts / "checkpoints/learner.pt").write_bytes(kept)  # as if killed after that episode
    shutil.rmtree(parts / "columns")
    rl_robot("pretrain", f"run_dir={parts}", "steps=200")
    rl_robot("pretrain", *words, "method.warm_up=100", "steps=200", f"run_dir={whole}")
    assert same(state(whole), state(parts)) and state(whole)["agent.adapted"]
    assert not any(same(state(whole), state(model), f"agent.{k}") for k in ("model", "actor"))
    scores = [rl_robot("eval", run, "episodes=2")["return"] for run in (whole, whole, model)]
    assert scores[0] == scores[1] != scores[2]
    rl_robot("pretrain", f"fork_from={whole}", "steps=1", f"run_dir={tmp_path / 'again'}")
    assert same(state(tmp_path / "again"), state(whole))
    Dataset(whole).path(1).unlink()
    with pytest.raises(UserError, match=r"000001\.npz is missing"):
        rl_robot("pretrain", f"run_dir={whole}", "steps=250")


def test_with_no_parent_the_agent_takes_its_units_from_its_first_episodes(tmp_path):
    rl_robot("pretrain", *ADAPT, *TINY, *PENDULUM, "steps=100", f"run_dir={tmp_path}")
    first = Dataset(tmp_path).load(0)["observation"]
    np.testing.assert_allclose(state(tmp_path)["agent.mean"], first.mean(0), atol=1e-5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["method.size=huge"], "small"),
        (["method.size=paper"], "method.size=small"),
        (["+method.state=9"], "method.state=8"),
        (["+method.skills=9"], "3 skills"),
        (["+method.batch=0"], "batch must be"),
        (["+method.wdith=9"], "width"),
        (["method.update_every=0"], "update_every"),
        (["action_repeat=2"], "action_repeat=4"),
        (["env=gym:MountainCarContinuous-v0"], "observations and actions"),
    ],
)
def test_a_fork_that_does_not_fit_is_refused_and_leaves_nothing(model, tmp_path, words, cause):
    with pytest.raises(UserError, match=cause):
        rl_robot("pretrain", *ADAPT, f"fork_from={model}", f"run_dir={tmp_path / 'run'}", *words)
    assert not list(tmp_path.glob("run/[!.]*"))


def test_exorl_pictures_give_a_video_and_other_sizes_are_refused(tmp_path, monkeypatch):
    for side in (64, 84):
        for seed in range(2):
            pictures = np.random.default_rng(seed).integers(
                256, size=(8, 3, side, side), dtype="u1"
            )
            path = tmp_path / f"buffer-{side}/episode_{seed}_7.npz"
            exorl(path, seed, steps=7, observation=pictures)
    with pytest.raises(UserError, match=r"64x64 pictures.*\(3, 84, 84\)"):
        offline(tmp_path / "buffer-84", tmp_path / "run")
    with pytest.raises(UserError, match="add fork_from"):
        offline(tmp_path / "buffer-64", tmp_path / "run", "method.frozen=true")
    monkeypatch.setattr(WorldModelMethod, "illustrate", ILLUSTRATE)
    offline(tmp_path / "buffer-64", tmp_path / "run", "steps=2")
    assert Sampler(tmp_path / "run/columns").shape == (64, 64, 3)
    (video,) = tmp_path.glob("run/figures/*.mp4")
    assert len(list(read_frames(video))) == 8 and len(list(tmp_path.glob("run/figures/*.png"))) == 2


def test_play_on_the_arm_becomes_a_policy_even_from_pieces_that_show_no_object(
    tmp_path, monkeypatch
):
    play, blind, run = tmp_path / "play", tmp_path / "blind", tmp_path / "run"
    nominal = "sim.tool_error_m=0", "sim.camera_error_deg=0"
    rl_robot("collect", "task=push", "method=world_model", *nominal, "episodes=2", "--to", play)
    for index, episode in enumerate(Dataset(play)):
        track = episode["object_track"]
        assert episode.finished and np.ptp(track[:, :2], axis=0).max() > 3
        arrays = {key: column[: 9 + 20 * index].copy() for key, column in episode.arrays.items()}
        arrays["object_track"][:] = arrays["observation"][:, 8:] = arrays["reward"][:] = 0
        outcome = "finished" if index else "the bag has a gap"
        Dataset(blind).commit(Episode(arrays, {"index": index, "outcome": outcome}))
    monkeypatch.setattr(WorldModelMethod, "illustrate", ILLUSTRATE)
    result = offline(blind, run, "steps=2")
    assert np.isfinite(result["open_loop_error"]) and (run / "figures/skill-paths.png").exists()
    assert sum(Sampler(run / "columns").transitions.values()) == 8 + 28
    bundle = Bundle.load(run / "policy")
    bundle.check_for_arm(run)
    bundle.settings["robot"]["driver"] = "kinova"
    with pytest.raises(UserError, match="at random"):
        bundle.check_for_arm(run)
    words = *ADAPT, f"fork_from={run}", "task=push", *nominal, "method.update_every=2", "steps=1"
    rl_robot("pretrain", *words, "eval.every=0", f"run_dir={tmp_path / 'adapted'}")
    (episode,) = Dataset(tmp_path / "adapted")
    assert len(episode["skill"]) == episode.steps + 1 and "success" in episode.meta
