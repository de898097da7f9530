"""Compositional against plain networks, on the family's training tasks and held-out tasks.

Usage: python -m benchmarks.composition [key=value...] [--seeds 100] [--folder DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.commands import rl_robot

KEPT = ("episodes", "success", "test_episodes", "test_success", "train_loss", "test_loss")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for 'rl-robot offline'")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--folder", type=Path, help="keeps the data and the runs, which resume")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        data, networks = folder / "family", {}
        if not data.exists():
            rl_robot("family", "--to", data)
        words = ["method=bc", f"data={data}", "env=family", f"offline.split={data / 'split.json'}"]
        words += [f"steps={options.steps}", f"eval.every_steps={options.steps}", "eval.episodes=10"]
        for network in ("mlp", "compositional"):
            for seed in options.seeds:
                run = [f"network={network}", f"seed={seed}", f"run_dir={folder}/{network}-{seed}"]
                result = rl_robot("offline", *words, *run, *options.overrides)
                networks.setdefault(network, []).append({key: result[key] for key in KEPT})
    header = {"simulation": True, "steps": options.steps, "seeds": options.seeds}
    print(json.dumps({**header, "overrides": options.overrides, **networks}, indent=1))


if __name__ == "__main__":
    main()
