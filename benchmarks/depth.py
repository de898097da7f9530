"""Measures the tracked object's 3-D displacement against the simulator's, with depth and without.

Usage: python -m benchmarks.depth [key=value...] [--tasks pick push] [--episodes 5]
"""

import argparse
import json
import time

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.control.local import LocalHardware
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.types import DEPTH, Action
from rl_robot.robot.status import Mode
from rl_robot.sim.script import scripted_actions
from rl_robot.sim.world import World
from rl_robot.vision.depth import DepthTracker
from rl_robot.vision.tracker import Tracker
from rl_robot.workflows.simulation import set_up


def measure(words: list[str], episodes: int) -> dict[str, object]:
    """The task's script from drawn starts, under the default error of the calibration."""
    config, shown, _ = set_up(compose(["sim.depth=true", "sim.tool_error_m=0", *words]))
    flat = shown["object_track"].copy()
    flat[:, DEPTH] = 0
    demos = {
        "depth": Demonstration(shown.arrays, config),
        "table_plane": Demonstration({**shown.arrays, "object_track": flat}, config),
    }
    world, colour = World(config), Tracker(demos["depth"].image, demos["depth"].box)
    hardware = LocalHardware(config, world, colour)
    errors_mm: dict[str, list[float]] = {name: [] for name in demos}
    visible = []
    for seed in range(episodes):
        hardware.reset_scene(seed)
        tracks, truth = [hardware.sighting()[0]], [world.object_m.copy()]
        for action in scripted_actions(world, config):
            hardware.command(Mode.MOVE, Action.from_vector(action))
            tracks.append(hardware.sighting()[0])
            truth.append(world.object_m.copy())
        visible += [track.visible for track in tracks]
        for name, demo in demos.items():
            error_m = demo.path_of(np.array(tracks))[:, [0, 1, 3]] - truth
            errors_mm[name] += list(1000 * np.linalg.norm(error_m - error_m[0], axis=1))
    frame, tracker, frame_ms = world.frame(), DepthTracker(colour, config), {}
    for name, given in (("depth", frame), ("table_plane", frame._replace(depth_mm=None))):
        began_s = time.process_time()
        for _ in range(100):
            tracker.update(given)
        frame_ms[name] = 10 * (time.process_time() - began_s)
    return {"visible": round(float(np.mean(visible)), 3)} | {
        name: {
            "mean_mm": round(np.mean(errors), 1),
            "worst_mm": round(max(errors), 1),
            "frame_ms": round(frame_ms[name], 2),
        }
        for name, errors in errors_mm.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--tasks", nargs="+", default=["pick", "push", "place", "turn"])
    parser.add_argument("--episodes", type=int, default=5)
    options = parser.parse_args()
    tasks = {t: measure([f"task={t}", *options.overrides], options.episodes) for t in options.tasks}
    print(
        json.dumps({"simulation": True, "overrides": options.overrides, "tasks": tasks}, indent=1)
    )


if __name__ == "__main__":
    main()
