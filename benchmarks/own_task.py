"""A task that is not shipped, by the documented commands and a scripted gamepad, in simulation.

    python -m benchmarks.own_task --out own_task.json

Calibrates, records `examples/can_on_tray.xml` through `joy`, and trains twice: in the world of
the recording, and in that world after the arm's base has been knocked 3 cm aside.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from rl_robot.config.compose import compose
from tests.graph.harness import Run
from tests.graph.player import TASK, record_can

KNOCK_M = (0.0, 0.03)
TRAY_M = np.array([0.45, 0.1])


def command(*words):
    with Run(*words, "--json") as run:
        assert run.finish(timeout_s=3600) == 0, run.log
        return run.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=60)
    parser.add_argument("--folder", type=Path, help="keep the files here")
    parser.add_argument("--out", type=Path, default=Path("own_task.json"))
    options = parser.parse_args()
    folder, seed = options.folder or Path(tempfile.mkdtemp()), f"seed={options.seed}"
    folder.mkdir(exist_ok=True)
    calibration, demos = folder / "calibration.yaml", folder / "demos"
    results = {"calibrate": command("calibrate", "--to", calibration, seed)}
    config = compose([f"settings={calibration}"])
    base_m = np.array(config.sim.draw.tool_error_m)
    with Run("record", "--to", demos, *TASK, f"settings={calibration}", seed, "--json") as run:
        record_can(run, config.camera.calibration, TRAY_M - base_m)
        results["record"] = run.result()
    train = (
        "train",
        f"demo={demos}",
        seed,
        f"episodes={options.episodes}",
        "eval.final_episodes=50",
    )
    results["train"] = command(*train, f"run_dir={folder / 'run'}")
    knocked = f"sim.draw.tool_error_m={(base_m + KNOCK_M).tolist()}"
    results["knocked"] = command(*train, knocked, f"run_dir={folder / 'knocked'}")
    shutil.copytree(folder / "knocked" / "policy", folder / "bundle")
    for used in (demos, folder / "knocked"):
        shutil.rmtree(used)
    results["bundle alone"] = command("run", folder / "bundle", "episodes=20")
    options.out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
