"""`pretrain method=ppo`, and the environments that it is shown on."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.stepping import Ask, Step
from rl_robot.data.types import Observation, Track
from rl_robot.learners.ppo import Ppo
from rl_robot.policies.remembering import Remembering
from rl_robot.policies.steering import Steered, Steering
from rl_robot.runs.checkpoints import load_checkpoint
from rl_robot.runs.metrics import read_metrics
from rl_robot.sim.recall import PendulumNoVelocity
from rl_robot.workflows import method_run
from rl_robot.workflows.environments import ControlSuite, make_environment
from rl_robot.workflows.rollouts import Worker, play
from rl_robot.workflows.simulation import set_up
from tests.learners.test_ppo import learner_of
from tests.workflows.offline_runs import rl_robot

SMALL = ("method=ppo", "method.width=16", "method.epochs=3", "device=cpu")
CUE = ("task=cue_recall", "method.batch_steps=350")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(method_run, "report", lambda *_: "")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pretrain(run, *words):
    return rl_robot("pretrain", f"run_dir={run}", *SMALL, *words)


def rows(run, kind):
    found = [row for row in read_metrics(run / "metrics.jsonl") if row["kind"] == kind]
    return [{k: v for k, v in row.items() if k != "wall_seconds"} for row in found]


class Uneven:
    """Half of its episodes take 2 steps, and half 30. Each step earns 1."""

    low, high = -np.ones(1), np.ones(1)

    def reset(self, seed):
        self.left = 30 if seed % 2 else 2
        return np.zeros(1)

    def step(self, action):
        self.left -= 1
        return Step(np.zeros(1), 1.0, not self.left, not self.left)


def test_a_cue_is_recalled_only_if_the_window_reaches_back_to_it(tmp_path):
    for window, least, most in ((8, 0.95, 1), (1, 0.4, 0.6)):
        run, words = tmp_path / str(window), ("method=ppo", "task=cue_recall", "steps=2100")
        rl_robot("pretrain", *words, f"run_dir={run}", f"method.window={window}")
        assert least <= rl_robot("eval", run, "episodes=300")["success"] <= most


def test_a_run_that_is_cut_off_resumes_to_the_bit_and_keeps_its_best(tmp_path, monkeypatch):
    words = ("task=pendulum_no_velocity", "method.batch_steps=200", "steps=1130")
    words += ("eval.every_steps=400", "eval.episodes=1", "method.lr=0.02")
    whole, update, calls = pretrain(tmp_path / "whole", *words), Ppo.update, iter(range(9))

    def dying(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(Ppo, "update", dying)
    with pytest.raises(KeyboardInterrupt):
        pretrain(tmp_path / "parts", *words)
    parts = rl_robot("pretrain", f"run_dir={tmp_path / 'parts'}")
    assert (parts["steps"], parts["return"]) == (1130, whole["return"])
    assert rows(tmp_path / "whole", "update") == rows(tmp_path / "parts", "update")
    assert parts["return"] == max(row["return"] for row in rows(tmp_path / "parts", "evaluation"))
    first, second = (
        load_checkpoint(method_run.RunFolder(tmp_path / name).checkpoint)["method"]["learner"]
        for name in ("whole", "parts")
    )
    assert all(first[key].equal(second[key]) for key in first) and first["returns.count"] == 1130


def test_a_fork_begins_from_its_parents_state_and_leaves_it_intact(tmp_path):
    parent, child = tmp_path / "parent", tmp_path / "child"
    pretrain(parent, *CUE, "steps=700")
    before = {path: path.read_bytes() for path in parent.rglob("*") if path.is_file()}
    changes = "steps=350", "method.window=7", "method.std=0.2"
    rl_robot("pretrain", f"fork_from={parent}", f"run_dir={child}", *changes)
    assert before == {path: path.read_bytes() for path in parent.rglob("*") if path.is_file()}
    state = load_checkpoint(method_run.RunFolder(child).checkpoint)["method"]["learner"]
    assert state["returns.count"] == 1050
    assert state["agent.log_std"].exp().item() == pytest.approx(0.2, abs=0.01)


def test_short_episodes_are_not_favoured_and_the_run_ends_at_its_last_step(tmp_path):
    scene = ("task=pendulum_no_velocity", f"task.scene._target_={__name__}.Uneven")
    result = pretrain(tmp_path, *scene, "method.batch_steps=1000", "steps=4003", "method.epochs=1")
    assert result["steps"] == 4003
    assert np.mean([r["return"] for r in rows(tmp_path, "update")[:3]]) == pytest.approx(16, abs=3)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("method.window=0", "window must be"),
        ("method.window=2.5", "window must be"),
        ("method.heads=3", "multiple of"),
        ("method.discount=1.5", "discount must be"),
        ("method.std=wide", "std must be"),
        ("method.epochs=0", "epochs must be"),
        ("method.batch_steps=0", "batch_steps must be"),
        ("+method.colour=1", "colour"),
        ("pixels=true", "pixels=true is for"),
        ("randomise=true", "randomise=true is for"),
    ],
)
def test_a_wrong_setting_is_refused_and_leaves_nothing(tmp_path, word, cause):
    with pytest.raises(UserError, match=cause):
        pretrain(tmp_path / "run", "task=cue_recall", word)
    assert not (tmp_path / "run/config.yaml").exists()


def test_the_pendulum_is_gymnasiums_without_its_velocity():
    gymnasium = pytest.importorskip("gymnasium")
    ours, peer = PendulumNoVelocity(), gymnasium.make("Pendulum-v1")
    for seed in range(3):
        np.testing.assert_allclose(ours.reset(seed), peer.reset(seed=seed)[0][:2], atol=1e-6)
        last, speeds = False, []
        while not last:  # pumping reaches the limits of both torque and speed
            action = np.array([(seed + 1) * np.sign(peer.unwrapped.state[1])])
            step, (seen, reward, ended, last, _) = ours.step(action), peer.step(action)
            np.testing.assert_allclose([*step[0], step.reward], [*seen[:2], reward], atol=1e-6)
            assert (step.terminal, step.last) == (ended, last)
            speeds.append(abs(seen[2]))
    assert max(speeds) == 8


def test_pixels_are_drawn_once_for_a_repeated_action_and_train(tmp_path, monkeypatch):
    drawn, picture = [], ControlSuite.picture
    monkeypatch.setattr(ControlSuite, "picture", lambda *both: drawn.append(1) or picture(*both))
    words = ["env=dmc:cartpole-swingup", "pixels=true", "action_repeat=100"]
    config = compose(words)
    frames = play(make_environment(config), lambda _: np.ones(1), 0, config)["observation"]
    assert (frames.shape, frames.dtype, len(drawn)) == ((11, 64, 64, 3), np.uint8, 11)
    assert (frames[0] != frames[-1]).any()
    words += ["frame_stack=2", "method.depth=2", "eval.episodes=1", "steps=14"]
    assert pretrain(tmp_path, *words)["steps"] == 14


def test_a_randomised_world_depends_on_the_episodes_seed_alone():
    config = Config(env="dmc:cartpole-balance", randomise=True)
    env, pushed = make_environment(config), []
    for seed in (1, 2, 1):
        env.reset(seed)
        pushed.append((env.env.physics.model.body_mass[1], env.step(np.ones(1)).observation[3]))
    assert pushed[0] == pushed[2] != pushed[1]
    assert pushed[0][0] * pushed[0][1] == pytest.approx(pushed[1][0] * pushed[1][1], rel=0.3)


def test_a_gymnasium_image_is_resized_and_its_colours_can_be_randomised():
    pytest.importorskip("Box2D")
    for randomise in (False, True):
        env = make_environment(Config(env="gym:CarRacing-v3", randomise=randomise))
        assert env.reset(0).shape == (64, 64, 3)
        assert (env._source._env.unwrapped.road_color != 102).any() == randomise
    with pytest.raises(UserError, match="no domain_randomize"):
        make_environment(Config(env="gym:Pendulum-v1", randomise=True))


@pytest.fixture(scope="module")
def hidden():
    return set_up(compose(["task=hidden_pick", "sim.draw={}", "pixels=true"]))


def test_the_cube_is_in_no_frame_from_the_first_few_until_it_is_lifted(hidden):
    _, demo, images = hidden
    red = np.array([(image[..., 0] > 2.5 * image[..., 1] + 30).sum() for image in images])
    visible = demo["object_track"][:, 3]
    assert red[:4].min() > 200 and visible[:4].all() and visible[-10:].all()
    assert not red[5:29].any() and not visible[5:29].any()


@pytest.mark.parametrize("pixels", [False, True])
def test_the_arms_episodes_are_learned_as_they_were_acted(hidden, pixels):
    config = replace(hidden[0], pixels=pixels, randomise=not pixels)
    demo = Demonstration(hidden[1].arrays, config)
    steering = Steering(config.steering, demo)
    assert steering.spaces.shape == ((64, 64, 3) if pixels else (5,))
    agent = Remembering(steering.spaces, 0.9, window=20, width=8, layers=1, heads=1, depth=2)
    learner, worker = learner_of(agent, std=0.1), Worker(config, demo.source)
    agent.net.head.weight.data *= 10
    episodes = worker.play(agent.to_weights(), [Ask(1, True)])
    assert any(worker._stages._config.sim.draw.tool_error_m) == config.randomise
    assert not pixels or episodes[0]["image_features"].dtype == np.uint8
    row = learner.update([steering.seen(e) for e in episodes], np.random.default_rng(0))
    assert abs(row["kl"]) < 1e-6


def test_on_the_arm_it_forgets_at_a_reset_and_holds_still_past_its_demonstration(hidden):
    config, shown = replace(hidden[0], pixels=False), hidden[1]
    steering = Steering(config.steering, Demonstration(shown.arrays, config))
    agent = Remembering(steering.spaces, window=50, width=8, layers=1, heads=1, depth=1)
    policy, pose, played = Steered(steering, agent, Ask(0)), shown["tool_pose"][0], []
    for x_px in (100.0, 160.0, 100.0):
        policy.reset(0)
        tracks = [Track(x_px, 140.0, 0.0, step < 4) for step in range(60)]
        seen = [Observation(0, 0, pose, pose, pose, 1.0, t, shown["action"][0]) for t in tracks]
        played.append(np.array([policy.act(row).vector() for row in seen]))
    np.testing.assert_array_equal(played[0], played[2])
    assert (played[0][40] != played[1][40]).any() and (played[0][50:] == played[0][49]).all()
