"""`rl-robot VERB [PATH...] [key=value...]`. Heavy modules load only once a verb needs them."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from rl_robot.cli import verbs
from rl_robot.cli.display import Display
from rl_robot.cli.signals import interrupt_once
from rl_robot.config.errors import USER_ERROR_STATUS, Reported, UserError
from rl_robot.data.files import reserve_stdout

_log = logging.getLogger("rl_robot")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see '{self.prog} --help')")


def main() -> NoReturn:
    received = interrupt_once()
    is_node = sys.argv[1:2] == ["node"]
    try:
        with Display() as display:
            status = _run(sys.argv[1:], display)
    except UserError as error:
        _log.error(" ".join(str(error).split()))
        status = USER_ERROR_STATUS
    except Reported as failure:
        status = failure.status
    except KeyboardInterrupt:
        if not is_node:
            saves = sys.argv[1:2] in (["train"], ["record"])
            _log.warning("stopped; every finished episode is saved" if saves else "stopped")
        status = 0 if is_node and sys.argv[2] != "coordinator" else 128 + received[-1]
    if is_node:  # the destructors of rclpy's executors and of EGL race at exit, and can crash
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _run(arguments: Sequence[str], display: Display) -> int:
    if arguments[:1] == ["node"] and len(arguments) > 1:
        from rl_robot.nodes.process import run_node

        run_node(arguments[1], arguments[2:], display.progress)
        return 0
    parser = Parser(
        prog="rl-robot", description="Teach a Kinova arm a task from one demonstration."
    )
    verbs.declare(parser)
    options, words = parser.parse_known_args(arguments)
    if unknown := [word for word in words if word.startswith("-")]:
        parser.error(f"unknown option {unknown[0]}")
    options.words = [*getattr(options, "words", []), *words]
    if getattr(options, "config_dir", None):
        options.words.append(f"config_dir={options.config_dir}")
    results = reserve_stdout()
    result, text = options.verb(options, display)
    display.stop()
    with suppress(BrokenPipeError), results:  # as when `head` has read enough
        print(json.dumps(result) if options.json else text, file=results)
    return 1 if result.get("ok") is False else 0
