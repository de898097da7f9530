"""One loop for every method of `offline` and `pretrain`, which resumes exactly."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rl_robot.config.compose import meaning, read_settings, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import TARGET, build, resolve
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.files import write_atomically
from rl_robot.data.region import Region
from rl_robot.data.sampler import TEST, TRAIN
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.policies.bundle import Bundle
from rl_robot.runs import origin
from rl_robot.runs.checkpoints import load_checkpoint, save_checkpoint
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog, Row
from rl_robot.runs.mirrors import open_mirrors
from rl_robot.workflows import forking
from rl_robot.workflows.environments import FAMILY
from rl_robot.workflows.evaluation import summary
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.method_set_up import create
from rl_robot.workflows.network_method import Converted, NetworkMethod
from rl_robot.workflows.reporting import report
from rl_robot.workflows.sources import portable
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.training import REGION_MARGIN_M

NOT_AN_ENVIRONMENTS = ("seed", "base", "reward", "residual", "learner", "sim", "camera", "robot")
"""The parts of a run's meaning that only the arm's policies carry."""

_log = logging.getLogger(__name__)


def train_method(
    config: Config, base: Path | None, task_named: bool, progress: Progress
) -> dict[str, Any]:
    """The caller holds the folder's lock, as `method_job` does."""
    folder = RunFolder(Path(str(config.run_dir)))
    torch.set_flush_denormal(True)  # Adam's moments decay into them, and they are very slow
    # Once glibc has freed a block this large, it keeps an update's memory for the next one,
    # where it would hand it back and fault hundreds of pages in again.
    np.empty(30 << 20, np.uint8)
    with ExitStack() as undo:
        undo.callback(torch.set_flush_denormal, False)
        if not folder.config.exists():
            config = create(config, folder, base, task_named, progress)
        context = undo.enter_context(closing(Context(config, folder, progress)))
        ray = config.ray
        if not context.can_play and (ray.address or ray.workers or ray.evaluators):
            raise UserError("ray.* means nothing here, for there is no simulator to play in")
        if not context.can_play and config.randomise:
            raise UserError("randomise=true means nothing here, for there is no simulator")
        method = make_method(context)
        done = _restore(method, context)
        if done > config.steps and config.steps < read_settings(folder.config)["steps"]:
            raise UserError(f"{folder.root} has made {done} steps, more than steps={config.steps}")
        write_atomically(folder.config, to_yaml(config).encode())  # it marks the run as set up
        origin.record_code(folder)
        _log.info(f"run folder: {folder.root}")
        mirrors = open_mirrors(folder, config.log, meaning(config))
        with closing(MetricsLog(folder.metrics, mirrors)) as log:
            result = Loop(context, method, log).run(done)
        method.illustrate()
        return {**result, "run_dir": str(folder.root), "report": str(report(config, folder))}


def evaluate_method(config: Config, progress: Progress) -> dict[str, Any]:
    """`eval`, for a policy that is not the arm's. It has no base to be compared with."""
    folder = RunFolder(Path(str(config.run_dir)))
    with folder.lock(), closing(Context(config, folder, progress)) as context:
        bundle = Bundle.load(folder.policy)
        row: Row = {"episodes": 0, "base_success": None, "success": None}
        row |= Converted(context).errors(bundle.weights)
        row |= tested(context, bundle, config.episodes) if config.env else {}
        if read_settings(folder.config).get("env") in (None, config.env):
            step = bundle.notes.get("step")
            MetricsLog(folder.metrics).append({"kind": "test", "step": step, **row})
        else:
            _log.warning(f"{config.env} is not the run's own, so its report leaves this test out")
        return {**row, "run_dir": str(folder.root), "report": str(report(config, folder))}


def tested(context: Context, bundle: Bundle, count: int) -> Row:
    """From starts that nothing else has used."""
    asks, episodes = _asks(context.config, bundle, "test", count), []
    for episode in context.pool.stream(bundle.weights, asks):
        episodes.append(episode)
        context.progress("test", len(episodes), len(asks), "")
    return _figures(context, bundle, asks, episodes)


def make_method(context: Context) -> Method:
    config = context.config
    if context.demo:  # as its evaluations will have it, so that a resume rounds alike
        torch.set_num_threads(1)
    torch.manual_seed(derive_seed(config.seed, "weights"))
    kind = resolve(config.method[TARGET])
    try:
        if isinstance(kind, type) and issubclass(kind, Method):
            method: Method = build(config.method, context)
            return method
        return NetworkMethod(context)
    except ValueError as error:
        raise UserError(f"the method refuses its settings: {error}") from error


class Evaluation(NamedTuple):
    bundle: Bundle
    measured: Row
    asks: Sequence[Ask]
    episodes: Future[list[Episode]] | None


class Loop:
    def __init__(self, context: Context, method: Method, log: MetricsLog) -> None:
        self._context, self._config, self._folder = context, context.config, context.folder
        self._method, self._log = method, log
        self._logged = {(row["kind"], row.get("step")) for row in log.rows}
        self._began_s = time.monotonic() - max([0, *(r.get("wall_seconds", 0) for r in log.rows)])
        self._plays = bool(self._config.eval.every and context.can_play)
        self._keeps_best = method.keeps_best and self._plays
        self._under_way: Evaluation | None = None

    def run(self, step: int) -> dict[str, Any]:
        config, method = self._config, self._method
        total, metrics = config.steps, dict[str, Any]()
        if step and (step >= total or load_checkpoint(self._folder.checkpoint)["evaluating"]):
            self._begin_evaluation(step)  # in case a kill cut it short
        while (before := step) < total:
            metrics |= method.update(step + 1)
            step += metrics.pop("steps", 1)
            periods = config.eval.every_steps, method.log_every, method.checkpoint_every
            evaluating, noting, saving = (step // n > before // n or step >= total for n in periods)
            milestones = [mark for mark in method.milestones if before < mark <= step]
            saving = saving or evaluating or bool(milestones)
            if noting or saving:  # no checkpoint holds weights that have overflowed
                self._note(step, metrics)
                self._end_evaluation(wait=saving)
            if saving:
                self._save(step, evaluating, milestones)
            if evaluating:
                self._begin_evaluation(step)
        self._end_evaluation(wait=True)
        if not (self._folder.policy / "policy.json").exists():  # someone deleted it
            self._bundle(step).save(self._folder.policy)
        kept = Bundle.load(self._folder.policy).notes["step"]
        rows = (r for r in self._log.rows if (r["kind"], r.get("step")) == ("evaluation", kept))
        figures = {k: v for k, v in next(rows, {}).items() if k not in ("kind", "step", "best")}
        return {"steps": step, **figures, "policy_step": kept}

    def _note(self, step: int, metrics: Row) -> None:
        self._context.progress("steps", min(step, self._config.steps), self._config.steps, "")
        row = {name: float(value) for name, value in metrics.items()}
        if not all(map(math.isfinite, row.values())):
            raise UserError(f"the losses overflowed by step {step}; try a lower rate")
        row["wall_seconds"] = round(time.monotonic() - self._began_s, 3)
        if ("update", step) not in self._logged:
            self._log.append({"kind": "update", "step": step, **row})

    def _save(self, step: int, evaluating: bool, milestones: Sequence[int]) -> None:
        method, folder = self._method, self._folder
        if not self._keeps_best:
            self._bundle(step).save(folder.policy)
        state = {"step": step, "evaluating": evaluating, "data": method.identity}
        state["method"] = method.state_dict()
        for path in (*map(folder.milestone, milestones), folder.checkpoint):
            save_checkpoint(path, state)

    def _begin_evaluation(self, step: int) -> None:
        if ("evaluation", step) in self._logged:
            return
        bundle = self._bundle(step)
        asks = _asks(self._config, bundle, "validation", self._config.eval.episodes)
        episodes = self._context.pool.evaluate(bundle.weights, asks) if self._plays else None
        self._under_way = Evaluation(bundle, self._method.measure(), asks, episodes)
        self._end_evaluation(wait=False)

    def _end_evaluation(self, *, wait: bool) -> None:
        if self._under_way is None:
            return
        bundle, row, asks, episodes = self._under_way
        if episodes:
            if not (wait or episodes.done()):
                return
            row = row | _figures(self._context, bundle, asks, episodes.result())
        if self._keeps_best:
            row["best"] = self._keep_if_best(bundle, [row.get("success", 0), row["return"]])
        self._log.append({"kind": "evaluation", "step": bundle.notes["step"], **row})
        self._under_way = None

    def _keep_if_best(self, bundle: Bundle, score: list[float]) -> bool:
        policy = self._folder.policy
        best = Bundle.load(policy).notes["score"] if (policy / "policy.json").exists() else None
        if is_best := score >= (best or score):
            replace(bundle, notes={**bundle.notes, "score": score}).save(policy)
        return is_best

    def _bundle(self, step: int) -> Bundle:
        demo, weights = self._context.demo, self._method.weights()
        notes = {"episode": 0, "step": step, "score": None}
        if demo is None:
            settings = meaning(self._config, NOT_AN_ENVIRONMENTS)
            return Bundle(settings, {}, weights, notes | self._method.notes())
        start = demo.arrays["object_track"][:1, :2]
        margin_m = REGION_MARGIN_M + math.sqrt(2) * self._config.sim.placement_m
        known = {**notes, "region": Region.around(start, demo.plane, margin_m)}
        settings = portable(asdict(self._config))
        return Bundle(settings, demo.source, weights, known | self._method.notes())


def _restore(method: Method, context: Context) -> int:
    """From the checkpoint, or else from the parent's. Returns how many steps are done."""
    folder = context.folder
    if not folder.checkpoint.exists():
        if context.config.fork_from:
            forking.inherit(
                lambda state, parent: method.inherit(state["method"], parent),
                context.config,
                folder,
            )
        return 0
    state = load_checkpoint(folder.checkpoint)
    if state.get("data") != method.identity:
        raise UserError(f"the data is no longer what {folder.root} was trained on")
    method.load_state_dict(state["method"])
    return int(state["step"])


def _asks(config: Config, bundle: Bundle, stream: str, count: int) -> list[Ask]:
    notes = bundle.notes
    tasks = [*notes.get(TRAIN, ()), *notes.get(TEST, ())] if config.env == FAMILY else [""]
    return [
        Ask(derive_seed(config.seed, stream + task, index), task=task)
        for task in tasks
        for index in range(count)
    ]


def _figures(
    context: Context, bundle: Bundle, asks: Sequence[Ask], episodes: Sequence[Episode]
) -> Row:
    """Those of the family's held-out tasks are given apart."""
    if context.demo:
        return summary(episodes)
    row, unseen = dict[str, Any](), [*filter(None, bundle.notes.get(TEST, ()))]
    for prefix in ("", "test_"):
        pairs = zip(asks, episodes, strict=True)
        if mine := [episode for ask, episode in pairs if (ask.task in unseen) == bool(prefix)]:
            columns: dict[str, list[Any]] = {"return": [episode.total_reward for episode in mine]}
            if None not in (labels := [episode.meta["success"] for episode in mine]):
                columns["success"] = labels
            if "constraint" in mine[0].arrays:
                columns["violations"] = [episode["constraint"].any() for episode in mine]
            row[f"{prefix}episodes"] = len(mine)
            row |= {prefix + key: float(np.mean(values)) for key, values in columns.items()}
    return row
