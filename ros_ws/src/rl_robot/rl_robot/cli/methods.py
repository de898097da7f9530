"""The verbs that train a method, and that make the family's episodes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome, figures


def declare(add: Callable[..., Any]) -> None:
    add("offline", offline)
    add("pretrain", pretrain)
    add("family", family).add_argument("--to", type=Path, required=True, metavar="DIR")


def offline(options: Options, display: Display) -> Outcome:
    """train from data=PATH, by method=bc|iql|residual|world_model|safe_mpc; resumes by run_dir"""
    return _train("offline", options, display)


def pretrain(options: Options, display: Display) -> Outcome:
    """train in simulation, by method=ppo|diayn|smm|aps|adapt; resumes by run_dir"""
    return _train("pretrain", options, display)


def _train(verb: str, options: Options, display: Display) -> Outcome:
    from rl_robot.workflows.method_job import method_job

    with method_job(verb, options.words, display.progress) as (config, base, task_named):
        from rl_robot.workflows.method_run import train_method

        result = train_method(config, base, task_named, display.progress)
    return result, "\n".join([f"trained for {result['steps']} steps", *figures(result)])


def family(options: Options, display: Display) -> Outcome:
    """make a dataset of 27 simulated tasks, object x obstacle x objective, by scripted experts"""
    from rl_robot.data.formats.base import settings_from
    from rl_robot.workflows.family_data import Settings, make_family_data

    settings = settings_from(options.words, Settings)
    result = make_family_data(options.to.expanduser().resolve(), settings, display.progress)
    made = f"{result['episodes']} new episodes in {result['dataset']}"
    return result, f"{made}; the scripts succeeded in {result['success']:.0%}"
