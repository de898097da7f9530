"""New rewards for stored episodes."""

import numpy as np
import pytest

import rl_robot.sim  # noqa: F401
from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.workflows.relabelling import relabel
from rl_robot.workflows.sources import made_with
from tests.data.foreign import contents, quiet
from tests.rewards.toy import toy_demo, toy_episode, track_of


@pytest.fixture
def logged(tmp_path):
    """A perfect episode, then two with the object untouched, one of which an operator passed."""
    demo, dataset = toy_demo(), Dataset(tmp_path / "data")
    perfect, untouched = toy_episode(demo.source["object_track"]), toy_episode(track_of([0] * 21))
    perfect.with_arrays(**demo.source).save(tmp_path / "demo.npz")
    judged = untouched.with_meta(success=True, labels="operator")
    for index, episode in enumerate([perfect, untouched, judged]):
        dataset.commit(episode.with_meta(index=index, rewarded=False))
    (dataset.root / "episodes" / "000001.wrist.mp4").write_text("frames")
    return dataset.root


@pytest.mark.parametrize("reward", ["distance", "dtw"])
def test_a_rewarder_scores_a_copy_and_the_source_is_unchanged(logged, tmp_path, reward):
    before = contents(logged)
    relabel(logged, tmp_path / "out", [f"reward={reward}", f"demo={tmp_path}/demo.npz"], quiet)
    episodes = list(Dataset(tmp_path / "out"))
    assert [episode.total_reward for episode in episodes] == pytest.approx([1, 0, 0], abs=1e-6)
    assert [episode.meta["success"] for episode in episodes] == [True, False, True]
    assert all(episode.meta["rewarded"] for episode in episodes)
    assert (tmp_path / "out/episodes/000001.wrist.mp4").read_text() == "frames"
    assert contents(logged) == before


def test_a_real_arms_run_gives_its_own_demonstration_and_settings(logged, tmp_path):
    (tmp_path / "demo.npz").rename(logged / "demo.npz")
    config = compose(["robot=kinova", "robot.speed=1", "reward=distance", "task.tolerance_m=1"])
    (logged / "config.yaml").write_text(to_yaml(config))
    assert relabel(logged, tmp_path / "out", [], quiet)["mean_return"] == pytest.approx(1 / 3)
    assert all(episode.meta["success"] for episode in Dataset(tmp_path / "out"))
    relabel(tmp_path / "out", tmp_path / "again", ["reward=dtw"], quiet)
    kept = made_with(tmp_path / "again")
    assert kept["reward"] == compose(["reward=dtw"]).reward and kept["robot"]["driver"] == "kinova"


def test_what_cannot_be_relabelled_changes_nothing(logged, tmp_path):
    demo = f"demo={tmp_path}/demo.npz"
    relabel(logged, tmp_path / "used", ["reward=distance", demo], quiet)
    before = contents(tmp_path)
    for to, words, cause in [
        ("data", [demo], "never changed"),
        ("data/inner", [demo], "never changed"),
        ("used", [demo], "holds episodes already"),
        ("out", [], "give demo="),
        ("out", ["env=dmc:cartpole-swingup"], "needs 'physics' rows of width 4"),
        ("out", ["env=dmc:cartpole-fly"], "swingup"),
        ("out", ["env=gym:Pendulum-v1"], "dmc:"),
        ("out", ["env=dmc:reacher-easy"], "new goal"),
    ]:
        with pytest.raises(UserError, match=cause):
            relabel(logged, tmp_path / to, words, quiet)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["cartpole-swingup", "walker-run"])
def test_a_task_gives_the_rewards_that_stepping_it_gave(tmp_path, name):
    from dm_control import suite

    env = suite.load(*name.split("-"), task_kwargs={"random": 3})
    actions = np.random.default_rng(0).uniform(-1, 1, (41, *env.action_spec().shape))
    env.reset()
    states, rewards = [env.physics.get_state()], [0.0]
    for action in actions[1:]:
        rewards.append(env.step(action).reward)
        states.append(env.physics.get_state())
    arrays = {"observation": np.array(states), "physics": np.array(states), "action": actions}
    arrays |= {"reward": np.zeros(41), "discount": np.ones(41)}
    Dataset(tmp_path / "data").commit(Episode(arrays, {"index": 0}))
    relabel(tmp_path / "data", tmp_path / "out", [f"env=dmc:{name}"], quiet)
    assert np.ptp(rewards[1:]) > 1e-4
    np.testing.assert_allclose(Dataset(tmp_path / "out").load(0)["reward"], rewards, rtol=1e-5)
