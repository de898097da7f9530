"""Long runs under kills and a full disk, and each node's memory. Prints JSON.

python -m benchmarks.soak kills [N]     SIGKILLs of random nodes and of the whole run
python -m benchmarks.soak disk [N]      fills a tmpfs under a run N times; needs the right to mount
python -m benchmarks.soak memory [N]    resident memory over N episodes

The exit status is 1 if `problems` lists any. Words such as task=push go to `rl-robot train`.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import safetensors.numpy
import torch
import yaml

from tests.graph.evidence import (
    differences,
    episode_paths,
    read_episode,
    shared_memory,
    still_there,
)
from tests.graph.harness import QUICK, Run

WHOLE_RUN = "run"
VICTIMS = (
    *("sim", "arm", "camera", "policy", "rewarder", "replay_writer", "learner", "coordinator"),
    WHOLE_RUN,
)
SHARE_AT_WORK = 0.7
"""Of the kills, these wait for training to go on. The rest may strike during a recovery."""
FLAT_SHARE = 0.03
"""The most that a node may grow over the second half. Replay is full by episode 300."""
ENDLESS = 10**6


def read_video(path: Path) -> None:
    with av.open(str(path)) as file:
        if not sum(1 for _ in file.decode(video=0)):
            raise ValueError("it has no frames")


READERS = {
    ".npz": read_episode,
    ".mp4": read_video,
    ".pt": lambda path: torch.load(path, weights_only=True),
    ".safetensors": safetensors.numpy.load_file,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".jsonl": lambda path: [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]],
    ".yaml": lambda path: dict(yaml.safe_load(path.read_bytes())),
}


class Soak:
    """One run folder, and everything that has been found wrong with it."""

    def __init__(self, folder: Path, words: Sequence[str]) -> None:
        self.folder, self._words = folder, words
        self.problems: list[str] = []
        self._episodes: dict[Path, bytes] = {}
        self._read: set[tuple[Path, int]] = set()

    def train(self, episodes: int, *words: str) -> Run:
        settings = (*QUICK, *self._words, f"episodes={episodes}", f"run_dir={self.folder}")
        return Run("train", "--json", *settings, *words, echo=False)

    def count(self) -> int:
        return len(episode_paths(self.folder))

    def go_on(self, run: Run) -> None:
        done = self.count()
        run.until(lambda: self.count() > done, "another episode")

    def note_episodes(self) -> None:
        for path in set(episode_paths(self.folder)) - self._episodes.keys():
            self._episodes[path] = path.read_bytes()

    def audit(self, run: Run) -> int:
        """Waits until no process of `run` is left, checks the folder, and returns the status."""
        status = run.finish()
        if "Traceback" in run.log:
            self.problems.append(run.log[run.log.index("Traceback") :])
        for path, content in self._episodes.items():
            if not path.exists() or path.read_bytes() != content:
                self.problems.append(f"{path.name} was lost or changed")
        self.note_episodes()
        for path in self.folder.rglob("[!.]*.*"):
            if (
                path.suffix in READERS
                and (key := (path, path.stat().st_mtime_ns)) not in self._read
            ):
                self._read.add(key)
                try:
                    READERS[path.suffix](path)
                except Exception as error:
                    self.problems.append(f"{path.name} is unreadable: {error}")
        return status

    def conclude(self, reference: Path) -> dict[str, Any]:
        """Finishes the run on the graph, and compares it with one that nothing disturbed."""
        total = self.count() + 2
        with self.train(total) as run:
            if self.audit(run):
                self.problems.append(f"the last resume failed: {run.log}")
        with self.train(total, "graph=false", "log.videos=false", f"run_dir={reference}") as run:
            run.process.wait()
            run.result()
        self.problems += differences(self.folder, reference)
        rows = READERS[".jsonl"](self.folder / "metrics.jsonl")
        if [row["episode"] for row in rows if row["kind"] == "train"] != [*range(1, total + 1)]:
            self.problems.append("metrics.jsonl does not have one row for each episode")
        self.problems += [f"{path.name} was left" for path in self.folder.rglob("*.tmp")]
        videos = len(list(self.folder.glob("episodes/[!.]*.mp4")))
        return {"episodes": total, "episodes_with_video": videos, "problems": self.problems}


def kills(count: int, scratch: Path, rng: random.Random, words: Sequence[str]) -> dict[str, Any]:
    soak, struck, memory = Soak(scratch / "run", words), Counter[str](), set()
    while struck.total() < count:
        with soak.train(ENDLESS) as run:
            victim = ""
            while struck.total() < count and victim not in ("coordinator", WHOLE_RUN):
                victim, at_work, delay = rng.choice(VICTIMS), rng.random(), rng.random()
                if at_work < SHARE_AT_WORK:
                    soak.go_on(run)
                time.sleep(delay * (1.0 if at_work < SHARE_AT_WORK else 3.0))
                soak.note_episodes()
                memory |= shared_memory(run.nodes().values())
                since = len(run.lines)
                if victim == WHOLE_RUN:
                    run.process.kill()
                else:
                    run.kill(victim)
                    run.said(f"the {victim} node ended by SIGKILL", since)
                struck[victim] += 1
                print(f"kill {struck.total()}: {victim}, {soak.count()} episodes", file=sys.stderr)
            run.process.terminate()
            soak.audit(run)
    result = soak.conclude(scratch / "unbroken")
    soak.problems += [f"{path} was left" for path in still_there(memory)]
    return {"kills": count, "victims": dict(struck), **result}


def disk(count: int, scratch: Path, rng: random.Random, words: Sequence[str]) -> dict[str, Any]:
    """Each time a different amount stays free, so that a different write is the one to fail."""
    volume, errors = scratch / "volume", []
    soak, ballast = Soak(volume / "run", words), volume / "ballast"
    volume.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", volume], check=True)
    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", volume])
        for _ in range(count):
            with soak.train(ENDLESS) as run:
                soak.go_on(run)
                subprocess.run(
                    ["dd", "if=/dev/zero", f"of={ballast}", "bs=64K"], capture_output=True
                )
                subprocess.run(["truncate", f"--size=-{rng.randrange(400)}K", ballast], check=True)
                status = soak.audit(run)
            errors += re.findall("^error: .*", run.log, re.MULTILINE)
            if status != 2 or "No space left on device" not in run.log:
                soak.problems.append(f"status {status} on a full disk: {run.log}")
            ballast.unlink()
        return {"fills": count, "errors": errors, **soak.conclude(scratch / "unbroken")}


def memory(count: int, scratch: Path, _: random.Random, words: Sequence[str]) -> dict[str, Any]:
    """The slope is fitted to the second half of the run."""
    soak = Soak(scratch / "run", words)
    marks = np.unique(np.linspace(1, count, 100).round().astype(int))
    samples_kb: dict[str, list[int]] = {}
    with soak.train(ENDLESS) as run:
        soak.go_on(run)
        pids = {**run.nodes(), "runner": run.process.pid}
        for mark in marks:
            run.until((soak.folder / "episodes" / f"{mark - 1:06d}.npz").exists)
            for node, pid in pids.items():
                status = Path(f"/proc/{pid}/status").read_text()
                samples_kb.setdefault(node, []).append(int(status.split("VmRSS:")[1].split()[0]))
    half, nodes = len(marks) // 2, {}
    for node, sizes in samples_kb.items():
        slope = float(np.polyfit(marks[half:], sizes[half:], 1)[0])
        nodes[node] = {
            "first_middle_last_mb": [round(sizes[i] / 1024, 1) for i in (0, half, -1)],
            "kb_an_episode": round(slope, 2),
        }
        if slope * (count - marks[half]) > FLAT_SHARE * sizes[half]:
            soak.problems.append(f"{node} grows by {slope:.1f} kB an episode")
    return {"episodes": count, "nodes": nodes, "problems": soak.problems}


def main() -> None:
    modes = {"kills": (kills, 200), "disk": (disk, 5), "memory": (memory, 2000)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=modes)
    parser.add_argument("words", nargs="*", metavar="[N] key=value")
    parser.add_argument("--seed", type=int, default=0, help="of the victims and the delays")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in DIR, and leave it")
    options = parser.parse_intermixed_args()
    (soak, count), words, began_s = modes[options.mode], options.words, time.monotonic()
    if words and words[0].isdecimal():
        count = int(words.pop(0))
    with TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        result = soak(count, scratch, random.Random(options.seed), words)
    print(json.dumps({**result, "wall_seconds": round(time.monotonic() - began_s)}, indent=1))
    sys.exit(bool(result["problems"]))


if __name__ == "__main__":
    main()
