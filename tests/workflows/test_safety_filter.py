"""The fixture's labels, the filter's choices, and how a run carries its filter."""

import copy
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import BASE_POLICY, SAFETY_FILTER, Episode
from rl_robot.data.types import Observation, Track
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import Bundle, acting_parts
from rl_robot.policies.features import SIZE
from rl_robot.policies.filtered import SafetyFilter
from rl_robot.policies.residual import Actor, Residual, untrained
from rl_robot.policies.stored import Stored
from rl_robot.policies.teleop import Drive, Supervised
from rl_robot.rewards.base import score
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import provenance
from rl_robot.workflows.filtering import with_filter
from rl_robot.workflows.learning import experience
from rl_robot.workflows.local import LocalStages
from rl_robot.workflows.stages import Attempt
from tests.workflows.gate_filter import WORLD, made_filter
from tests.workflows.offline_runs import rl_robot

MOST_M, ASIDE_M = 0.008, 0.02
QUICK = (*WORLD, "graph=false", "eval.every=0", "eval.final_episodes=0", "log.videos=false")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    for module in ("reporting", "method_run"):
        monkeypatch.setattr(f"rl_robot.workflows.{module}.report", lambda *_: "")


@pytest.fixture(scope="module")
def bundle():
    return made_filter(MOST_M)


def shown(bundle):
    blank = np.zeros(len(bundle.demo["action"]))
    return Episode(dict.fromkeys(("observation", "reward", "discount"), blank) | bundle.demo)


def filtered_parts(bundle):
    config = compose([f"safety_filter={bundle.digest}"], bundle.settings)
    return config, Demonstration({**bundle.demo, SAFETY_FILTER: bundle.pack()}, config)


@pytest.fixture(scope="module")
def aside(bundle, tmp_path_factory):
    """Episodes of a residual that leans towards one post, without the filter and with it."""
    config, demo = filtered_parts(bundle)
    arrays = safetensors.numpy.load(untrained(config.residual.limit))
    arrays["centre"] = np.float32([ASIDE_M / config.residual.limit[0], 0, 0, 0])
    folder, episodes = RunFolder(tmp_path_factory.mktemp("aside")), []
    for settings in (replace(config, safety_filter=None), config):
        stages = LocalStages(settings, demo, folder)
        episode = stages.run(Attempt(0, 0), lambda: safetensors.numpy.save(arrays))
        episodes.append(stages.score(episode))
    return episodes


def test_touching_a_post_is_a_violation_from_the_row_that_reaches_it(aside):
    plain = aside[0]
    row, post_m = plain["constraint"].argmax(), np.array([0.45 + 0.0575, 0.13])
    gap_m = np.linalg.norm(plain["tool_pose"][:, :2] - post_m, axis=1) - 0.0425
    assert 30 < row < plain.steps and gap_m[row] < 0.003 < gap_m[row - 2]


def test_the_filter_steers_clear_and_the_learner_sees_what_was_asked(aside, bundle):
    filtered, (config, demo) = aside[1], acting_parts(bundle)
    assert filtered.meta["true_success"] and not filtered["constraint"].any()
    assert filtered["filtered"][1:].all() and not filtered["held"].any()
    assert not filtered["intervened"].any()
    sent_m = (filtered["action"] - filtered["base_action"])[20:, 0]
    assert sent_m.min() > 0.003 and sent_m.max() < MOST_M + 0.001
    learned = experience(filtered, demo, np.array(config.residual.limit))
    np.testing.assert_allclose(learned.action[1:, 0] * 0.05, ASIDE_M, rtol=1e-5)


def test_the_labels_reach_neither_the_reward_nor_the_learner(aside, bundle):
    (config, demo), episode = acting_parts(bundle), aside[1]
    relabelled = episode.with_arrays(constraint=~episode["constraint"])
    one, other = (
        experience(score(e, demo, build(config.reward)), demo, np.array(config.residual.limit))
        for e in (episode, relabelled)
    )
    assert one.reward.any() and all(map(np.array_equal, one, other))


def test_it_keeps_a_safe_action_moves_an_unsafe_one_least_and_distrusts_what_is_far_off(bundle):
    safety, along_x = SafetyFilter(bundle, "it"), np.eye(8)[0]
    safety.reset(0)
    last, path = bundle.demo["action"][30:32]
    seen = np.r_[last, bundle.demo["object_track"][30]]
    assert safety.choose(asked := path + 0.006 * along_x, seen, last, 30) is asked
    moved = safety.choose(path + 0.021 * along_x, seen, last, 30) - path
    assert 0.004 < moved[0] < MOST_M and np.abs(moved[1:]).max() < 0.006
    assert safety.choose(path - 0.2 * along_x, seen, last, 30)[0] == pytest.approx(path[0] - 0.1)
    assert safety.choose(path, seen, last - 0.12 * along_x, 30) is None


def fearful(bundle):
    arrays = safetensors.numpy.load(bundle.weights)
    arrays["models.violation.biases.0"] = np.float32([[[1e3]]])
    return replace(bundle, weights=safetensors.numpy.save(arrays))


@pytest.mark.parametrize("drive", [None, Drive(np.eye(6)[0], 0)])
def test_no_correction_adds_up_on_a_base_that_holds(bundle, drive):
    base, (config, _) = fearful(bundle), acting_parts(bundle)
    demo = Demonstration({**bundle.demo, BASE_POLICY: base.pack()}, config)
    actor, limit = Actor([SIZE, 1]).requires_grad_(False), 0.05 * np.eye(7)[0]
    actor.centre.fill_(0.5)
    residual = Residual(Stored(demo, base.digest), actor, demo, limit, None)
    policy = Supervised(residual, config, lambda: drive)
    policy.reset(0)
    here, none, track = demo.actions[0], np.zeros(0), Track(*bundle.demo["object_track"][0])
    for _ in range(3):
        here = policy.act(Observation(0, 0, none, none, here[:7], here[7], track, here)).vector()
    assert here[0] - demo.actions[0, 0] == pytest.approx(3 * 0.012 if drive else 0.025)


def test_with_nothing_safe_it_holds_even_against_the_operator(bundle):
    config, demo = filtered_parts(fearful(bundle))
    policy = Policies(config, demo).for_episode(
        untrained(config.residual.limit),
        0,
        0,
        explore=True,
        supervised=lambda inner: Supervised(inner, config, lambda: Drive(np.ones(6), 0)),
    )
    policy.reset(0)
    here, none = bundle.demo["action"][0], np.zeros(0)
    track = Track(*bundle.demo["object_track"][0])
    for _ in range(3):
        action = policy.act(Observation(0, 0, none, none, here[:7], here[7], track, here))
        assert action.notes["held"] and action.notes["intervened"]
        np.testing.assert_array_equal(action.vector(), here)


def test_a_run_keeps_its_filter_without_the_source_and_passes_it_on(bundle, tmp_path):
    source, run = tmp_path / "filter", tmp_path / "run"
    bundle.save(source)
    words = (*QUICK, f"run_dir={run}", f"safety_filter={source}")
    rl_robot("train", *words, "episodes=0")
    shutil.rmtree(source)
    rl_robot("train", *words, "episodes=1")
    episode = Dataset(run).load(0)
    assert not episode["filtered"].any() and not episode["constraint"].any()
    with pytest.raises(UserError, match="made with safety_filter="):
        rl_robot("run", run / "policy", "safety_filter=null", "episodes=1", "graph=false")
    rl_robot("train", *QUICK, f"base={run}", "episodes=0", f"run_dir={tmp_path / 'next'}")
    kept = Bundle.load(tmp_path / "next" / "policy")
    assert kept.settings["safety_filter"] == bundle.digest
    damaged = kept.demo[SAFETY_FILTER].copy()
    damaged[len(damaged) // 2] ^= 1
    replace(kept, demo={**kept.demo, SAFETY_FILTER: damaged}).save(tmp_path / "damaged")
    with pytest.raises(UserError, match="does not carry safety_filter"):
        rl_robot("run", tmp_path / "damaged", "episodes=1", "graph=false")


def test_a_filter_that_is_missing_or_cut_short_is_refused_before_anything_is_made(bundle, tmp_path):
    words = ("train", *QUICK, f"run_dir={tmp_path / 'run'}", f"safety_filter={tmp_path / 'filter'}")
    with pytest.raises(UserError, match="does not exist"):
        rl_robot(*words)
    (tmp_path / "filter").mkdir()
    with pytest.raises(UserError, match="has no policy"):
        rl_robot(*words)
    bundle.save(tmp_path / "filter")
    (tmp_path / "filter" / "policy.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="cannot read the policy"):
        rl_robot(*words)
    assert not (tmp_path / "run").exists()


def changed(bundle, section, key, value):
    settings = copy.deepcopy(bundle.settings)
    settings[section][key] = value
    return replace(bundle, settings=settings)


MISMATCHES = {
    "task.name": lambda b: changed(b, "task", "name", "pick"),
    "robot.model": lambda b: changed(b, "robot", "model", "gen3_lite"),
    "robot.rate_hz": lambda b: changed(b, "robot", "rate_hz", 20.0),
    "camera.calibration": lambda b: changed(
        b, "camera", "calibration", b.settings["camera"]["calibration"] | {"intrinsics": [9.0] * 4}
    ),
    "cannot judge residual.limit": lambda b: changed(
        b, "steering", "limit", [0.01, 0.1, 0.03, 0, 0, 0.5, 0]
    ),
    "another demonstration": lambda b: replace(
        b, demo={**b.demo, "action": b.demo["action"] + 0.01 * np.eye(8)[0]}
    ),
    "not from 'offline method=safe_mpc'": lambda b: replace(b, weights=untrained([1])),
    "cannot move the arm": lambda b: replace(b, demo={}),
    "no violation": lambda b: replace(b, notes={"data_violating": 0}),
}


@pytest.mark.parametrize("why", MISMATCHES)
def test_a_filter_that_does_not_fit_is_refused(bundle, tmp_path, why):
    config = filtered_parts(bundle)[0]
    MISMATCHES[why](bundle).save(tmp_path)
    with pytest.raises(UserError, match=why):
        with_filter(shown(bundle), config, tmp_path, None)


def test_the_arms_episodes_give_a_filter_that_judges_by_places(aside, bundle, tmp_path, caplog):
    for index, episode in enumerate(aside):
        Dataset(tmp_path / "data").commit(episode.with_meta(index=index))
    provenance.keep(tmp_path / "data", bundle.settings, shown(bundle))
    words = f"data={tmp_path / 'data'}", "steps=2", "eval.every=0", f"run_dir={tmp_path / 'run'}"
    result = rl_robot("offline", "method=safe_mpc", *words)
    assert (result["data_violating"], result["data_successes"]) == (1, 1)
    arrays = safetensors.numpy.load(Bundle.load(tmp_path / "run" / "policy").weights)
    assert np.flatnonzero(arrays["models.placing"] == 0).tolist() == [5, 6, 7, 8]
    travelled_m = np.ptp(bundle.demo["tool_pose"][:, 1])
    assert np.ptp(arrays["models.guide"][:, 2]) * 0.03 == pytest.approx(travelled_m, rel=1e-4)
    config = filtered_parts(bundle)[0]
    config.sim.draw.tool_error_m = [0.02, 0]
    assert SAFETY_FILTER in with_filter(shown(bundle), config, tmp_path / "run/policy", None).arrays
    assert "another simulated world" in caplog.text
