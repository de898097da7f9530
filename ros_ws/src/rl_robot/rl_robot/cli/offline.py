"""The verbs that train from stored episodes, and that make the family's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome, figures


def declare(add: Callable[..., Any]) -> None:
    add("offline", offline)
    add("family", family).add_argument("--to", type=Path, required=True, metavar="DIR")


def offline(options: Options, display: Display) -> Outcome:
    """train from stored episodes: method=bc|iql|residual data=PATH; the same run_dir resumes"""
    from rl_robot.workflows.offline_job import offline_job

    with offline_job(options.words, display.progress) as (config, base, task_named):
        from rl_robot.workflows.offline import train_offline

        result = train_offline(config, base, task_named, display.progress)
    return result, "\n".join([f"trained for {result['steps']} steps", *figures(result)])


def family(options: Options, display: Display) -> Outcome:
    """make a dataset of 27 simulated tasks, object x obstacle x objective, by scripted experts"""
    from rl_robot.data.formats.base import settings_from
    from rl_robot.workflows.family_data import Settings, make_family_data

    settings = settings_from(options.words, Settings)
    result = make_family_data(options.to.expanduser().resolve(), settings, display.progress)
    made = f"{result['episodes']} new episodes in {result['dataset']}"
    return result, f"{made}; the scripts succeeded in {result['success']:.0%}"
