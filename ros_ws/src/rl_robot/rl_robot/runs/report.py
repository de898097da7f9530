"""A run's `report.html`: one file that needs no network and no other file."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from rl_robot.config.errors import UserError
from rl_robot.data.episode import FINISHED, Episode, video_path
from rl_robot.data.types import Array, Box
from rl_robot.runs import origin, page, plots
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import Row, best_evaluation, read_metrics, result

POLICIES = ("base", "learned")
COLOURS = {"demonstration": "#1f2937", "base": "#d9730d", "learned": "#2563eb"}
TRAINING, TRUTH, BEST = "#7c93b8", "#0f9d76", "#eab308"
PANELS = {
    "Action error": {"train_loss": "#6b7280", "held_out_loss": BEST, "test_loss": "#d9730d"},
    "Return": {"return": "#0891b2", "test_return": "#d9730d"},
    "Success": {"success": "#2563eb", "true_success": TRUTH, "test_success": "#d9730d"},
    "Prediction error": {
        "open_loop_error": "#2563eb",
        "still_error": "#6b7280",
        "shuffled_error": "#d9730d",
    },
}
NOT_PLOTTED = ("step", "best", "episodes", "test_episodes", "wall_seconds", "robot_seconds")
MEDIA = {".png": "image/png", ".mp4": "video/mp4"}

_log = logging.getLogger(__name__)


def write_report(
    folder: RunFolder,
    *,
    title: str,
    simulated: bool | None,
    plan: Array | None,
    to: Path | None = None,
) -> Path:
    """Reports whatever the folder holds so far. `plan` is (episode steps, demonstration steps).

    With `to`, the figures are also written there, as files.
    """
    rows = read_metrics(folder.metrics)
    training = [row for row in rows if row["kind"] == "train"]
    updates = [row for row in rows if row["kind"] == "update"]
    learned = any(row["kind"] != "comparison" for row in rows)
    paths = {"demonstration": folder.demo} | {name: folder.example(name) for name in POLICIES}
    episodes = {name: episode for name, path in paths.items() if (episode := _tracked(path))}
    videos = {name: video_path(paths[name]) for name in POLICIES}
    with matplotlib.rc_context(page.STYLE):
        figures = {"curve": (_method_curve if updates else _curve)(rows)} if learned else {}
        figures |= {"tracks": _tracks(episodes)} if episodes else {}
        figures |= {"plan": _plan(plan)} if plan is not None and plan.size else {}
        drawn = {name: page.embedded(figure) for name, figure in figures.items()}
        page.export(figures if to else {}, to or Path())
    outcomes = Counter(row.get("outcome", FINISHED).partition(":")[0] for row in training)
    return page.write_page(
        folder.report,
        "run",
        title=title,
        simulated=simulated,
        colours=COLOURS,
        latest=(updates or training or [{}])[-1],
        wall_seconds=max((row.get("wall_seconds") or 0 for row in rows), default=0),
        measured=result([row for row in rows if row["kind"] != "comparison"]),
        compares=folder.demo.exists() or not updates,
        comparison=next((row for row in reversed(rows) if row["kind"] == "comparison"), None),
        best=best_evaluation(rows),
        aborted=[(reason, count) for reason, count in outcomes.most_common() if reason != FINISHED],
        videos={n: _media(p) for n, p in videos.items() if p.is_file()},
        own={p: _media(p) for p in sorted(folder.figures.glob("[!.]*")) if p.suffix in MEDIA},
        origin=origin.read(folder),
        **drawn,
    )


def _media(path: Path) -> str:
    return page.data_uri(MEDIA[path.suffix], path.read_bytes())


def _tracked(path: Path) -> Episode | None:
    if not path.exists():
        return None
    try:
        episode = Episode.load(path)
    except UserError as error:
        _log.warning("left out of the report: %s", error)
        return None
    return episode if "object_track" in episode.arrays else None


def _curve(rows: Sequence[Row]) -> Figure:
    figure, (returns, success) = page.panels(["Return", "Success"])
    for axes, key in ((returns, "return"), (success, "success")):
        plots.plot_training(
            axes, rows, key, colour=TRAINING, label="training", dots=axes is returns
        )
        plots.plot_evaluations(axes, rows, key, colour=COLOURS["learned"], label="evaluation")
        plots.mark_best(axes, rows, key, colour=BEST, label="policy kept")
    plots.plot_evaluations(
        success,
        rows,
        "true_success",
        colour=TRUTH,
        label="evaluation, by the simulator",
        style="x--",
    )
    plots.as_shares(success)
    return page.with_legend(figure)


def _method_curve(rows: Sequence[Row]) -> Figure:
    """A panel for each group of metrics that the run has, and one for each other number."""
    logged = {
        (row["kind"], key): None
        for kind in ("evaluation", "update")
        for row in rows
        for key, value in row.items()
        if row["kind"] == kind and isinstance(value, int | float) and key not in NOT_PLOTTED
    }
    shown = dict[str, list[tuple[str, str, str]]]()
    for kind, key in logged:
        title = next((title for title, group in PANELS.items() if key in group), None)
        colour = PANELS[title][key] if title and kind == "evaluation" else TRAINING
        shown.setdefault(title or key.replace("_", " ").capitalize(), []).append(
            (kind, key, colour)
        )
    figure, panels = page.panels([*shown] or ["Losses"])
    for axes, (title, lines) in zip(panels, shown.items(), strict=False):
        for kind, key, colour in lines:
            label = f"{key.replace('_', ' ')}{', in training' * (kind == 'update')}"
            plots.plot_by_step(axes, rows, kind, key, colour=colour, label=label)
        if len(lines) > 1:
            axes.legend(fontsize=8)
        if title in ("Success", "Violations"):
            plots.as_shares(axes)
    return figure


def _tracks(episodes: Mapping[str, Episode]) -> Figure:
    figure, (path, travel, turn) = page.panels(
        ["Path in the image", "Distance from the start (px)", "Turn (degrees)"], [1.4, 1, 1]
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
    return page.with_legend(figure)


def _plan(plan: Array) -> Figure:
    figure = Figure(figsize=(4.6, 3.6))
    plots.plot_plan(figure.add_axes((0.13, 0.12, 0.84, 0.85)), plan)
    return figure
