"""`camera.encoder`: the shipped network, and the features of a demonstration and a live camera."""

import threading

import numpy as np
import pytest
import safetensors.torch
import torch

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import check_same_meaning, meaning
from rl_robot.data.episode import video_path
from rl_robot.nets.encoders import ResNet18
from rl_robot.vision.features import Features
from rl_robot.vision.video import write_video
from rl_robot.workflows.demos import read_demonstration
from tests.robot.test_tidy import recorded

FREE = threading.Event()
WORDS = [f"camera.encoder._target_={__name__}.MeanColour"]


class MeanColour:
    def __call__(self, image):
        assert threading.current_thread() is threading.main_thread() or FREE.wait(20)
        return image.mean(axis=(0, 1))


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


def test_resnet_gives_what_torchvision_pools_and_names_wrong_weights(tmp_path, monkeypatch):
    vision = pytest.importorskip("torchvision")
    net = vision.models.resnet18().eval()
    safetensors.torch.save_file(net.state_dict(), tmp_path / "model.safetensors")
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    tensor = vision.transforms.functional.to_tensor(image)
    preset = vision.models.ResNet18_Weights.DEFAULT.transforms()
    net.fc = torch.nn.Identity()
    expected = net(vision.transforms.Normalize(preset.mean, preset.std)(tensor)[None])[0]
    monkeypatch.setenv("RL_ROBOT_ENCODER", str(tmp_path))
    features = ResNet18(width_px=64)(image)
    np.testing.assert_allclose(features, expected.detach(), atol=1e-3)

    spoilers = {
        "not a ResNet": lambda path: safetensors.torch.save_file({"x": torch.zeros(1)}, path),
        "as safetensors": lambda path: torch.save({}, path),
        "not a folder that holds": lambda path: path.unlink(),
    }
    for cause, spoil in spoilers.items():
        spoil(tmp_path / "model.safetensors")
        with pytest.raises(UserError, match=cause):
            ResNet18()


def test_each_row_of_a_tidied_recording_has_the_features_of_its_own_frame(tmp_path):
    x_m = np.interp(np.arange(60), [0, 20, 50], [0, 0, 0.1])
    rows, path = np.outer(x_m, np.eye(4)[0]), tmp_path / "shown.npz"
    recorded(rows, rows).with_meta(teleoperated=True).save(path)
    with pytest.raises(UserError, match="needs the demonstration's frames"):
        read_demonstration(path, compose(WORDS))
    write_video(video_path(path), [grey(4 * row) for row in range(60)], 10)
    demo = read_demonstration(path, compose(WORDS))
    assert demo.steps < 50
    np.testing.assert_allclose(demo["image_features"][:, 1], 4 * demo["source_row"], atol=2)


def test_a_slow_encoder_holds_no_live_frame_up():
    features = Features(compose(WORDS))
    assert features.of(grey(1), fresh=True)[0] == 1
    assert [features.of(grey(2), fresh=False)[0] for _ in range(3)] == [1, 1, 1]
    FREE.set()
    while features.of(grey(3), fresh=False)[0] != 3:
        pass


def test_a_run_cannot_change_its_encoder():
    stored = meaning(compose(WORDS))
    with pytest.raises(UserError, match=r"made with camera\.encoder"):
        check_same_meaning(compose([]), stored)
