"""The verbs that convert datasets: their arguments, and their results as JSON and as text."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome

_COUNTS = "{episodes} episodes ({transitions} transitions) to {dataset}"


def declare(add: Callable[..., argparse.ArgumentParser]) -> None:
    for name, verb, source, to, purpose in (
        ("import", import_, "SOURCE...", "DIR", "the dataset to add to"),
        ("export", export, "DIR", "OUT", "a new folder"),
        ("relabel", relabel, "DIR", "OUT", "a new folder"),
    ):
        parser = add(name, verb, source)
        parser.add_argument("--to", type=_path, required=True, metavar=to, help=purpose)
    playing = add("play", play)
    playing.add_argument("--to", type=_path, required=True, metavar="DIR", help="the dataset")
    playing.add_argument("--rate", type=float, default=1.0, help="times real time; default: 1")


def import_(options: Options, display: Display) -> Outcome:
    """add bags and other tools' datasets to a folder of episodes"""
    from rl_robot.workflows.importing import import_sources

    sources, words = [options.path], []
    for word in options.words:
        if re.match(r"[+\w.]+=", word) and not os.path.exists(word):
            words.append(word)
        else:
            sources.append(Path(word))
    return _added(import_sources(sources, options.to, words, display.progress))


def play(options: Options, display: Display) -> Outcome:
    """play BAG on a private graph with no arm, or listen to 'ros2 bag play', and import it"""
    from rl_robot.workflows import playing

    words = list(options.words)
    named = words and (os.path.exists(words[0]) or "=" not in words[0])
    bag = _path(words.pop(0)) if named else None
    return _added(playing.play(bag, options.to, words, options.rate, display.progress))


def export(options: Options, display: Display) -> Outcome:
    """write a run's or a dataset's episodes as a LeRobotDataset, or with format=mpc_train"""
    from rl_robot.workflows import exporting

    result = exporting.export(options.path, options.to, options.words, display.progress)
    return result, f"wrote {_COUNTS.format(**result)}"


def relabel(options: Options, display: Display) -> Outcome:
    """copy episodes with new rewards: reward= and demo=, or env=dmc:DOMAIN-TASK"""
    from rl_robot.workflows import relabelling

    result = relabelling.relabel(options.path, options.to, options.words, display.progress)
    return result, f"wrote {_COUNTS.format(**result)}; mean return {result['mean_return']:.3g}"


def _added(result: dict[str, Any]) -> Outcome:
    again = f"; {result['duplicates']} were there already" if result["duplicates"] else ""
    return result, f"added {_COUNTS.format(**result)}{again}"


def _path(text: str) -> Path:
    return Path(text).expanduser()
