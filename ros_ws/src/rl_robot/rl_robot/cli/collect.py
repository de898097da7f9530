"""The verb that makes a dataset in simulation."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome

_log = logging.getLogger(__name__)


def declare(add: Callable[..., Any]) -> None:
    add("collect", collect).add_argument("--to", type=Path, required=True, metavar="DIR")


def collect(options: Options, display: Display) -> Outcome:
    """collect a RUN's episodes in simulation, its best skills first; with no RUN, collect play"""
    from rl_robot.workflows import collecting

    words, run = options.words, None
    if words and ("=" not in words[0] or Path(words[0]).is_dir()):
        run, words = Path(words[0]).expanduser().resolve(), words[1:]
    result = collecting.collect(run, options.to.expanduser().resolve(), words, display.progress)
    lines = _table(result) if result["skills"] else []
    if result["skills"] and not result["skills_kept"]:
        _log.warning(
            "no skill qualifies, for none is both safe and better than the rest: pretrain for "
            "longer, or set min_return= or max_violations="
        )
    made = f"{result['episodes']} new episodes in {result['dataset']}"
    lines.append(f"{made}, {result['violating']} with a violation")
    if result["duplicates"]:
        lines.append(f"{result['duplicates']} more were there already; noise= would vary them")
    return result, "\n".join([*lines, *(f"plot: {path}" for path in result["figures"])])


def _table(result: dict[str, Any]) -> list[str]:
    lines = ["skill     return  success  violations"]
    for row in result["skills"]:
        shares = [
            "-" if row[key] is None else f"{row[key]:.0%}" for key in ("success", "violations")
        ]
        kept = "  kept" * (row["skill"] in result["skills_kept"])
        lines.append(
            f"{row['skill']:5} {row['mean_return']:10.4g} {shares[0]:>8} {shares[1]:>11}{kept}"
        )
    return lines
