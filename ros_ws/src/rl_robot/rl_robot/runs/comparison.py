"""Several runs on one page, with the seeds of a setting together."""

import csv
import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_robot.data.files import write_atomically
from rl_robot.runs import metrics, page, plots
from rl_robot.runs.metrics import Row

EFFORTS = {
    "episode": "training episodes",
    "step": "steps",
    "robot_seconds": "robot time (s)",
    "wall_seconds": "wall time (s)",
}
MEASURES = ("success", "return")
Style = dict[str, Any]
STYLES = [
    {"color": f"C{n}", "linestyle": line} for line in ("-", "--", ":", "-.") for n in range(10)
]
COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "episode": ("Episodes", "{:.0f}".format),
    "step": ("Steps", "{:.0f}".format),
    "robot_seconds": ("Robot time", page.duration),
    "wall_seconds": ("Wall time", page.duration),
    "base_success": ("Base success", "{:.0%}".format),
    "success": ("Success", "{:.0%}".format),
    "return": ("Return", "{:.4g}".format),
    "violations": ("Violations", "{:.0%}".format),
}


class Run(NamedTuple):
    root: Path
    group: str
    seed: int
    setting: str
    """Where it ran, such as in simulation."""
    rows: Sequence[Row]


def write_comparison(runs: Sequence[Run], to: Path) -> list[Row]:
    """Writes `report.html`, the figures and their numbers. Returns each run's result."""
    curves = [[_named(run) | point for point in _curve(run.rows)] for run in runs]
    results = [_named(run) | _result(run.rows) for run in runs]
    points = [point for curve in curves for point in curve]
    styles = dict(
        zip(dict.fromkeys(run.group for run in runs), itertools.cycle(STYLES), strict=False)
    )
    with matplotlib.rc_context(page.STYLE):
        measured = [key for key in MEASURES if any(key in point for point in points)]
        figures = {key: _figure(curves, key, styles) for key in measured}
        page.export(figures, to)
        drawn = {name: page.embedded(figure) for name, figure in figures.items()}
    _write_csv(to / "curves.csv", points)
    _write_csv(to / "runs.csv", results)
    page.write_page(
        to / "report.html",
        "comparison",
        title=f"{len(runs)} runs",
        settings=sorted({run.setting for run in runs}),
        table=_table(results),
        figures=drawn,
        runs=runs,
    )
    return results


def _named(run: Run) -> Row:
    return {"run": str(run.root), "group": run.group, "seed": run.seed}


def _numbers(row: Row, keys: Any) -> Row:
    return {key: row[key] for key in keys if isinstance(row.get(key), int | float)}


def _efforts(rows: Sequence[Row]) -> list[Row]:
    """For each row, all that had been spent by then. A method's evaluations may be logged late."""
    spent: Row = {}
    validation_s, totals = 0.0, []
    by_step = {row["step"]: row for row in rows if row["kind"] == "update"}
    for row in rows:
        if row["kind"] == "train":
            spent = _numbers(row, EFFORTS)
        elif row.get("step") in by_step:
            spent = _numbers(by_step[row["step"]], ("step", "wall_seconds"))
        elif row["kind"] == "evaluation":
            validation_s += row.get("robot_seconds", 0)
            spent = spent | _numbers(row, ["wall_seconds"])
        validated = {k: v + validation_s for k, v in spent.items() if k == "robot_seconds"}
        totals.append(spent | validated)
    return totals


def _curve(rows: Sequence[Row]) -> list[Row]:
    pairs = zip(rows, _efforts(rows), strict=True)
    return [spent | _numbers(row, MEASURES) for row, spent in pairs if row["kind"] == "evaluation"]


def _result(rows: Sequence[Row]) -> Row:
    efforts = _efforts(rows)
    counted = [key for key in EFFORTS if any(key in effort for effort in efforts)]
    spent = {key: max(effort.get(key, 0) for effort in efforts) for key in counted}
    return spent | _numbers(metrics.result(rows), ("base_success", *MEASURES, "violations"))


def _table(results: Sequence[Row]) -> list[list[str]]:
    keys = [key for key in COLUMNS if any(key in result for result in results)]
    table = [["Setting", "Seeds", *(COLUMNS[key][0] for key in keys)]]
    for group in dict.fromkeys(result["group"] for result in results):
        mine = [result for result in results if result["group"] == group]
        table.append([group, str(len(mine))])
        for key in keys:
            values, show = [result[key] for result in mine if key in result], COLUMNS[key][1]
            low, middle, high = map(show, np.quantile(values or [0], [0, 0.5, 1]))
            table[-1].append(middle * bool(values) + f" ({low} to {high})" * (low != high))
    return table


def _figure(curves: Sequence[list[Row]], key: str, styles: Mapping[str, Style]) -> Figure:
    curves = [kept for curve in curves if (kept := [point for point in curve if key in point])]
    efforts = [x for x in EFFORTS if any(x in curve[0] for curve in curves)]
    figure, panels = page.panels([key.capitalize(), *[""] * (len(efforts) - 1)])
    for axes, x in zip(panels, efforts, strict=True):
        for group, style in styles.items():
            mine = [curve for curve in curves if curve[0]["group"] == group and x in curve[0]]
            lines = [np.array([(point[x], point[key]) for point in curve]).T for curve in mine]
            if lines:
                _plot_seeds(axes, lines, style, label=group)
        axes.set_xlabel(EFFORTS[x])
        axes.set_xlim(left=0)
        if key == "success":
            plots.as_shares(axes)
    return page.with_legend(figure)


def _plot_seeds(axes: Axes, lines: Sequence[Any], style: Style, label: str) -> None:
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid[grid >= max(x[0] for x, _ in lines)]  # it would jump as each seed came and went
    everyone = [np.interp(grid, x, y) for x, y in lines]
    for x, y in lines:
        axes.plot(x, y, marker=".", alpha=0.35, linewidth=0.8, **style)
    axes.plot(
        grid, np.median(everyone, axis=0), marker="o" * (len(grid) == 1), label=label, **style
    )


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    """A spreadsheet would take text that begins with one of these signs for a formula."""
    writer = csv.DictWriter(text := io.StringIO(), [*{key: 0 for row in rows for key in row}])
    writer.writeheader()
    for row in rows:
        quoted = {k: f"'{v}" for k, v in row.items() if isinstance(v, str) and v[:1] in "=+-@"}
        writer.writerow(row | quoted)
    write_atomically(path, text.getvalue().encode(errors="replace"))
