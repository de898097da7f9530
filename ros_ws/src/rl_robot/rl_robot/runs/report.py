"""A run's `report.html`: one file that needs no network and no other file."""

import base64
import io
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rl_robot.config.errors import UserError
from rl_robot.data.episode import FINISHED, Episode, video_path
from rl_robot.data.files import write_atomically
from rl_robot.data.types import Array, Box
from rl_robot.runs import plots
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import Row, read_metrics

POLICIES = ("base", "learned")
COLOURS = {"demonstration": "#1f2937", "base": "#d9730d", "learned": "#2563eb"}
TRAINING, TRUTH, BEST = "#7c93b8", "#0f9d76", "#eab308"
OFFLINE_PANELS = {
    "Actor's loss": ("update", {"actor_loss": TRAINING}),
    "Critics' losses": ("update", {"critic_loss": "#9333ea", "value_loss": "#db2777"}),
    "Action error": (
        "evaluation",
        {"train_loss": "#6b7280", "held_out_loss": BEST, "test_loss": "#d9730d"},
    ),
    "Return": ("evaluation", {"return": "#0891b2", "test_return": "#d9730d"}),
    "Success": (
        "evaluation",
        {"success": "#2563eb", "true_success": TRUTH, "test_success": "#d9730d"},
    ),
}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rl_robot",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.grid": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}

_log = logging.getLogger(__name__)


def write_report(
    folder: RunFolder, *, title: str, simulated: bool | None, plan: Array | None
) -> Path:
    """Reports whatever the folder holds so far. `plan` is (episode steps, demonstration steps)."""
    rows = read_metrics(folder.metrics)
    training = [row for row in rows if row["kind"] == "train"]
    updates = [row for row in rows if row["kind"] == "update"]
    measured = [row for row in rows if row["kind"] in ("evaluation", "test")] if updates else []
    learned = any(row["kind"] != "comparison" for row in rows)
    paths = {"demonstration": folder.demo} | {name: folder.example(name) for name in POLICIES}
    episodes = {name: episode for name, path in paths.items() if (episode := _tracked(path))}
    videos = {name: video_path(paths[name]) for name in POLICIES}
    with matplotlib.rc_context(STYLE):
        figures = {
            "curve": (_offline_curve if updates else _curve)(rows) if learned else None,
            "tracks": _tracks(episodes) if episodes else None,
            "plan": _plan(plan) if plan is not None and plan.size else None,
        }
    outcomes = Counter(row.get("outcome", FINISHED).partition(":")[0] for row in training)
    page = _template().render(
        title=title,
        simulated=simulated,
        colours=COLOURS,
        latest=(updates or training or [{}])[-1],
        measured=measured[-1] if measured else {},
        compares=folder.demo.exists() or not updates,
        comparison=next((row for row in reversed(rows) if row["kind"] == "comparison"), None),
        best=plots.best_evaluation(rows),
        aborted=[(reason, count) for reason, count in outcomes.most_common() if reason != FINISHED],
        videos={n: _embed("video/mp4", p.read_bytes()) for n, p in videos.items() if p.is_file()},
        **figures,
    )
    write_atomically(folder.report, page.encode(errors="replace"))
    return folder.report


def _tracked(path: Path) -> Episode | None:
    if not path.exists():
        return None
    try:
        episode = Episode.load(path)
    except UserError as error:
        _log.warning("left out of the report: %s", error)
        return None
    return episode if "object_track" in episode.arrays else None


def _curve(rows: Sequence[Row]) -> str:
    figure, (returns, success) = _figure({"Return": 1, "Success": 1})
    for axes, key in ((returns, "return"), (success, "success")):
        plots.plot_training(
            axes, rows, key, colour=TRAINING, label="training", dots=axes is returns
        )
        plots.plot_evaluations(axes, rows, key, colour=COLOURS["learned"], label="evaluation")
        plots.mark_best(axes, rows, key, colour=BEST, label="policy kept")
    plots.plot_evaluations(
        success, rows, "true_success", colour=TRUTH, label="evaluation, by the simulator"
    )
    _as_shares(success)
    return _svg(figure)


def _as_shares(axes: Axes) -> None:
    axes.set_ylim(-0.05, 1.07)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _offline_curve(rows: Sequence[Row]) -> str:
    """A panel for each group of metrics that the run has."""
    present = {key for row in rows if row["kind"] != "comparison" for key in row}
    shown = {title: group for title, group in OFFLINE_PANELS.items() if present & group[1].keys()}
    figure, panels = _figure(dict.fromkeys(shown or ["Losses"], 1))
    figure.subplots_adjust(bottom=0.27, wspace=0.3)
    for axes, (kind, colours) in zip(panels, shown.values(), strict=False):
        for key, colour in colours.items():
            plots.plot_by_step(axes, rows, kind, key, colour=colour)
        if "success" in colours:
            _as_shares(axes)
    return _svg(figure)


def _tracks(episodes: Mapping[str, Episode]) -> str:
    figure, (path, travel, turn) = _figure(
        {"Path in the image": 1.4, "Distance from the start (px)": 1, "Turn (degrees)": 1}
    )
    demo = episodes["demonstration"].arrays if "demonstration" in episodes else {}
    if "object_image" in demo:
        box = Box(*demo["object_box"]) if "object_box" in demo else None
        plots.plot_scene(path, demo["object_image"], box, colour=COLOURS["demonstration"])
    for name, episode in episodes.items():
        for plot, axes in (
            (plots.plot_path, path),
            (plots.plot_travel, travel),
            (plots.plot_turn, turn),
        ):
            plot(axes, episode["object_track"], colour=COLOURS[name], label=name)
    return _svg(figure)


def _plan(plan: Array) -> str:
    figure = Figure(figsize=(4.6, 3.6))
    plots.plot_plan(figure.add_axes((0.13, 0.12, 0.84, 0.85)), plan)
    return _svg(figure)


def _figure(widths: Mapping[str, float]) -> tuple[Figure, list[Axes]]:
    """A row of panels, by title. Margins are fixed, which saves laying the figure out twice."""
    figure = Figure(figsize=(10, 3.5))
    figure.subplots_adjust(left=0.05, right=0.985, bottom=0.22, top=0.9, wspace=0.18)
    panels = list(
        figure.subplots(1, len(widths), width_ratios=[*widths.values()], squeeze=False)[0]
    )
    for axes, title in zip(panels, widths, strict=True):
        axes.set_title(title)
    return figure, panels


def _svg(figure: Figure) -> str:
    """The figure, with one legend for all its panels, as a data URI."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(), entries.keys(), loc="lower center", ncols=min(len(entries), 6)
        )
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _embed("image/svg+xml", buffer.getvalue())


def _embed(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["duration"] = _duration
    environment.filters["percent"] = "{:.0%}".format
    source = files("rl_robot.runs").joinpath("report.html.j2").read_text(encoding="utf-8")
    return environment.from_string(source)
