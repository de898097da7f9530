"""Each verb's wall time and peak memory, on a small input and on a larger one.

Later commands take the outputs of earlier ones. The memory is that of the largest process.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.results import publish

QUICK = "eval.every=0 eval.final_episodes=1"
COMMANDS = {
    "help": ("--help", 0, 0),
    "mistake": ("train tsak=push", 0, 0),
    "method mistake": ("pretrain method=ppo task=cue_recall method.windw=8", 0, 0),
    "doctor": ("doctor", 0, 0),
    "train": (f"train task=turn seed=117 episodes={{n}} {QUICK} log.bag=true run_dir=run", 3, 300),
    "eval": ("eval run episodes={n}", 2, 20),
    "run": ("run run episodes={n}", 2, 20),
    "replay": ("replay run", 0, 0),
    "calibrate": ("calibrate calibrate.poses={n}", 12, 120),
    "track": ("track run/episodes/000000.mp4 --box 107,126,44,40", 0, 0),
    "inspect": ("inspect run", 3, 300),
    "report": ("report run", 3, 300),
    "import": ("import run/bags --to imported", 3, 300),
    "export": ("export run --to exported format=lerobot", 3, 300),
    "relabel": ("relabel run --to relabelled reward=dtw demo=run", 3, 300),
    "offline": ("offline method=iql data=run steps=500 eval.every=0 run_dir=cloned", 3, 300),
    "family": ("family --to family episodes={n}", 1, 10),
    "collect": ("collect env=dmc:reacher-easy action_repeat=5 episodes={n} --to play", 10, 1000),
    "world model": ("offline method=world_model data=play steps=50 eval.every=0", 10, 1000),
    "pretrain": ("pretrain method=ppo env=dmc:reacher-easy steps={n} eval.episodes=1", 2000, 20000),
}
"""Each with the two sizes of its input. Those that have none run once."""


def measure(command, folder):
    began_s = time.monotonic()
    with (folder / "log").open("w+") as log:
        words = [sys.executable, "-m", "rl_robot", *shlex.split(command)]
        child = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        said = {"said": log.read()[-300:]} if child.returncode else {}
    seconds = {"wall_s": time.monotonic() - began_s, "cpu_s": usage.ru_utime + usage.ru_stime}
    rounded = {key: round(value, 2) for key, value in seconds.items()}
    return {**rounded, "peak_mb": usage.ru_maxrss >> 10, **said}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=[*COMMANDS])
    parser.add_argument(
        "--sizes", nargs="+", choices=("small", "large"), default=["small", "large"]
    )
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the outputs")
    parser.add_argument("--out", type=Path)
    options, result = parser.parse_args(), {}
    with TemporaryDirectory() as scratch:
        for size in options.sizes:
            (folder := (options.keep or Path(scratch)) / size).mkdir(parents=True, exist_ok=True)
            for name in options.only:
                command, n = COMMANDS[name][0], COMMANDS[name][1 + (size == "large")]
                if n or size == "small":
                    found = {"n": n, **measure(command.format(n=n), folder)}
                    result.setdefault(name, {})[size] = found
                    print(name, size, found, file=sys.stderr, flush=True)
    publish(result, options.out)


if __name__ == "__main__":
    main()
