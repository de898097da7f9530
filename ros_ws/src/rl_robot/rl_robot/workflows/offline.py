"""Training from stored episodes: one loop for every method, which resumes exactly."""

import copy
import logging
import math
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from rl_robot.config.compose import meaning, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.files import write_atomically
from rl_robot.data.region import Region
from rl_robot.data.sampler import INDEX, TEST, TRAIN, Sampler
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.types import Array
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.network import Network
from rl_robot.runs.checkpoints import load_checkpoint, save_checkpoint
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog, Row
from rl_robot.runs.mirrors import open_mirrors
from rl_robot.workflows import cloning, lessons
from rl_robot.workflows.environments import FAMILY, Environment, make_environment, play
from rl_robot.workflows.evaluation import evaluate, summary
from rl_robot.workflows.learning import Retraining
from rl_robot.workflows.offline_methods import Method, NetworkMethod
from rl_robot.workflows.offline_set_up import ENVIRONMENT_KEYS, create, retrains
from rl_robot.workflows.reporting import report
from rl_robot.workflows.sources import check_datasets, portable
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.training import REGION_MARGIN_M

LOG_EVERY, CHECKPOINT_EVERY = 100, 1000
LOSS_ROWS = 8192

_log = logging.getLogger(__name__)


def train_offline(
    config: Config, base: Path | None, task_named: bool, progress: Progress
) -> dict[str, Any]:
    """The caller holds the folder's lock, as `offline_job` does."""
    folder = RunFolder(Path(str(config.run_dir)))
    torch.set_flush_denormal(True)  # Adam's moments decay into them, and they are very slow
    with ExitStack() as undo:
        undo.callback(torch.set_flush_denormal, False)
        if not folder.config.exists():
            config = create(config, folder, base, task_named, progress)
        run = OfflineRun(config, folder, progress)
        method = run.method()
        write_atomically(folder.config, to_yaml(config).encode())  # it marks the run as set up
        _log.info(f"run folder: {folder.root}")
        result = run.train(method)
        return {**result, "run_dir": str(folder.root), "report": str(report(config, folder))}


def evaluate_offline(config: Config, progress: Progress) -> dict[str, Any]:
    """`eval`, for a policy that is not the arm's. It has no base to be compared with."""
    folder = RunFolder(Path(str(config.run_dir)))
    with folder.lock():
        bundle = Bundle.load(folder.policy)
        found = OfflineRun(config, folder, progress).evaluate(bundle, "test", config.episodes)
        row = {"episodes": 0, "base_success": None, "success": None, **found}
        MetricsLog(folder.metrics).append({"kind": "test", "step": bundle.notes.get("step"), **row})
        return {**row, "run_dir": str(folder.root), "report": str(report(config, folder))}


class OfflineRun:
    def __init__(self, config: Config, folder: RunFolder, progress: Progress) -> None:
        self._config, self._folder, self._progress = config, folder, progress
        arrays = Episode.load(folder.demo).arrays if folder.demo.exists() else None
        self._demo = Demonstration(arrays, config) if arrays else None
        on_arm = bool(self._demo and config.simulated and config.sim.draw)
        self._acts = bool(config.eval.every and (on_arm or config.env))

    def method(self) -> Method:
        if self._demo:  # as its evaluations will have it, so that a resume rounds alike
            torch.set_num_threads(1)
        try:
            if self._demo and retrains(self._config):
                return Retraining(self._config, self._demo, self._folder)
            return NetworkMethod(self._config, self._sampler_for)
        except ValueError as error:
            raise UserError(f"the method refuses its settings: {error}") from error

    def train(self, method: Method) -> dict[str, Any]:
        config, folder, done = self._config, self._folder, 0
        if folder.checkpoint.exists():
            state = load_checkpoint(folder.checkpoint)
            if state.get("data") != method.identity:
                raise UserError(f"the data is no longer what {folder.root} was trained on")
            method.load_state_dict(state["method"])
            done = state["step"]
        mirrors = open_mirrors(folder, config.log, meaning(config))
        with closing(MetricsLog(folder.metrics, mirrors)) as log:
            logged = {(row["kind"], row.get("step")) for row in log.rows}
            began_s = time.monotonic() - max([0, *(r.get("wall_seconds", 0) for r in log.rows)])
            total, metrics = max(done, config.steps), dict[str, Any]()
            for step in range(done + 1, total + 1):
                metrics |= method.update(step)
                evaluating = step % config.offline.every == 0 or step == total
                if evaluating or step % LOG_EVERY == 0:
                    self._progress("updates", step, total, "")
                    row = {name: float(value) for name, value in metrics.items()}
                    if not all(map(math.isfinite, row.values())):
                        raise UserError(f"the losses overflowed by step {step}; try a lower rate")
                    row["wall_seconds"] = round(time.monotonic() - began_s, 3)
                    if ("update", step) not in logged:
                        log.append({"kind": "update", "step": step, **row})
                if evaluating and ("evaluation", step) not in logged:
                    bundle = self._bundle(method.weights(), step)
                    found = self.evaluate(bundle, "validation", config.eval.episodes)
                    log.append({"kind": "evaluation", "step": step, **found})
                if evaluating or step % CHECKPOINT_EVERY == 0:
                    self._bundle(method.weights(), step).save(folder.policy)
                    state = {"step": step, "data": method.identity, "method": method.state_dict()}
                    save_checkpoint(folder.checkpoint, state)
            if done == total:
                self._bundle(method.weights(), total).save(folder.policy)
            last = next((row for row in log.rows[::-1] if row["kind"] == "evaluation"), {})
        return {"steps": total, **{k: v for k, v in last.items() if k not in ("kind", "step")}}

    def evaluate(self, bundle: Bundle, stream: str, count: int) -> Row:
        """Episodes where there is an environment, and the action error on each part of the data."""
        config, row = self._config, dict[str, Any]()
        if self._demo and self._acts:
            found = evaluate(
                self._stages, bundle.weights, config.seed, stream, count, self._progress
            )
            return summary(found)
        if retrains(config):
            return row
        try:
            network = Network(safetensors.numpy.load(bundle.weights))
            tasks = {"": [*bundle.notes[TRAIN]], "test_": [*bundle.notes[TEST]]}
        except (KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise UserError(f"the policy's weights do not fit its settings: {error}") from error
        if not config.env or (self._folder.columns / INDEX).exists():
            sampler = copy.copy(self._sampler_for(False))
            sampler.coding, sampler.jitter = network.coding, None
            for part in sampler.episodes:
                batch = sampler.sample(generator(config.seed, "loss"), LOSS_ROWS, part)
                output = network.body(torch.from_numpy(batch.features))[0].tanh().numpy()
                row[f"{part}_loss"] = float(np.square(output - batch.action).mean())
        if config.env and (self._acts or stream == "test"):
            for prefix, names in tasks.items() if config.env == FAMILY else [("", [""])]:
                played = self._play(network, names, stream, count) if names else {}
                row |= {prefix + key: value for key, value in played.items()}
        return row

    def _play(self, network: Network, tasks: list[str], stream: str, count: int) -> Row:
        returns: list[float] = []
        labels, config, coding = [], self._config, network.coding
        for task in tasks:
            env = self._environment(task, coding.mean.size // config.frame_stack, coding.low.size)
            for index in range(count):
                episode = play(env, network, derive_seed(config.seed, stream + task, index), config)
                returns.append(episode.total_reward)
                labels.append(episode.meta["success"])
                self._progress(stream, len(returns), count * len(tasks), task)
        row = {"episodes": len(returns), "return": float(np.mean(returns))}
        return row if None in labels else row | {"success": float(np.mean(labels))}

    def _environment(self, task: str, *widths: int) -> Environment:
        env = make_environment(self._config, task)
        if (theirs := (env.reset(0).size, env.low.size)) != widths:
            raise UserError(
                f"env={self._config.env} has observations and actions of widths {theirs}, "
                f"and the data {widths}"
            )
        return env

    def _sampler_for(self, rewarded: bool) -> Sampler:
        """The converted data, which is made if it is not there."""
        config, columns = self._config, self._folder.columns
        if not (columns / INDEX).exists():
            check_datasets(config.data)
            chosen = lessons.choose(
                config, rewarded and not (self._demo and config.offline.rescore)
            )
            if config.env:
                first = Episode.load(chosen.paths[0])
                widths = first["observation"][0].size, first["action"][0].size
                self._environment(next(iter(chosen.train)), *widths)
            lessons.write(
                config, chosen, self._demo, columns, self._progress, hold_out=not self._acts
            )
        sampler = self._sampler
        if rewarded and (count := sampler.notes.get("rewards_a_step", 1)) > 1:
            raise lessons.no_rewards(f"{count} a step, not one")
        if rewarded and not sampler.notes["rewarded"]:
            raise lessons.no_rewards("only zeros")
        return sampler

    @cached_property
    def _sampler(self) -> Sampler:
        config, sampler = self._config, Sampler(self._folder.columns)
        coding = sampler.coding
        if self._demo or not config.offline.standardise:  # the arm's features are of order one
            coding = coding._replace(mean=0 * coding.mean, scale=np.ones_like(coding.scale))
        low: Array | float = coding.low
        high: Array | float = coding.high
        if self._demo is None:
            if bound := config.offline.action_bound:
                low, high = -bound, bound
            elif config.env:
                env = make_environment(config, sampler.notes[TRAIN][0])
                low, high = env.low, env.high
            elif sampler.notes["unit_actions"] or max(-coding.low.min(), coding.high.max()) <= 1:
                low, high = -1, 1
        else:
            sampler.jitter = cloning.jitter(len(coding.mean), sampler.episodes[TRAIN])
        least, most = (np.full(coding.low.shape, edge, np.float32) for edge in (low, high))
        sampler.coding = coding._replace(low=least, high=most)
        return sampler

    @cached_property
    def _stages(self) -> Any:
        from rl_robot.workflows.local import LocalStages

        assert self._demo is not None
        return LocalStages(self._config, self._demo, self._folder)

    def _bundle(self, weights: bytes, step: int) -> Bundle:
        notes: dict[str, Any] = {"episode": 0, "step": step, "score": None}
        if not retrains(self._config):
            notes |= {part: self._sampler.notes[part] for part in (TRAIN, TEST)}
        if self._demo is None:
            settings = {key: getattr(self._config, key) for key in ENVIRONMENT_KEYS}
            return Bundle(settings, {}, weights, notes)
        settings = portable(asdict(self._config))
        return Bundle(settings, self._demo.source, weights, {**notes, "region": self._region})

    @cached_property
    def _region(self) -> Region:
        assert self._demo is not None
        if not retrains(self._config):
            return Region(*self._sampler.notes["region"])
        shown = [self._demo.arrays, *(episode.arrays for episode in Dataset(self._folder.earlier))]
        starts = np.array([arrays["object_track"][0, :2] for arrays in shown])
        return Region.around(starts, self._demo.plane, REGION_MARGIN_M)
