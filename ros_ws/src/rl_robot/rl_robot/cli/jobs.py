"""The verbs that run a job, on the ROS graph or in this process."""

import argparse
import json
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.config.errors import UserError
from rl_robot.workflows.job import Job

Options = argparse.Namespace
Outcome = tuple[dict[str, Any], str]
LABELS = {"simulator": "in simulation", "track": "by the camera", "operator": "by the operator"}

_log = logging.getLogger(__name__)


def declare(add: Callable[..., Any]) -> None:
    add("train", train)
    add("eval", evaluate, "RUN")
    add("run", run, "RUN")
    add("replay", replay, "DEMO")
    for name, verb, kind, default in (
        ("record", record, "DIR", "demos"),
        ("teach", teach, "FILE", "workspace.yaml"),
    ):
        add(name, verb).add_argument(
            "--to",
            dest="path",
            type=Path,
            metavar=kind,
            default=default,
            help=f"default: {default}",
        )
    add("plan", plan, "VERB")


def train(options: Options, display: Display) -> Outcome:
    """learn a residual policy from a demonstration; the same run_dir resumes"""
    result = _carry_out("train", options, display)
    count, seconds = _episodes(result["episodes"]), result["robot_seconds"]
    lines = [f"trained for {count}, {seconds:.0f} s of robot time"]
    if result["validation_seconds"]:
        found = ", which found that success holds" * result["holds"]
        lines += [f"and {result['validation_seconds']:.0f} s of validation{found}"]
    if "success" in result:
        lines += _comparison(result, result["eval_episodes"])
    return result, "\n".join([*lines, f"report: {result['report']}"])


def evaluate(options: Options, display: Display) -> Outcome:
    """compare a run's base and learned policies, from matched starts"""
    from rl_robot.workflows.method_job import environment_config

    if config := environment_config(options.path, options.words):
        from rl_robot.workflows.method_run import evaluate_method

        result = evaluate_method(config, display.progress)
        return result, "\n".join(figures(result))
    result = _carry_out("eval", options, display)
    return result, "\n".join(
        [*_comparison(result, result["episodes"]), f"report: {result['report']}"]
    )


def run(options: Options, display: Display) -> Outcome:
    """offer a run's or a bundle's policy as a ROS action, or run it for episodes=N"""
    result = _carry_out("run", options, display)
    stops = [outcome for outcome in result["outcomes"] if outcome != "finished"]
    count = round(result["success"] * result["episodes"])
    return result, "\n".join([f"{count} of {result['episodes']} succeeded, by the camera", *stops])


def replay(options: Options, display: Display) -> Outcome:
    """check a demonstration against the envelope, play it, and measure its efforts"""
    result = _carry_out("replay", options, display)
    return result, f"replayed in {result['robot_seconds']:.1f} s; efforts: {result['effort_file']}"


def record(options: Options, display: Display) -> Outcome:
    """drive the arm to demonstrate a task; the same folder carries on"""
    result = _carry_out("record", options, display)
    return result, f"{_episodes(result['episodes'])} in {result['path']}"


def teach(options: Options, display: Display) -> Outcome:
    """jog the arm slowly, to mark out its workspace and its home"""
    result = _carry_out("teach", options, display)
    box = f"{result['workspace_min_m']} to {result['workspace_max_m']} m"
    return result, f"workspace {box}; use it with settings={result['path']}"


def plan(options: Options, display: Display) -> Outcome:
    # For the launch files, which give a verb's path as `path=`: the job that the verb would run.
    paths = [word.removeprefix("path=") for word in options.words if word.startswith("path=")]
    words = [word for word in options.words if not word.startswith("path=")]
    with _prepare(str(options.path), Path(*paths), words) as job:
        return json.loads(job.to_json()), job.to_json()


def execute(job: Job, display: Display) -> dict[str, Any]:
    if job.config.graph:
        from rl_robot.workflows.graph import reserve_graph
        from rl_robot.workflows.runner import run_graph

        with reserve_graph(job) as graph:
            return run_graph(graph)
    from rl_robot.workflows.demos import load_demonstration
    from rl_robot.workflows.local import LocalStages
    from rl_robot.workflows.perform import perform

    stages = LocalStages(job.config, load_demonstration(job), job.folder)
    return perform(job, stages, display.progress)


def _prepare(verb: str, path: Path, words: list[str]) -> AbstractContextManager[Job]:
    from rl_robot.workflows import prepare

    if verb == "train":
        return prepare.training_job(words)
    if verb in ("eval", "run"):
        return prepare.policy_job(verb, path, words)
    makers = {
        "replay": prepare.replay_job,
        "record": prepare.recording_job,
        "teach": prepare.teaching_job,
    }
    if verb not in makers:
        raise UserError(f"'{verb}' runs no job")
    return makers[verb](path, words)


def _carry_out(verb: str, options: Options, display: Display) -> dict[str, Any]:
    with _prepare(verb, getattr(options, "path", Path()), options.words) as job:
        extra = {}
        if verb == "train":
            _log.info(f"run folder: {job.folder.root}")
        elif verb == "replay":
            from rl_robot.workflows.preview import preview

            extra["preview"] = preview(job)
            _log.info("\n".join(extra["preview"]))
        return {**execute(job, display), **extra}


def figures(result: dict[str, Any]) -> list[str]:
    """A method's evaluation, and its report."""
    numbers = {key: value for key, value in result.items() if isinstance(value, float)}
    lines = [f"  {key.replace('_', ' '):17}{value:.4g}" for key, value in numbers.items()]
    if result.get("episodes"):
        lines.insert(0, f"over {_episodes(result['episodes'])}, in simulation:")
    return [*lines, f"report: {result['report']}"]


def _comparison(result: dict[str, Any], episodes: int) -> list[str]:
    lines = [f"success over {_episodes(episodes)} each, {LABELS[result['labels']]}:"]
    for name, key in (("base", "base_"), ("learned", "")):
        low, high = result[f"{key}interval"]
        lines += [
            f"  {name:8}{result[f'{key}success']:4.0%}   (95% interval {low:.0%} to {high:.0%})"
        ]
    return lines


def _episodes(count: int) -> str:
    return f"{count} episode{'s' * (count != 1)}"
