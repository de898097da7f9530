"""One loop for every method of `offline` and `pretrain`, which resumes exactly."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.data.episode import Episode
from rl_robot.data.region import Region
from rl_robot.data.stepping import Ask
from rl_robot.policies.bundle import SETTINGS, Bundle
from rl_robot.runs.checkpoints import load_checkpoint, save_checkpoint
from rl_robot.runs.metrics import MetricsLog, Row
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.method_trials import figures, trial_asks
from rl_robot.workflows.sources import portable
from rl_robot.workflows.training import REGION_MARGIN_M

NOT_AN_ENVIRONMENTS = ("seed", "base", "reward", "residual", "learner", "sim", "camera", "robot")
"""The parts of a run's meaning that only the arm's policies carry."""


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
        if not (self._folder.policy / SETTINGS).exists():  # someone deleted it
            self._bundle(step).save(self._folder.policy)
        kept = Bundle.load(self._folder.policy).notes["step"]
        rows = (r for r in self._log.rows if (r["kind"], r.get("step")) == ("evaluation", kept))
        row = {k: v for k, v in next(rows, {}).items() if k not in ("kind", "step", "best")}
        return {"steps": step, **row, "policy_step": kept}

    def _note(self, step: int, metrics: Row) -> None:
        self._context.progress("steps", min(step, self._config.steps), self._config.steps, "")
        row = {name: float(value) for name, value in metrics.items()}
        if not all(map(math.isfinite, row.values())):
            raise UserError(f"the losses overflowed by step {step}; try a lower rate, in a new run")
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
        asks = trial_asks(self._config, bundle, "validation", self._config.eval.episodes)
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
            row = row | figures(self._context, bundle, asks, episodes.result())
        if self._keeps_best:
            row["best"] = self._keep_if_best(bundle, [row.get("success", 0), row["return"]])
        self._log.append({"kind": "evaluation", "step": bundle.notes["step"], **row})
        self._under_way = None

    def _keep_if_best(self, bundle: Bundle, score: list[float]) -> bool:
        policy = self._folder.policy
        best = Bundle.load(policy).notes["score"] if (policy / SETTINGS).exists() else None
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
