"""The command line's contract, on real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rl_robot.config.compose import compose, to_yaml

HEAVY = {"torch", "mujoco", "dm_control", "rclpy"}


def rl_robot(folder: Path, *arguments: str) -> tuple[int, str, list[str], set[str]]:
    """The exit status, stdout, the lines of stderr, and the packages that were loaded."""
    done = subprocess.run(
        [sys.executable, "-m", "rl_robot", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    imports = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "rl_robot" in loaded
    lines = [line for line in done.stderr.splitlines() if not line.startswith("import time:")]
    return done.returncode, done.stdout, lines, loaded


def assert_refused_lightly(folder: Path, arguments: list[str], offer: str) -> None:
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    status, output, lines, loaded = rl_robot(folder, *arguments)
    assert (status, output, len(lines)) == (2, "", 1), lines
    assert lines[0].startswith("error: ") and offer in lines[0]
    assert not loaded & HEAVY
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize(
    ("command", "offer"),
    [
        ("", "VERB"),
        ("trian", "train"),
        ("train --fast", "unknown option --fast"),
        ("train task=[red]<b>", "'[red]<b>'; choose from: "),
        ("train --json run_dir=a/b reward=ot", "object_ot"),
        ("train run_dir=a robot.sped=1", "robot.speed"),
        ("train robot.model=gen4", "gen3, gen3_6dof, gen3_lite"),
        ("train episodes=many", "whole number"),
        ("train robot.rate_hz=500", "from 5 to 50"),
        ("train sim.object_rgb=[1,0]", "list of 3"),
        ("train sim.object_rgb=[1,", "cannot read"),
        ("train --config-dir nowhere", "nowhere does not exist"),
        ("eval nowhere", "not a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    command: str, offer: str, tmp_path: Path
) -> None:
    assert_refused_lightly(tmp_path, command.split(), offer)


@pytest.mark.parametrize(
    ("made_with", "word", "offer"),
    [
        ("task=push", "robot.rate_hz=20", "made with robot.rate_hz=10.0"),
        ("robot=kinova", "episodes=5", "moves only with robot=kinova"),
        ("reward._target_=lab.Reward", "episodes=5", "would run lab.Reward"),
    ],
)
def test_a_refused_resume_leaves_the_run_as_it_was(
    made_with: str, word: str, offer: str, tmp_path: Path
) -> None:
    (tmp_path / "config.yaml").write_text(to_yaml(compose([made_with])))
    assert_refused_lightly(tmp_path, ["train", "run_dir=.", word], offer)


@pytest.mark.parametrize("command", ["--help", "train --help"])
def test_help_loads_nothing_heavy(command: str, tmp_path: Path) -> None:
    status, output, lines, loaded = rl_robot(tmp_path, *command.split())
    assert (status, lines) == (0, []) and output.startswith("usage: rl-robot")
    assert not loaded & HEAVY


def test_own_plug_ins_train_and_json_is_alone_on_stdout(tmp_path: Path) -> None:
    for name, text in {
        "lab_parts.py": (
            "from rl_robot.policies.replay import Playback\n"
            "from rl_robot.rewards.distance import Distance\n"
            "print('a plug-in that talks')\n"
            "def base(demo): return Playback(demo.actions)\n"
        ),
        "own/reward/mine.yaml": "_target_: lab_parts.Distance",
        "own/base/mine.yaml": "_target_: lab_parts.base",
        "own/task/mine.yaml": "defaults: [push]\nname: ${oc.env:HOME}, <b>",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = (
        "train --json --config-dir own reward=mine base=mine task=mine run_dir=007 graph=false "
        "episodes=1 sim.tool_error_m=0 eval.every=0 eval.final_episodes=0 log.videos=no"
    )
    status, output, lines, _ = rl_robot(tmp_path, *command.split())
    assert status == 0 and "a plug-in that talks" in lines, lines
    result = json.loads(output)
    assert (result["run_dir"], result["episodes"]) == (str(tmp_path / "007"), 1)
    assert "name: ${oc.env:HOME}, <b>\n" in (tmp_path / "007/config.yaml").read_text()
