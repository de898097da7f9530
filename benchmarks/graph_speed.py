"""How many times real time a simulated run goes, with rendering and tracking. Prints JSON.

python -m benchmarks.graph_speed [EPISODES] [key=value...]

Scoring, episode files, checkpoints and videos are in the time. Start-up is given apart.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.graph.harness import QUICK, Run

WARM_UP = 2
NO_UPDATES = "learner.updates_per_episode=0"
CASES = {
    "graph": [],
    "graph_without_updates": [NO_UPDATES],
    "in_process": ["graph=false"],
    "in_process_without_updates": ["graph=false", NO_UPDATES],
}


def measure(episodes: int, words: Sequence[str]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        began_s, metrics = time.monotonic(), Path(folder, "metrics.jsonl")
        settings = (*QUICK, *words, f"episodes={WARM_UP + episodes}", f"run_dir={folder}")
        with Run("train", "--json", *settings, echo=False) as run:
            run.until(lambda: metrics.exists() and metrics.stat().st_size, "the first episode")
            first_s = time.monotonic() - began_s
            run.result()
        rows = [json.loads(line) for line in metrics.read_text().splitlines()]
    robot_s, wall_s = (
        rows[-1][key] - rows[WARM_UP - 1][key] for key in ("robot_seconds", "wall_seconds")
    )
    return {"times_real_time": round(robot_s / wall_s, 1), "first_episode_s": round(first_s, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("episodes", type=int, nargs="?", default=40)
    parser.add_argument("words", nargs="*", metavar="key=value")
    options = parser.parse_args()
    results = {
        name: measure(options.episodes, [*words, *options.words]) for name, words in CASES.items()
    }
    print(json.dumps({"episodes": options.episodes, **results}, indent=1))


if __name__ == "__main__":
    main()
