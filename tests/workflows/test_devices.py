"""Each method keeps its tensors on the device that it is given, across a resume too."""

from unittest import mock

import pytest
import torch

from rl_robot.nets.compositional import Compositional
from rl_robot.nets.step import Graphed
from rl_robot.workflows import learning, method, method_run, world_model
from tests.workflows.far_device import FAR, FarDevice, FarGenerator
from tests.workflows.offline_runs import rl_robot
from tests.workflows.scripted_bots import scripted
from tests.workflows.test_world_model import TINY

POINT = ("task=point_bot", "action_repeat=10")
PICTURES = ("env=dmc:cartpole-swingup", "pixels=true", "action_repeat=100")
SKILLS = (*POINT, "method.skills=2", "method.round_steps=20", "method.steps_per_update=4")
ADAPT = ("method=adapt", "method.warm_up=1", "method.update_every=5", *TINY)
PLANNER = ("method.initial_steps=8", "method.round_steps=8", "method.round_episodes=1")
RUNS = {
    "bc": ("offline", "method=bc", *POINT),
    "iql": ("offline", "method=iql", *POINT),
    "world_model": ("offline", "method=world_model", *TINY, "eval.every=0"),
    "safe_mpc": ("offline", "method=safe_mpc", *POINT, *PLANNER, "method.candidates=20"),
    "ppo": ("pretrain", "method=ppo", *POINT, "method.layers=2"),
    "ppo from pictures": ("pretrain", "method=ppo", *PICTURES, "method.epochs=1"),
    "adapt": ("pretrain", *ADAPT, *POINT),
    "adapt from pictures": ("pretrain", *ADAPT, *PICTURES),
    **{name: ("pretrain", f"method={name}", *SKILLS) for name in ("diayn", "smm", "aps")},
}

pytestmark = pytest.mark.long


@pytest.fixture
def device(monkeypatch):
    mode, call = FarDevice(), Graphed.__call__

    def captured(*arguments):
        with mock.patch.object(mode, "capturing", True):
            return call(*arguments)

    monkeypatch.setattr(Graphed, "__call__", captured)
    monkeypatch.setattr(method_run, "report", lambda *_: "")
    monkeypatch.setattr(world_model, "ROUNDS", 1)
    monkeypatch.setattr(
        "rl_robot.workflows.imagining.torch", mock.Mock(Generator=lambda _: FarGenerator())
    )
    for module in (method, learning):
        monkeypatch.setattr(module, "pick_device", lambda _: FAR)
    with mode:
        yield mode


def test_the_stand_in_refuses_what_cuda_would(device):
    there = torch.nn.Linear(2, 2).to(FAR).weight.detach() * 2
    for slip in (there.numpy, lambda: there + torch.ones(2), lambda: Graphed(float)(there.sum())):
        with pytest.raises(AssertionError):
            slip()
    assert there.cpu().numpy().shape == (2, 2)


@pytest.mark.parametrize("name", RUNS)
def test_a_method_trains_and_resumes_there(device, tmp_path, name):
    words = [*RUNS[name], "eval.episodes=1", f"run_dir={tmp_path / 'run'}"]
    if "offline" in words:
        words.append(f"data={scripted(tmp_path / 'data', 2, 4)}")
    for steps in (10, 20):
        assert rl_robot(*words, f"steps={steps}")["steps"] == steps
    assert device.calls > 100


def test_the_compositional_network_can_be_captured(device):
    net, rows = Compositional(101, 1, 2, joined=8).to(FAR), torch.zeros(3, 101, device=FAR)
    assert Graphed(net)(rows).device == FAR


@pytest.mark.parametrize(("name", "loss"), [([], "critic"), (["learner=hudor"], "actor")])
def test_the_residual_trains_and_resumes_there(device, tmp_path, name, loss):
    words = ["train", *name, "learner.warm_up_episodes=0", "learner.updates_per_episode=4"]
    words += ["graph=false", "eval.every=0", "eval.final_episodes=0", "log.videos=false"]
    for episodes in (1, 3):
        rl_robot(*words, f"episodes={episodes}", f"run_dir={tmp_path}")
    assert device.calls > 100 and f"{loss}_loss" in (tmp_path / "metrics.jsonl").read_text()
