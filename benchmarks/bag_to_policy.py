"""From bags to a policy to online training, in simulation, by the user's commands.

The bags are of a training run in one world, so they hold its misses as well as its successes.
IQL learns the offset that works there. In a second world, whose tool error points elsewhere,
that offset is wrong, and the residual has to mend it.

Usage: python -m benchmarks.bag_to_policy [--task pick] [--seeds 100 101] [--folder DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.commands import rl_robot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="pick")
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 101], help="the two worlds")
    parser.add_argument("--episodes", type=int, default=20, help="to record, and to train online")
    parser.add_argument("--trials", type=int, default=50, help="for each success rate")
    parser.add_argument("--folder", type=Path, help="keeps the bags, the data and the runs")
    options = parser.parse_args()
    first, second = options.seeds
    online = [f"task={options.task}", f"episodes={options.episodes}", "eval.every=0"]
    online.append("log.videos=false")
    with tempfile.TemporaryDirectory() as scratch:
        logged, data, cloned, tuned = (
            (options.folder or Path(scratch)) / name for name in ("logged", "data", "iql", "tuned")
        )
        record = [f"seed={first}", "log.bag=true", "eval.final_episodes=0", f"run_dir={logged}"]
        rl_robot("train", *online, *record)
        imported = rl_robot("import", logged / "bags", "--to", data, f"demo={logged}")
        words = ["steps=3000", f"eval.episodes={options.trials}", f"run_dir={cloned}"]
        at_home = rl_robot("offline", "method=iql", f"data={data}", *words)
        words = [f"seed={second}", f"eval.final_episodes={options.trials}", f"run_dir={tuned}"]
        away = rl_robot("train", f"base={cloned}", *online, *words)
    result = {
        "simulation": True,
        "task": options.task,
        "imported": {key: imported[key] for key in ("episodes", "transitions")},
        "trials": options.trials,
        "iql_in_the_recorded_world": at_home["true_success"],
        "iql_in_the_second_world": away["base_success"],
        "with_its_residual": away["success"],
        "online_episodes": away["episodes"],
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
