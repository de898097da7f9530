"""The world model's predictions, codes, skills and adaptation, and the speed of its update.

Usage: python -m benchmarks.world_model [PART...] [--work DIR] [--out world_model.json]

Data and finished runs that are in `--work` are used again. Steps are the agent's actions, each of
which is five of point_mass's own. One pre-trained model serves every seed of adaptation.
"""

import argparse
import json
import resource
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.commands import rl_robot
from benchmarks.results import publish
from rl_robot.data.dataset import Dataset
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Observation, Track
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import Bundle, acting_parts
from rl_robot.runs.checkpoints import load_checkpoint
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.collecting import collect
from rl_robot.workflows.method import Context
from rl_robot.workflows.method_job import method_config, method_job
from rl_robot.workflows.method_run import make_method, train_method
from rl_robot.workflows.world_model import WorldModelMethod

POINT_MASS = ["env=dmc:point_mass-easy", "action_repeat=5"]
PLAY = {
    "point_mass": [*POINT_MASS, "episodes=150"],
    "kinova": ["task=push", "method=world_model", "episodes=200"],
    "pixels": ["env=dmc:cartpole-balance", "action_repeat=4", "pixels=true", "episodes=24"],
}
UPDATES = {"point_mass": 3000, "kinova": 2000, "pixels": 1000}
RETURN, MAX_STEPS, EVALUATE_EVERY, EVALUATIONS = 500, 20_000, 200, 10
"""Adaptation must reach this mean return, of a possible 1000 less the way to the target."""
TRIALS, TRIAL_STEPS, MOVED_M = 6, 60, 0.01
RAIL, CART_PX = slice(30, 34), 7


class ReachedError(Exception):
    """Ends a run early."""


def quiet(*_: object) -> None:
    pass


def evaluations(run: Path) -> list[dict]:
    path = RunFolder(run).metrics
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [row for row in rows if row["kind"] == "evaluation"]


class Benchmark:
    def __init__(self, work: Path, seed: int, words: list[str]) -> None:
        self._work, self._seed, self._words = work, seed, words

    def data(self, name: str) -> Path:
        if not (to := self._work / f"{name}-play").exists():
            collect(None, to, [*PLAY[name], f"seed={self._seed}"], quiet)
        return to

    def trained(self, name: str, *words: str) -> Path:
        run, steps = self._work / "-".join([name, *words]), UPDATES[name]
        given = ["method=world_model", f"data={self.data(name)}", f"run_dir={run}"]
        given += [f"steps={steps}", f"seed={self._seed}", "eval.every=0", *self._words, *words]
        if not RunFolder(run).report.exists():
            with method_job("offline", given, quiet) as job:
                train_method(*job, quiet)
        return run

    @contextmanager
    def opened(self, run: Path, **changes: object) -> Iterator[WorldModelMethod]:
        config, _, _ = method_config("offline", [], run)
        config.method.update(changes)
        with closing(Context(config, RunFolder(run), quiet)) as context:
            yield make_method(context)

    def model(self, name: str) -> dict:
        row = evaluations(run := self.trained(name))[-1]
        row["error_over_still"] = row["open_loop_error"] / row["still_error"]
        row["shuffled_over_error"] = row["shuffled_error"] / row["open_loop_error"]
        with self.opened(run) as method:
            method.load_state_dict(load_checkpoint(RunFolder(run).checkpoint)["method"])
            if name == "pixels":
                row["cart_error_px"] = self.cart_errors(method)
            else:
                truth, *guesses = method.forecasts(512)
                errors = [np.sqrt(np.square(g[-1] - truth[-1]).mean(0)) for g in guesses]
                columns = np.array(errors, float).round(3).tolist()
                row["by_input"] = dict(
                    zip(("open_loop", "shuffled", "still"), columns, strict=True)
                )
                row["skills"] = self.told_apart(method)
            if name == "kinova":
                row["play"] = self.play(method.context)
        return row

    def cart_errors(self, method: WorldModelMethod) -> dict:
        """Medians at the last step, if the cart is in view. It is the reddest part of its rail."""
        errors = []
        for index in range(8):
            rails = [pictures[-1, :, RAIL, :, 0].sum(1) for pictures in method.forecasts(24, index)]
            sums = np.lib.stride_tricks.sliding_window_view(np.array(rails), CART_PX, -1).sum(-1)
            columns = sums.argmax(-1)[:, sums[0].max(-1) > CART_PX]
            errors.append(np.abs(columns[1:] - columns[0]))
        medians = np.median(np.hstack(errors), 1).tolist()
        return dict(zip(("open_loop", "shuffled", "still"), medians, strict=True))

    def told_apart(self, method: WorldModelMethod) -> dict:
        """Each skill is named from its last position, by the nearest mean of the other trials.

        That is the point's or the tool's, and no speed or command. Each episode has its own start.
        """
        skills, context = method.agent.skills, method.context
        asks = [
            Ask(derive_seed(self._seed, "trial", n), skill=n % skills, steps=TRIAL_STEPS)
            for n in range(TRIALS * skills)
        ]
        episodes = context.pool.play(method.weights(), asks)
        last = np.array([context.seen(episode)["observation"][-1] for episode in episodes])
        ends = method.agent.inputs(last).numpy().reshape(TRIALS, skills, -1)
        ends = ends[..., : 3 if context.demo else 2]
        others = (ends.sum(0) - ends) / (TRIALS - 1)
        named = np.square(ends[:, :, None] - others[:, None]).sum(-1).argmin(-1)
        accuracy = float((named == np.arange(skills)).mean())
        stopped = float(np.mean([not episode.finished for episode in episodes]))
        return {"accuracy": accuracy, "over_chance": accuracy * skills, "stopped": stopped}

    def play(self, context: Context) -> dict:
        episodes = list(Dataset(self.data("kinova")))
        paths = [context.demo.path_of(episode["object_track"])[:, :2] for episode in episodes]
        moved = [np.linalg.norm(path[-1] - path[0]) > MOVED_M for path in paths]
        stopped = [not episode.finished for episode in episodes]
        return {"moved_the_object": float(np.mean(moved)), "stopped": float(np.mean(stopped))}

    def resampling(self) -> dict:
        runs = {"with": ["steps=650"], "without": ["steps=650", "method.resample=false"]}
        return {
            key: evaluations(self.trained("point_mass", *words))[-1]["codes_used"]
            for key, words in runs.items()
        }

    def adapted(self, seed: int, pretrained: bool) -> dict:
        run = self._work / f"adapt-{seed}-{'pretrained' if pretrained else 'scratch'}"
        words = [f"fork_from={self.trained('point_mass')}"] if pretrained else POINT_MASS
        words = ["method=adapt", *words, f"seed={seed}", f"steps={MAX_STEPS}", f"run_dir={run}"]
        words += ["eval.every=1", f"eval.every_steps={EVALUATE_EVERY}"]

        def reached() -> int | None:
            return next((r["step"] for r in evaluations(run) if r["return"] >= RETURN), None)

        def watch(*_: object) -> None:
            if reached():
                raise ReachedError

        words += [f"eval.episodes={EVALUATIONS}", *self._words]
        with suppress(ReachedError), method_job("pretrain", words, watch) as job:
            watch()
            train_method(*job, watch)
        return {"steps": reached(), "returns": [round(r["return"]) for r in evaluations(run)]}

    def adaptation(self) -> dict:
        rows = [
            {
                "seed": seed,
                "pretrained": self.adapted(seed, True),
                "scratch": self.adapted(seed, False),
            }
            for seed in range(3 * self._seed, 3 * self._seed + 3)
        ]
        return {"return": RETURN, "max_steps": MAX_STEPS, "seeds": rows}

    def push(self) -> dict:
        """The skills of the Kinova's play, adapted by the object's reward alone."""
        run = self._work / "push"
        words = ["method=adapt", f"fork_from={self.trained('kinova')}", f"run_dir={run}"]
        words += ["steps=10000", "eval.every=1", "eval.every_steps=2500", "eval.episodes=10"]
        words += ["method.warm_up=1000", "method.update_every=10"]
        with method_job("pretrain", [*words, *self._words], quiet) as job:
            train_method(*job, quiet)
        keys = "step", "return", "true_success"
        return {key: [row[key] for row in evaluations(run)] for key in keys}

    def bag(self) -> dict:
        """By commands alone, from a bag with no rewards. The runs are too short to learn."""
        names = "logged", "world", "adapted", "residual"
        logged, world, adapted, residual = (self._work / f"bag-{name}" for name in names)
        online = [f"seed={self._seed}", "eval.every=0", "eval.final_episodes=0"]
        rl_robot("train", "task=push", "episodes=6", "log.bag=true", *online, f"run_dir={logged}")
        words = f"data={logged / 'bags'}", "steps=200", "eval.every=0", f"run_dir={world}"
        model = rl_robot("offline", "method=world_model", *words)
        words = f"fork_from={world}", "task=push", "steps=1200", f"run_dir={adapted}"
        rl_robot("pretrain", "method=adapt", *words)
        alone = rl_robot("run", adapted, "episodes=2")
        based = rl_robot("train", f"base={adapted}", "episodes=2", *online, f"run_dir={residual}")
        return {"model": model, "run": alone, "as_a_base": based, "act_ms": self.acting(adapted)}

    def acting(self, run: Path) -> dict:
        """What the policy node calls each tick, by the CPU's time. The first call counts too."""
        bundle, times_s = Bundle.load(RunFolder(run).policy), []
        policy = Policies(*acting_parts(bundle)).for_episode(bundle.weights, 0, 0, explore=False)
        for episode in Dataset(run):
            policy.reset(0)
            for row, commanded in zip(episode["observation"], episode["action"], strict=True):
                seen = Observation(
                    0, 0, row[:0], row[:0], row[:7], row[7], Track(*row[8:]), commanded
                )
                start = time.process_time()
                policy.act(seen)
                times_s.append(time.process_time() - start)
        return {"median": 1e3 * statistics.median(times_s), "max": 1e3 * max(times_s)}

    def speed(self) -> dict:
        """Whole updates, sampling included, in turns with their matrix products alone.

        The paper's networks get a tenth of its batch, so that a CPU is done in seconds.
        """
        from benchmarks.updates import Products

        data, rows = self._work / "speed-play", {}
        if not data.exists():
            collect(None, data, [*POINT_MASS, "episodes=3"], quiet)
        tenth = ["method.size=paper", "+method.batch=5", "+method.starts=250"]
        for name, words, updates, rounds in (("small", [], 10, 9), ("paper", tenth, 1, 3)):
            words = ["method=world_model", f"data={data}", "device=cpu", *words]
            words += [f"run_dir={self._work / f'speed-{name}'}"]
            with method_job("offline", words, quiet) as (config, _, _):
                method = make_method(Context(config, RunFolder(Path(config.run_dir)), quiet))
                with Products() as products:
                    method.update(1)
                seconds = {"update": [], "products": []}
                for turn in range(rounds):
                    for key, times in seconds.items():
                        start = time.process_time()
                        for step in range(turn * updates, (turn + 1) * updates):
                            method.update(step + 2) if key == "update" else products()
                        times.append((time.process_time() - start) / updates)
            update, limit = (1 / statistics.median(times) for times in seconds.values())
            rows[name] = {"updates_per_s": update, "limit_per_s": limit, "share": update / limit}
        return rows


def main() -> None:
    parts = [*PLAY, "resampling", "adaptation", "push", "bag", "speed"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--set", action="append", default=[], help="a key=value for every run")
    parser.add_argument("--work", type=Path, help="keeps the data, the runs and their reports")
    parser.add_argument("--out", type=Path, help="a JSON file")
    options = parser.parse_args()
    for part in set(options.parts) - set(parts):
        parser.error(f"there is no part {part}")
    torch.set_num_threads(1)
    result = {"seed": options.seed}
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark((options.work or Path(scratch)).resolve(), options.seed, options.set)
        for part in options.parts or parts:
            torch.set_flush_denormal(True)  # as the training loop has it, and the next line too
            np.empty(30 << 20, np.uint8)
            start = time.process_time()
            row = benchmark.model(part) if part in PLAY else getattr(benchmark, part)()
            peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            result[part] = row | {"cpu_s": time.process_time() - start, "peak_gb_so_far": peak_gb}
    publish(result, options.out)


if __name__ == "__main__":
    main()
