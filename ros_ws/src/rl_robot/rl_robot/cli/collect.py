"""The verb that makes a dataset in simulation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome


def declare(add: Callable[..., Any]) -> None:
    add("collect", collect).add_argument("--to", type=Path, required=True, metavar="DIR")


def collect(options: Options, display: Display) -> Outcome:
    """collect a RUN's episodes in simulation, its best skills first; with no RUN, collect play"""
    from rl_robot.workflows import collecting

    words, run = options.words, None
    if words and ("=" not in words[0] or Path(words[0]).is_dir()):
        run, words = Path(words[0]).expanduser().resolve(), words[1:]
    result = collecting.collect(run, options.to.expanduser().resolve(), words, display.progress)
    made = f"{result['episodes']} new episodes in {result['dataset']}"
    return result, f"{made}, {result['violating']} with a violation"
