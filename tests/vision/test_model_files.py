"""Where models come from, and what is said when they cannot be had. None is needed here."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.nets.pretrained import DETECTOR
from rl_robot.vision.selection import select
from rl_robot.vision.video import write_video

IMAGE = np.zeros((64, 64, 3), np.uint8)
CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("by_make", [False, True])
def test_a_missing_extra_names_the_command_for_this_install(by_make, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    if by_make:
        (tmp_path / "stamp-dependencies").touch()
    require("models", "json")
    with pytest.raises(UserError, match="transformers is not installed") as refusal:
        select(IMAGE, "red cube")
    assert shlex.split(str(refusal.value).partition("with: ")[2]) == (
        ["make", "-C", str(CHECKOUT), "install", "EXTRAS=models", f"VENV={tmp_path}"]
        if by_make
        else [sys.executable, "-m", "pip", "install", f"{CHECKOUT}[models]"]
    )


def test_a_folder_is_used_only_with_safetensors(tmp_path, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.setenv(DETECTOR.variable, str(tmp_path))
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(UserError, match=r"not a folder that holds model\.safetensors"):
        DETECTOR.folder()
    (tmp_path / "model.safetensors").touch()
    assert DETECTOR.folder() == tmp_path


def test_no_network_gives_one_line(tmp_path):
    pytest.importorskip("huggingface_hub")
    write_video(tmp_path / "clip.mp4", [IMAGE], 10)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        kept = {k: v for k, v in os.environ.items() if "proxy" not in k.lower() and k[:3] != "HF_"}
        hub = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        done = subprocess.run(
            [sys.executable, "-m", "rl_robot", "track", tmp_path / "clip.mp4", "--text", "cube"],
            env={**kept, **hub, DETECTOR.variable: ""},
            capture_output=True,
            text=True,
            timeout=120,
        )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"cannot download {DETECTOR.default}" in line and DETECTOR.variable in line


@pytest.mark.parametrize("typed", ["", ",", "3", "1,2,3", "1;2", "9" * 400 + ",1"])
def test_a_selection_that_is_no_click_box_or_words_is_refused(typed):
    with pytest.raises(UserError, match="X,Y"):
        select(IMAGE, typed)
