"""What `train` refuses before the first episode, where it would fail late or lose a file."""

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.episode import REQUIRED, Episode
from rl_robot.learners.actor_critic import ActorCritic
from rl_robot.rewards.distance import Distance
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import set_up
from rl_robot.workflows.prepare import training_job
from rl_robot.workflows.words import named_base
from tests.data.demonstrations import push

DEMO = Episode({**dict.fromkeys(REQUIRED, np.zeros(41)), **push()})


class FlatNoise:
    def noise(self, rng, episode, steps, axes):
        return np.zeros(steps)


class NotANumber(Distance):
    def match(self, path, target):
        plan, cost = super().match(path, target)
        return plan, cost * np.nan


class WithArrays(ActorCritic):
    def __init__(self, problem):
        settings = {k: v for k, v in compose([]).learner.items() if k != "_target_"}
        super().__init__(problem, **settings)

    def state_dict(self):
        return {"mean": np.zeros(3)}


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("explorer.correlation_episodes=0", "correlation_episodes must be above 0"),
        ("reward.end_share=2", "from 0 to 1"),
        (f"explorer._target_={__name__}.FlatNoise", r"of shape \(40, 4\)"),
        (f"reward._target_={__name__}.NotANumber", "NotANumber is not finite"),
        (f"learner._target_={__name__}.WithArrays", "only tensors and plain"),
    ],
)
def test_a_plug_in_that_would_fail_later_is_refused_now(word, cause):
    with pytest.raises(UserError, match=cause):
        set_up.try_plugins(compose([word, "device=cpu"]), DEMO)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run_dir=", "needs a path"),
        ("pixels=true", "means nothing"),
        ("steering.guided=false", "means nothing"),
        ("robot=kinova sim.draw.mass_scale=1 camera.calibration.pose=[0,0,1,1,0,0,0]", "simulator"),
    ],
)
def test_a_word_that_would_mislead_is_refused(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=cause), training_job(words.split()):
        pass
    assert not list(tmp_path.iterdir())


def test_a_new_run_replaces_no_demonstration_but_that_of_its_own_killed_set_up(tmp_path):
    config, folder = compose([]), RunFolder(tmp_path)
    for _ in range(2):
        set_up.save(config, folder, DEMO, [])
        folder.config.unlink()
    with pytest.raises(UserError, match=r"holds a demo\.npz"):
        set_up.save(config, folder, DEMO.with_meta(index=1), [])


def test_a_run_that_is_named_after_its_base_does_not_become_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nearest/policy").mkdir(parents=True)
    (tmp_path / "nearest/policy/policy.json").touch()
    assert named_base(["base=nearest"], None) == (["base=nearest"], None)
