"""Each verb's wall time and peak memory, on a small input and on one ten times the usual size.

    python -m benchmarks.verbs
    python -m benchmarks.verbs --only record play --sizes small

Some commands take the outputs of others, which run first. The memory is that of the largest
process. A child's counts its parent's, so this process imports nothing of the project.
"""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.results import publish

PROGRAM = (sys.executable, "-m", "rl_robot")
SIZES = ("small", "large")
QUICK = "eval.every=0 eval.final_episodes=1"
BOX = "107,126,44,40"


@contextmanager
def operator(folder, seconds):
    process = multiprocessing.get_context("spawn").Process(target=_operate, args=(seconds,))
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _operate(seconds):
    """Through the console: confirms, and sways the tool for so long, a second each way."""
    from rl_robot.config.errors import UserError
    from rl_robot.control.gamepad import Hand
    from rl_robot.workflows.console.address import find
    from rl_robot.workflows.console.client import Client

    client, began_s = None, None
    while True:
        time.sleep(0.05)
        with suppress(UserError):  # the console is starting, or has ended
            client = client or Client(find(None))
            choices, now_s = client.state()["choices"], time.monotonic()
            began_s = (began_s or now_s) if "finish" in choices else None
            if began_s and now_s - began_s < seconds:
                way = (-1) ** int(now_s - began_s)
                client.drive(Hand(True, (0, way / 2, 0, 0, 0, 0)), now_s)
            elif name := next((n for n in ("finish", "confirm", "select") if n in choices), ""):
                client.decide(name, [*map(int, BOX.split(","))] if name == "select" else ())


@contextmanager
def live_run(folder, _):
    """The trained run, deployed and idle. Its console reads the run's metrics."""
    words = [*PROGRAM, "run", "run", "console.always=true"]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
        try:
            said = ""
            while "console:" not in said or "ready:" not in said:
                said += run.stderr.readline() or sys.exit(said)
            yield
        finally:
            run.terminate()


@contextmanager
def long_video(folder, frames):
    writer = multiprocessing.get_context("spawn").Process(target=_film, args=(folder, frames))
    writer.start()
    writer.join()
    yield


def _film(folder, frames):
    """An episode's video, forwards and backwards again and again."""
    from rl_robot.vision.video import read_frames, write_video

    images = [frame.image for frame in read_frames(folder / "run/episodes/000000.mp4")]
    write_video(folder / "video.mp4", islice(cycle(images + images[::-1]), frames), 30)


class Row(NamedTuple):
    command: str
    sizes: tuple[float, ...] = (0,)
    """The values of `n`."""
    needs: str = ""
    """The row whose output it takes."""
    within: Callable[[Path, float], AbstractContextManager] = lambda folder, n: nullcontext()
    """What is made ready before it, or goes on beside it, and is not measured."""


TRAINED = (3, 300)
STILL = "task=turn sim.placement_m=0 sim.placement_deg=0"
ROWS = {
    "help": Row("--help"),
    "mistake": Row("train tsak=push"),
    "method mistake": Row("pretrain method=ppo task=cue_recall method.windw=8"),
    "doctor": Row("doctor"),
    "train": Row(
        f"train task=turn seed=117 episodes={{n}} {QUICK} log.bag=true run_dir=run", TRAINED
    ),
    "eval": Row("eval run episodes={n}", (2, 100), "train"),
    "run": Row("run run episodes={n}", (2, 100), "train"),
    "console": Row("console run --status", TRAINED, "train", live_run),
    "replay": Row("replay run robot.speed={n}", (1, 0.1), "train"),
    "calibrate": Row("calibrate calibrate.poses={n}", (12, 120)),
    "teach": Row("teach", (2, 20), within=operator),
    "record": Row(f"record --to demos episodes=1 {STILL}", (2, 50), within=operator),
    "play": Row("play demos/bags --to played --rate 1000", (2, 50), "record"),
    "track": Row(f"track video.mp4 --box {BOX}", (50, 3000), "train", long_video),
    "inspect": Row("inspect run", TRAINED, "train"),
    "report": Row("report run", TRAINED, "train"),
    "import": Row("import run/bags --to imported", TRAINED, "train"),
    "export": Row("export run --to exported format=lerobot", TRAINED, "train"),
    "relabel": Row("relabel run --to relabelled reward=dtw demo=run", TRAINED, "train"),
    "offline": Row(
        "offline method=iql data=run steps=500 eval.every=0 run_dir=cloned", TRAINED, "train"
    ),
    "family": Row("family --to family episodes={n}", (1, 10)),
    "collect": Row(
        "collect env=dmc:reacher-easy action_repeat=5 episodes={n} --to play", (10, 1000)
    ),
    "world model": Row(
        "offline method=world_model data=play steps=50 eval.every=0", (10, 1000), "collect"
    ),
    "pretrain": Row(
        "pretrain method=ppo env=dmc:reacher-easy steps={n} eval.episodes=1", (2000, 20000)
    ),
}
"""`n` is the seconds of driving for teach, record and play, and the frames for track."""


def measure(command, folder):
    began_s = time.monotonic()
    with (folder / "log").open("w+") as log:
        words = [*PROGRAM, *shlex.split(command)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        child = subprocess.Popen(words, cwd=folder, **streams)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        said = {"said": log.read()[-300:]} if child.returncode else {}
    seconds = {"wall_s": time.monotonic() - began_s, "cpu_s": usage.ru_utime + usage.ru_stime}
    rounded = {key: round(value, 2) for key, value in seconds.items()}
    return {**rounded, "peak_mb": usage.ru_maxrss >> 10, **said}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=ROWS, default=[*ROWS])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave the outputs")
    parser.add_argument("--out", type=Path)
    options, result = parser.parse_args(), {}
    wanted = {*options.only, *(ROWS[name].needs for name in options.only)}
    with TemporaryDirectory() as scratch:
        os.environ["RL_ROBOT_RUNTIME_DIR"] = scratch  # or the operator might find a run of yours
        for size in options.sizes:
            (folder := (options.keep or Path(scratch)) / size).mkdir(parents=True, exist_ok=True)
            for name, row in ROWS.items():
                n = dict(zip(SIZES, row.sizes, strict=False)).get(size)
                if name in wanted and n is not None:
                    with row.within(folder, n):
                        found = {"n": n, **measure(row.command.format(n=n), folder)}
                    result.setdefault(name, {})[size] = found
                    print(name, size, found, file=sys.stderr, flush=True)
    publish(result, options.out)


if __name__ == "__main__":
    main()
