"""Each verb's arguments, and its result as JSON and as text."""

import argparse
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli import calibrate, collect, datasets, jobs, methods
from rl_robot.cli.display import Display
from rl_robot.cli.jobs import Options, Outcome
from rl_robot.config.errors import UserError


def declare(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def add(
        name: str, verb: Callable[[Options, Display], Outcome], path: str = "", words: bool = True
    ) -> Any:
        listed: dict[str, Any] = {"help": verb.__doc__} if verb.__doc__ else {}
        sub = verbs.add_parser(name, description=verb.__doc__, **listed)
        sub.set_defaults(verb=verb)
        if path:
            sub.add_argument("path", type=Path, metavar=path)
        if words:
            sub.add_argument("words", nargs="*", metavar="key=value", help="settings to change")
            sub.add_argument(
                "--config-dir", metavar="DIR", help="a folder of your own config groups"
            )
        sub.add_argument("--json", action="store_true", help="print the result as one JSON object")
        return sub

    jobs.declare(add)
    tracking = add("track", track, "VIDEO", words=False)
    which = tracking.add_mutually_exclusive_group(required=True)
    which.add_argument("--box", metavar="X,Y,W,H", help="the object in the first frame, in pixels")
    which.add_argument("--click", metavar="X,Y", help="a pixel on it")
    which.add_argument("--text", metavar="WORDS", help="its colour and kind; downloads two models")
    tracking.add_argument(
        "--overlay", type=Path, metavar="OUT.mp4", help="write the track on the video"
    )
    add("inspect", inspect, "PATH", words=False)
    add("report", report, "RUN").add_argument(
        "--to", type=Path, metavar="DIR", help="for a comparison, and figures as PDF, SVG and PNG"
    )
    calibrate.declare(add)
    datasets.declare(add)
    methods.declare(add)
    collect.declare(add)
    operating = add("console", console, words=False)
    operating.add_argument("run", nargs="?", metavar="RUN|URL", help="needed if several are live")
    once = operating.add_mutually_exclusive_group()
    once.add_argument("--decide", metavar="NAME", help="make one decision, or stop, and exit")
    once.add_argument("--status", action="store_true", help="print what the run asks, and exit")
    operating.add_argument("--region", metavar="X,Y[,W,H]", help="for select: a click or a box")
    add("doctor", doctor)


def track(options: Options, display: Display) -> Outcome:
    """track an object through a video"""
    _no_words(options)
    for flag, form in (("box", "X,Y,W,H"), ("click", "X,Y"), ("text", "WORDS")):
        if (which := getattr(options, flag)) is not None:
            if any(map(str.isalpha, which)) != (flag == "text") or (
                flag != "text" and which.count(",") != form.count(",")
            ):
                raise UserError(f"--{flag} takes {form}, not '{which}'")
            break
    from rl_robot.workflows.track import track_video

    frames = itertools.count(1)
    result = track_video(
        options.path,
        which,
        options.overlay,
        lambda: display.progress("frames", next(frames), 0, ""),
    )
    (x, y), angle = result["centre"][-1], result["angle_deg"][-1]
    box = ",".join(map(str, result["box"]))
    seen = f"the object in {box} is seen in {sum(result['visible'])} of {result['frames']} frames"
    return result, f"{seen}; it ends at ({x:.1f}, {y:.1f}), turned {angle:.1f} degrees"


def inspect(options: Options, display: Display) -> Outcome:
    """describe and check a bag, a run, a dataset or an episode"""
    _no_words(options)
    from rl_robot.workflows.inspect import inspect_path

    result = inspect_path(options.path)
    import yaml

    return result, yaml.safe_dump(
        json.loads(json.dumps(result)), sort_keys=False, default_flow_style=None
    ).strip()


def report(options: Options, display: Display) -> Outcome:
    """write a run's report.html again; with several runs, compare them"""
    from rl_robot.workflows.reporting import report_runs

    others = [word for word in options.words if "=" not in word or Path(word).is_dir()]
    words = [word for word in options.words if word not in others]
    to = options.to and options.to.expanduser().resolve()
    result = report_runs([options.path, *map(Path, others)], words, to)
    return result, f"report: {result['report']}"


def console(options: Options, display: Display) -> Outcome:
    """operate a live run from a second terminal: stop, decide and drive"""
    _no_words(options)
    from rl_robot.cli.console import operate

    return operate(options)


def doctor(options: Options, display: Display) -> Outcome:
    """check the install, rendering, discovery, topics and controllers"""
    from rl_robot.workflows.doctor import examine

    checks = examine(options.words)
    lines = [
        f"{'ok  ' if check['ok'] else 'FAIL'} {check['name']}: {check['found']}"
        + ("" if check["ok"] else f"\n     {check['mend']}")
        for check in checks
    ]
    return {"ok": all(check["ok"] for check in checks), "checks": checks}, "\n".join(lines)


def _no_words(options: Options) -> None:
    if options.words:
        raise UserError(f"this command takes no '{options.words[0]}'")
