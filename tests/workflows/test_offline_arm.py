"""From the arm's episodes to a policy, and from that policy and those episodes to new runs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.resampling import resampled
from rl_robot.data.types import Observation, Track
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import Bundle
from rl_robot.workflows.cloning import lesson
from tests.workflows.offline_runs import rl_robot

QUICK = ("graph=false", "eval.every=0", "eval.final_episodes=0", "log.videos=false", "device=cpu")
NOMINAL = ("sim.tool_error_m=0", "sim.camera_error_deg=0")
SMALL = ("offline.hidden=[16]", "steps=40", "eval.episodes=1", "device=cpu")


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    run = tmp_path_factory.mktemp("logged")
    rl_robot("train", *QUICK, *NOMINAL, "episodes=3", f"run_dir={run}")
    return run


@pytest.fixture(scope="module")
def cloned(logged, tmp_path_factory):
    run = tmp_path_factory.mktemp("cloned")
    result = rl_robot("offline", "method=iql", f"data={logged}", *SMALL, f"run_dir={run}")
    assert result["episodes"] == 1 and "true_success" in result
    return run


def replayed(folder, episode, weights=None):
    """What a bundle asks for, shown an episode's observations."""
    bundle = Bundle.load(folder)
    config = compose([], bundle.settings)
    policies = Policies(config, Demonstration(bundle.demo, config))
    policy = policies.for_episode(
        bundle.weights if weights is None else weights, 0, 0, explore=False
    )
    policy.reset(0)
    rows = episode["observation"][:-1]
    seen = [Observation(0, 0, r[:0], r[:0], r[:7], r[7], Track(*r[8:]), r[:8]) for r in rows]
    return np.array([policy.act(observation).vector() for observation in seen])


def finished(run):
    return [episode for episode in Dataset(run) if episode.finished]


def test_whatever_its_weights_a_clone_stays_within_what_the_data_did(logged, cloned):
    arrays = safetensors.numpy.load(Bundle.load(cloned / "policy").weights)
    wild = {k: v * 1e3 if k.startswith("body.") else v for k, v in arrays.items()}
    shown, episode = np.full((3, 50, 3), np.nan), finished(logged)[0]
    for row, one in zip(shown, Dataset(logged), strict=True):
        row[: one.steps] = (one["action"][1:] - one["base_action"][1:])[:, :3]
    asked = replayed(cloned / "policy", episode, safetensors.numpy.save(wild))
    offset = (asked - episode["base_action"][1:])[:, :3]
    assert np.abs(offset).max() > 0.005
    assert (offset >= np.nanmin(shown, 0) - 1e-6).all()
    assert (offset <= np.nanmax(shown, 0) + 1e-6).all()


def test_an_episode_at_another_pace_is_put_on_the_demonstrations_clock(logged):
    config = compose([], Bundle.load(logged / "policy").settings)
    shown = Episode.load(logged / "demo.npz")
    rows = np.r_[np.zeros(30), np.linspace(0, 25, 70), np.linspace(26, 50, 25)]
    slow = {k: resampled(k, shown[k], rows) for k in ("action", "observation", "discount")}
    slow = Episode({**slow, "object_track": slow["observation"][:, 8:], "reward": np.ones(125)})
    taught = lesson("train", slow, Demonstration(shown.arrays, config), blind=False)
    assert np.abs(0.02 * taught.action[:, :3]).max() < 0.006  # even stretching is 8 cm out
    assert taught.reward.sum() == pytest.approx(124)


def test_a_base_travels_inside_the_run_and_its_bundle(cloned, tmp_path):
    old, run = shutil.copytree(cloned, tmp_path / "old"), tmp_path / "run"
    words = ("train", f"base={old}", *QUICK, *NOMINAL, f"run_dir={run}")
    rl_robot(*words, "episodes=1")
    shutil.rmtree(old)
    assert rl_robot(*words, "episodes=2")["episodes"] == 2
    episode, bundle = Dataset(run).load(1), (run / "policy").rename(tmp_path / "bundle")
    expected = replayed(cloned / "policy", episode)
    np.testing.assert_allclose(episode["base_action"][1:], expected, atol=1e-9)
    np.testing.assert_allclose(replayed(bundle, episode, b""), expected, atol=1e-9)
    with pytest.raises(UserError, match=r"made with base\.digest"):
        rl_robot("train", f"base={bundle}", f"run_dir={run}")
    rl_robot("train", f"base={bundle}", *QUICK, "episodes=1", f"run_dir={tmp_path / 'third'}")
    third = Dataset(tmp_path / "third").load(0)
    np.testing.assert_allclose(third["base_action"][1:], replayed(bundle, third), atol=1e-9)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("base={cloned} robot.model=gen3_lite", "robot.model"),
        ("base={cloned} robot.rate_hz=20", "robot.rate_hz"),
        ("base={cloned} camera.calibration.intrinsics=[300,300,160,120]", "intrinsics"),
        ("base={cloned}/nothing", "does not exist"),
        ("data={logged} task=push", "made with task"),
        ("data={logged} sim.draw.mass_scale=3", "made with sim.draw.mass_scale"),
        ("data={cloned}", "no episodes of its own"),
        ("method=bc", "rl-robot offline"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_folder_is_made(
    logged, cloned, tmp_path, words, cause
):
    words = words.format(logged=logged, cloned=cloned).split()
    with pytest.raises(UserError, match=cause):
        rl_robot("train", *words, *QUICK, f"run_dir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_a_strangers_base_runs_none_of_its_code(cloned, tmp_path, monkeypatch):
    (tmp_path / "their_policy.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    bundle = Bundle.load(cloned / "policy")
    settings = {**bundle.settings, "base": {"_target_": "their_policy.Base"}}
    replace(bundle, settings=settings).save(tmp_path / "theirs")
    with pytest.raises(UserError, match="would run their_policy"):
        rl_robot("train", f"base={tmp_path / 'theirs'}", *QUICK, f"run_dir={tmp_path / 'run'}")
    assert not (tmp_path / "ran").exists()


def test_a_moved_base_needs_neither_its_plug_ins_nor_its_neighbours_and_its_path_is_checked(
    cloned, logged, tmp_path
):
    bundle, run = Bundle.load(cloned / "policy"), tmp_path / "run"
    settings = {**bundle.settings, "reward": {"_target_": "their_lab.Reward"}}
    demo = {**bundle.demo, "action": bundle.demo["action"] + 0.02 * np.eye(8)[0]}
    replace(bundle, settings=settings, demo=demo).save(tmp_path / "theirs")
    shutil.copy(logged / "config.yaml", tmp_path)
    words = ("train", f"base={tmp_path / 'theirs'}", *QUICK, "episodes=0")
    rl_robot(*words, f"run_dir={run}")
    np.testing.assert_array_equal(Episode.load(run / "demo.npz")["action"], demo["action"])
    rl_robot(*words, "task=pick", *NOMINAL, f"run_dir={tmp_path / 'scripted'}")
    between_m = demo["action"][:, 0].max() - 0.01
    with pytest.raises(UserError, match="goes past"):
        box = f"safety.workspace_max_m=[{between_m},0.4,0.5]"
        rl_robot("plan", "run", f"path={tmp_path / 'scripted'}", box)


def test_a_clone_stays_near_the_checked_path_though_its_data_did_not(logged, cloned):
    arrays = safetensors.numpy.load(Bundle.load(cloned / "policy").weights)
    arrays["low"][:, :3] = arrays["high"][:, :3] = 20
    episode = finished(logged)[0]
    asked = replayed(cloned / "policy", episode, safetensors.numpy.save(arrays))
    np.testing.assert_allclose((asked - episode["base_action"][1:])[:, :3], 0.1, atol=1e-6)


def test_a_folders_own_demonstration_is_not_overwritten(logged, tmp_path):
    (tmp_path / "demo.npz").write_bytes(b"mine")
    with pytest.raises(UserError, match="another run_dir"):
        rl_robot("offline", "method=bc", f"data={logged}", *SMALL, f"run_dir={tmp_path}")
    assert (tmp_path / "demo.npz").read_bytes() == b"mine"


def test_damaged_weights_are_refused_before_any_node_starts(cloned, tmp_path):
    bundle = Bundle.load(cloned / "policy")
    arrays = safetensors.numpy.load(bundle.weights)
    arrays["high"] = arrays["high"][:-1]
    replace(bundle, weights=safetensors.numpy.save(arrays)).save(tmp_path)
    with pytest.raises(UserError, match="do not fit"):
        rl_robot("plan", "run", f"path={tmp_path}")


def test_earlier_episodes_steer_the_search_and_are_not_counted(logged, tmp_path):
    old, run = shutil.copytree(logged, tmp_path / "old"), tmp_path / "run"
    rl_robot("train", f"data={old}", *QUICK, "episodes=0", f"run_dir={run}")
    shutil.rmtree(old)
    shutil.rmtree(run / "checkpoints")
    assert rl_robot("train", *QUICK, "episodes=1", f"run_dir={run}")["episodes"] == 1
    assert not Dataset(logged).load(0)["residual"].any() and Dataset(run).load(0)["residual"].any()
    for ours, theirs in zip(Dataset(run / "earlier"), Dataset(logged), strict=True):
        for key in ("residual", "reward"):
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-9)


def test_the_residual_is_retrained_under_a_new_reward_and_resumes_exactly(logged, tmp_path):
    words = ("offline", "method=residual", f"data={logged}", "reward=distance", "eval.every=0")
    words += ("learner.search_episodes=1", "learner.updates_per_episode=4", "device=cpu")
    for name, steps in (("whole", 12), ("parts", 5), ("parts", 12)):
        rl_robot(*words, f"steps={steps}", f"run_dir={tmp_path / name}")
    whole, parts = (Bundle.load(tmp_path / name / "policy") for name in ("whole", "parts"))
    assert whole.weights == parts.weights
    assert "actor_loss" in (tmp_path / "whole/metrics.jsonl").read_text()
    assert np.any(
        finished(tmp_path / "whole/earlier")[0]["reward"] != finished(logged)[0]["reward"]
    )


def test_data_with_no_object_and_no_demonstration_gives_a_policy_that_runs(logged, tmp_path):
    episode = Episode.load(logged / "demo.npz")
    arrays = {key: array[:31] for key, array in episode.arrays.items() if len(array) == 51}
    arrays["object_track"] = 0 * arrays["object_track"]
    arrays["observation"] = np.c_[arrays["observation"][:, :8], arrays["object_track"]]
    blind = Episode(arrays, {"index": 0, "rewarded": False, "teleoperated": True})
    Dataset(tmp_path / "data").commit(blind)
    words = ("offline", "method=bc", f"data={tmp_path / 'data'}", *SMALL)
    with pytest.raises(UserError, match="add demo="):
        rl_robot(*words, "robot=kinova", f"run_dir={tmp_path / 'real'}")
    assert "return" not in rl_robot(*words, f"run_dir={tmp_path / 'run'}")
    np.testing.assert_allclose(
        replayed(tmp_path / "run/policy", blind), arrays["action"][1:], atol=1e-6
    )
    result = rl_robot("run", tmp_path / "run", "episodes=1", "graph=false", "sim.placement_m=0")
    assert (result["outcomes"], result["robot_seconds"]) == (["finished"], 3)


def test_a_real_arms_data_trains_without_the_word_that_moves_it(logged, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(logged / "episodes", data / "episodes")
    shutil.copy(logged / "demo.npz", data)
    settings = Bundle.load(logged / "policy").settings
    settings["robot"]["driver"] = "kinova"
    (data / "config.yaml").write_text(json.dumps({**settings, "demo": "shown"}))
    result = rl_robot("offline", "method=bc", f"data={data}", *SMALL, f"run_dir={tmp_path / 'run'}")
    assert "held_out_loss" in result and "return" not in result
    with pytest.raises(UserError, match="moves only with robot=kinova"):
        rl_robot("plan", "run", f"path={tmp_path / 'run'}")
    box = ("safety.workspace_min_m=[0.2,-0.4,0]", "safety.workspace_max_m=[0.7,0.4,0.4]")
    with pytest.raises(UserError, match="rl-robot replay"):
        rl_robot(
            "plan",
            "run",
            f"path={tmp_path / 'run'}",
            "robot=kinova",
            *box,
            "safety.table_height_m=0",
        )
