"""The report's plots. Each draws on the axes given, so several runs can share one figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rl_robot.data.types import Array, Box, Image
from rl_robot.runs.metrics import Row, best_evaluation

MIN_WINDOW = 10
WINDOWS_PER_CURVE = 20


def series(rows: Sequence[Row], kind: str, key: str, x: str = "episode") -> tuple[Array, Array]:
    """The episodes, or other `x`, and the values of one metric, without the rows that lack it."""
    pairs = [(row.get(x), row.get(key)) for row in rows if row["kind"] == kind]
    episodes, values = np.array([p for p in pairs if None not in p], dtype=float).reshape(-1, 2).T
    return episodes, values


def trailing_mean(values: Array, window: int) -> Array:
    """The mean of each value and those before it, at most `window` in all."""
    sums = np.convolve(values, np.ones(window))[: len(values)]
    return sums / np.minimum(np.arange(len(values)) + 1, window)


def plot_training(
    axes: Axes, rows: Sequence[Row], key: str, *, colour: str, label: str, dots: bool = False
) -> None:
    """A training metric's running mean, and with `dots` each episode's own value."""
    episodes, values = series(rows, "train", key)
    if not len(values):
        return
    if dots:
        axes.plot(episodes, values, ".", color=colour, alpha=0.3, markersize=5, markeredgewidth=0)
    window = max(MIN_WINDOW, len(values) // WINDOWS_PER_CURVE)
    axes.plot(
        episodes,
        trailing_mean(values, window),
        color=colour,
        marker="o" if len(values) == 1 else "",
        label=f"{label}, mean of last {window}",
    )
    _count_on_x(axes, "training episode")


def plot_evaluations(
    axes: Axes, rows: Sequence[Row], key: str, *, colour: str, label: str, style: str = "o-"
) -> None:
    episodes, values = series(rows, "evaluation", key)
    if len(values):
        axes.plot(episodes, values, style, color=colour, markersize=5, linewidth=1.2, label=label)
        _count_on_x(axes, "training episode")


def plot_by_step(
    axes: Axes, rows: Sequence[Row], kind: str, key: str, *, colour: str, label: str
) -> None:
    """One metric of a method's run."""
    steps, values = series(rows, kind, key, "step")
    if len(values):
        marker = "o" if kind == "evaluation" or len(values) == 1 else ""
        axes.plot(steps, values, marker=marker, markersize=4, color=colour, label=label)
        axes.update_datalim([(0, values[0])])
        _count_on_x(axes, "step", ticks=3)


def as_shares(axes: Axes) -> None:
    axes.set_ylim(-0.05, 1.07)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def mark_best(axes: Axes, rows: Sequence[Row], key: str, *, colour: str, label: str) -> None:
    best = best_evaluation(rows)
    if best and best.get(key) is not None:
        axes.plot(best["episode"], best[key], "*", color=colour, markersize=14, label=label)


def plot_scene(axes: Axes, image: Image, box: Box | None, *, colour: str) -> None:
    """A camera image to draw paths on, with the tracked object's box."""
    axes.imshow(image, alpha=0.55)
    axes.set_axis_off()
    if box is not None:
        axes.add_patch(Rectangle(box[:2], box.width, box.height, fill=False, edgecolor=colour))


def plot_path(axes: Axes, track: Array, *, colour: str, label: str) -> None:
    """A (T+1, 4) object track in image coordinates: a dot at its start, faint while hidden."""
    _plot_seen(axes, track[:, 0], track[:, 1], track, colour, label)
    axes.plot(*track[0, :2], "o", color=colour, markeredgecolor="white")
    axes.set_aspect("equal", adjustable="box" if axes.images else "datalim")
    axes.yaxis.set_inverted(True)


def plot_travel(axes: Axes, track: Array, *, colour: str, label: str) -> None:
    """How far the object is from where it started, in pixels."""
    distance_px = np.linalg.norm(track[:, :2] - track[0, :2], axis=1)
    _plot_seen(axes, np.arange(len(track)), distance_px, track, colour, label)
    _count_on_x(axes, "step")


def plot_turn(axes: Axes, track: Array, *, colour: str, label: str) -> None:
    """How far the object has turned since the start, in degrees."""
    turn_deg = np.degrees(track[:, 2] - track[0, 2])
    _plot_seen(axes, np.arange(len(track)), turn_deg, track, colour, label)
    _count_on_x(axes, "step")


def plot_plan(axes: Axes, plan: Array) -> None:
    """A transport plan of (episode steps, demonstration steps)."""
    axes.imshow(plan.T, origin="lower", aspect="auto", cmap="Blues", interpolation="none", vmin=0)
    axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1, transform=axes.transAxes)
    axes.set_ylabel("demonstration step")
    axes.grid(False)
    _count_on_x(axes, "episode step")


def _plot_seen(axes: Axes, x: Array, y: Array, track: Array, colour: str, label: str) -> None:
    axes.plot(x, y, ":", color=colour, alpha=0.6, linewidth=1)
    axes.plot(x, np.where(track[:, 3] > 0, y, np.nan), color=colour, label=label)


def _count_on_x(axes: Axes, label: str, ticks: int = 6) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(
        MaxNLocator(ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
