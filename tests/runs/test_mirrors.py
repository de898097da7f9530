import json
import signal
import struct
import subprocess
import sys

import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.schema import LogConfig
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog, read_metrics
from rl_robot.runs.mirrors import open_mirrors

OFF = {"wandb_project": None, "wandb_offline": True, "tensorboard": False}
TRAIN_TWO_EPISODES = """
import json, os, pathlib, signal, sys
from rl_robot.config.schema import LogConfig
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog
from rl_robot.runs.mirrors import open_mirrors

folder = RunFolder(pathlib.Path(sys.argv[1]))
options = json.loads(sys.argv[2])
log = MetricsLog(folder.metrics, open_mirrors(folder, LogConfig(**options), {"seed": 3}))
for _ in range(2):
    episode = len(log.rows) + 1
    log.append({"kind": "train", "episode": episode, "return": episode / 2, "success": None})
assert "torch" not in sys.modules
assert ("tensorboard" in sys.modules) == options["tensorboard"]
if options["wandb_project"]:
    assert not sys.modules["wandb"].env.error_reporting_enabled()
else:
    assert "wandb" not in sys.modules
if sys.argv[3] == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
log.close()
"""
EIGHT_EPISODES = [(episode, episode / 2) for episode in range(1, 9)]


def train_without_then_with_a_mirror(root, **options):
    for chosen, end in ((OFF, "close"), (options, "close"), (options, "kill"), (options, "close")):
        command = [sys.executable, "-c", TRAIN_TWO_EPISODES, root, json.dumps(OFF | chosen), end]
        # Reading to the end also waits for W&B's own process, which outlives a kill.
        done = subprocess.run(command, timeout=120, capture_output=True, text=True)
        assert done.returncode == (-signal.SIGKILL if end == "kill" else 0), done.stderr


def wandb_history(path):
    """The rows of a .wandb file of one block: a header, then records with 7-byte headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, offset = path.read_bytes(), 7
    while offset < len(content):
        _, size, _ = struct.unpack_from("<IHB", content, offset)
        items = Record.FromString(content[offset + 7 : offset + 7 + size]).history.item
        if items:
            yield {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
        offset += 7 + size


def test_wandb_holds_every_row_once_under_one_id_after_a_late_start_and_a_kill(tmp_path):
    train_without_then_with_a_mirror(tmp_path, wandb_project="test")
    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert path.stem == f"run-{(tmp_path / 'wandb' / 'run_id').read_text()}"
    assert [(row["episode"], row["train/return"]) for row in wandb_history(path)] == EIGHT_EPISODES


def test_tensorboard_holds_every_row_once_after_a_late_start_and_a_kill(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train_without_then_with_a_mirror(tmp_path, tensorboard=True)
    events = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("train/return")] == EIGHT_EPISODES


def test_a_failing_mirror_warns_once_and_the_metrics_go_on(tmp_path, caplog):
    pytest.importorskip("tensorboard")
    folder = RunFolder(tmp_path)
    (tmp_path / "tensorboard").write_text("a file where the folder should be")
    log = MetricsLog(folder.metrics, open_mirrors(folder, LogConfig(tensorboard=True), {}))
    log.append({"kind": "train", "episode": 1})
    log.close()
    assert len(read_metrics(folder.metrics)) == 1
    assert caplog.text.count("TensorBoardMirror failed") == 1


def test_a_missing_package_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(UserError, match="get the tensorboard extra"):
        open_mirrors(RunFolder(tmp_path), LogConfig(tensorboard=True), {})
