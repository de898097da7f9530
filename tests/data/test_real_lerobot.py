"""Against lerobot itself, in the environment whose interpreter `LEROBOT_PYTHON` names."""

import json
import os
import subprocess

import numpy as np
import pytest

from rl_robot.workflows.exporting import export
from tests.data.foreign import imported, quiet
from tests.data.test_lerobot_datasets import ours, shades

PYTHON = os.environ.get("LEROBOT_PYTHON", "")
pytestmark = pytest.mark.skipif(not PYTHON, reason="LEROBOT_PYTHON is not set")

LOAD = """
chunk = {"action": [0, 0.1]}
data = LeRobotDataset("local/ours", root, video_backend="pyav", delta_timestamps=chunk)
plain = lambda key, value: value.float().mean().item() if "images" in key else value.tolist()
frames = [data[index] for index in range(len(data))]
print(json.dumps([{k: v if k == "task" else plain(k, v) for k, v in f.items()} for f in frames]))
"""
WRITE = """
camera = {"shape": (64, 64, 3), "names": ["height", "width", "channels"]}
features = {
    "observation.state": {"dtype": "float32", "shape": (2,), "names": ["a", "b"]},
    "action": {"dtype": "float32", "shape": (1,), "names": None},
    "observation.force": {"dtype": "float32", "shape": (2, 2), "names": None},
    "observation.images.top": {"dtype": "video", **camera},
    "observation.images.side": {"dtype": "image", **camera},
}
data = LeRobotDataset.create("local/theirs", 30, features, root)
for index in range(18):
    frame = {
        key: numpy.full(f["shape"], 10 * index, "uint8" if "images" in key else "float32")
        for key, f in features.items()
    }
    data.add_frame({**frame, "task": "stack"})
    if index % 6 == 5:
        data.save_episode()
data.finalize()
"""


def lerobot(script, root):
    start = (
        "import json, numpy, sys\nfrom lerobot.datasets import LeRobotDataset\nroot = sys.argv[1]"
    )
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(root.parent / "cache")}
    environment.pop("PYTHONPATH", None)
    words = [PYTHON, "-c", start + script, root]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_lerobot_indexes_every_frame_of_an_export(tmp_path):
    episodes = ours(tmp_path / "ours")
    export(tmp_path / "ours", tmp_path / "out", [], quiet)
    frames = json.loads(lerobot(LOAD, tmp_path / "out"))
    steps = [(episode, row) for episode in episodes for row in range(episode.steps)]
    for frame, (episode, row) in zip(frames, steps, strict=True):
        assert frame["task"] == episode.meta["task"]
        assert frame["observation.state"] == pytest.approx(episode["observation"][row])
        assert frame["action"][0] == pytest.approx(episode["action"][row + 1])
        assert 255 * frame["observation.images.tracked"] == pytest.approx(20 * row, abs=3)
        assert 255 * frame["observation.images.wrist"] == pytest.approx(250 - 20 * row, abs=3)


def test_a_dataset_that_lerobot_wrote_imports(tmp_path):
    lerobot(WRITE, tmp_path / "theirs")
    _, episodes = imported(tmp_path / "theirs", tmp_path / "out")
    for index, (episode, values) in enumerate(
        zip(episodes, np.r_[:180:10].reshape(3, 6), strict=True)
    ):
        assert episode["observation"][:, 1].tolist() == values.tolist()
        assert episode["observation_force"][:, 3].tolist() == values.tolist()
        assert episode["action"][1:, 0].tolist() == values[:-1].tolist()
        for suffix in ("mp4", "side.mp4"):
            seen = shades(tmp_path / "out" / "episodes" / f"{index:06d}.{suffix}")
            np.testing.assert_allclose(seen, values, atol=4)
