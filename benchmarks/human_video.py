"""Training from a person's video, by the documented commands, in simulation.

    python -m benchmarks.human_video --tasks pick push --seeds 100 101 102

A rendered hand shows each task, and a folder gets its video and noisy keypoints. The robot then
trains in the harmful world that `train task=TASK seed=SEED` would draw: once from the folder, and
once from the scripted base with the video as `reward_demo`. `--only-film` just writes the folders.
"""

import argparse
import csv
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import yaml
from scipy.ndimage import gaussian_filter1d

from benchmarks.commands import rl_robot
from rl_robot.config.compose import compose
from rl_robot.config.schema import WorldDraw
from rl_robot.data.formats.keypoints import COLUMNS, CSV
from rl_robot.vision.video import write_video
from rl_robot.workflows import simulation
from tests.sim.person import Person

VIDEO_HZ, KEYPOINT_HZ = 24, 60
SIZE = "sim.image_size=[640,480]"
SLOWER = 1.6
JITTER_M, DRIFT_M, DRIFT_S, BIAS_M = 0.003, 0.002, 0.5, 0.002
"""Deviations on each axis of each keypoint: from row to row, slowly wandering, and constant."""
BLANK_SHARE, DROPOUT_S = 0.02, 0.3


def film(folder, task, seed):
    """Writes the folder. Returns the object's box in the first frame, and its true displacement."""
    rng = np.random.default_rng(seed)
    config = compose([f"task={task}", SIZE])
    shift_m = rng.uniform(-0.02, 0.02, 2) * (config.task.goal == "object")
    person = Person(config, SLOWER, shift_m, WorldDraw())
    times, moments = np.arange(0, person.seconds, 1 / KEYPOINT_HZ), []

    def frames():
        for frame_s in np.arange(0, person.seconds + 1 / VIDEO_HZ, 1 / VIDEO_HZ):
            moments.extend(person.at(s) for s in times[len(moments) :] if s <= frame_s)
            person.at(frame_s)
            yield person.picture()

    folder.mkdir(parents=True)
    write_video(folder / "video.mp4", frames(), VIDEO_HZ)
    points = np.array([moment.keypoints for moment in moments])
    drift = gaussian_filter1d(rng.standard_normal(points.shape), DRIFT_S * KEYPOINT_HZ, axis=0)
    points += rng.normal(0, JITTER_M, points.shape) + rng.normal(0, BIAS_M, points.shape[1:])
    points += DRIFT_M * drift / drift.std()
    points[rng.random(points.shape[:2]) < BLANK_SHARE] = np.nan
    points[abs(times - rng.uniform(0, person.seconds)) < DROPOUT_S / 2] = np.nan
    with (folder / CSV).open("w", newline="") as file:
        rows = np.c_[times, points.reshape(len(times), -1)].round(4)
        csv.writer(file).writerows([COLUMNS, *np.where(np.isnan(rows), "", rows.astype(str))])
    return person.box, (moments[-1].object_m - moments[0].object_m).tolist()


def train(*words):
    result = rl_robot("train", *words)
    keys = ("episodes", "robot_seconds", "eval_episodes", "labels", "base_success", "success")
    return {key: result[key] for key in keys}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["pick", "push"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--uses", nargs="+", default=["demo", "reward_demo"])
    parser.add_argument("--only-film", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the files here")
    parser.add_argument("--out", type=Path, default=Path("human_video.json"))
    parser.add_argument("--set", nargs="+", default=[], metavar="key=value", help="for train")
    options, results = parser.parse_args(), {}
    root = options.folder or Path(tempfile.mkdtemp())
    for task, seed in ((task, seed) for task in options.tasks for seed in options.seeds):
        folder, words = root / f"{task}-{seed}", [f"task={task}", f"seed={seed}"]
        settings = folder / "settings.yaml"
        if not settings.exists():
            box, moved_m = film(folder, task, seed)
            draw = simulation.set_up(compose(words))[0].sim.draw
            truth = {"draw": asdict(draw), "demonstrated_m": moved_m}  # for the report alone
            human = {"object": ",".join(map(str, box)), "frame": "base"}
            settings.write_text(yaml.safe_dump({"human": human, "sim": truth}))
        words += [f"settings={settings}", "graph=false", "log.videos=false"]
        words += ["episodes=30", "eval.final_episodes=50", *options.set]
        uses = {
            "demo": [f"demo={folder}"],
            "reward_demo": [
                *(f"reward_demo={folder / 'video.mp4'}", "human.same_camera=true"),
                "human.object=null",  # it is found from the base's picture of it
            ],
        }
        for use in [] if options.only_film else options.uses:
            name = f"{folder.name}-{use}"
            results[name] = train(*words, *uses[use], f"run_dir={root / name}")
            print(name, results[name], flush=True)
            options.out.write_text(json.dumps(results, indent=1))
    print(f"the files are in {root}")


if __name__ == "__main__":
    main()
