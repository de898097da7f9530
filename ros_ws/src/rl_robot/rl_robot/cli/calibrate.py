"""The `calibrate` verb: its arguments, and its result as JSON and as text."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rl_robot.cli.display import Display
from rl_robot.config.errors import UserError


def declare(add: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add("calibrate", calibrate)
    for flag, metavar, purpose in (
        ("--to", "FILE", "the settings file to write (default: calibration.yaml)"),
        ("--marker", "OUT.pdf", "only make the marker to print"),
        ("--board", "OUT.pdf", "only make the board to print, for --intrinsics"),
        ("--intrinsics", "PATH", "photos or a video of the board, in place of camera_info"),
        ("--import", "FILE", "take the camera's pose from a YAML file; the arm does not move"),
    ):
        parser.add_argument(flag, type=_path, metavar=metavar, help=purpose)
    parser.add_argument(
        "--frame", choices=("optical", "link"), help="the axes of the imported pose"
    )


def calibrate(options: argparse.Namespace, display: Display) -> tuple[dict[str, Any], str]:
    """find where the camera stands, from a marker that the arm carries"""
    transform, to = vars(options)["import"], options.to or Path("calibration.yaml")
    if options.frame and not transform:
        raise UserError("--frame describes the file of --import, and there is none")
    if options.marker or options.board:
        if transform or options.to or options.intrinsics:
            raise UserError("--marker and --board only make a page; calibrate once it is printed")
        return _pages(options)
    from rl_robot.workflows import calibration
    from rl_robot.workflows.graph import reserve_graph
    from rl_robot.workflows.runner import run_graph

    job = calibration.calibration_job(
        options.words, to, options.intrinsics, transform, options.frame
    )
    if transform and (lens := calibration.given_lens(job)):
        result = calibration.imported(job, lens)
    elif job.config.graph:
        with reserve_graph(job) as graph:
            result = run_graph(graph)
    else:
        result = calibration.calibrate_locally(job, display.progress)
    result = calibration.save(job, result, to)
    return result, _describe(result)


def _pages(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from rl_robot.config.compose import compose
    from rl_robot.vision import printing
    from rl_robot.vision.marker import Marker

    marker = Marker(compose(options.words).calibrate)
    if options.marker == options.board:
        raise UserError("--marker and --board need a file each")
    if options.marker:
        printing.save_page(printing.marker_page(marker), options.marker)
    if options.board:
        printing.save_page(printing.board_page(), options.board)
    made = {name: str(path) for name in ("marker", "board") if (path := vars(options)[name])}
    return made, f"print {' and '.join(made.values())} at 100%, and measure the ruler line"


def _describe(result: dict[str, Any]) -> str:
    calibration = result["calibration"]
    lines = [
        "the camera is at ({:.3f}, {:.3f}, {:.3f}) m in the base".format(*calibration["pose"]),
        "intrinsics at {}x{}, from {}".format(
            *calibration["image_size"], result["intrinsics_from"]
        ),
    ]
    if "poses" in result:
        lines.append(
            f"held-out error: {result['held_out_error_mm']:.2f} mm over {result['poses']} poses "
            f"({result['outliers']} more left out as outliers)"
        )
    if "position_error_m" in result:
        lines.append(
            f"against the simulator's truth: {1000 * result['position_error_m']:.2f} mm, "
            f"{result['rotation_error_deg']:.3f} degrees"
        )
    return "\n".join([*lines, f"to use it, give settings={result['file']} to train"])


def _path(text: str) -> Path:
    return Path(text).expanduser()
