"""What reports share: the look of their figures, and a page that needs no other file."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_robot.data.files import write_atomically

COLUMNS = 4
LEGEND_LETTERS, HANDLE_LETTERS, LEGEND_LINE_IN = 140, 8, 0.19
"""How many letters fit across a figure, and an entry's line takes; and the height of a row."""
STYLE: Any = {
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,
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


def panels(titles: Sequence[str], widths: Sequence[float] = ()) -> tuple[Figure, list[Axes]]:
    """In rows. Margins are fixed, which saves laying the figure out twice."""
    rows = -(-len(titles) // COLUMNS)
    columns, height = -(-len(titles) // rows), 0.6 + 2.9 * rows
    figure = Figure(figsize=(10, height))
    grid = figure.add_gridspec(
        rows,
        columns,
        width_ratios=widths or None,
        left=0.06,
        right=0.985,
        bottom=0.85 / height,
        top=1 - 0.35 / height,
        wspace=0.09 * columns,
        hspace=0.45,
    )
    return figure, [figure.add_subplot(grid[n], title=title) for n, title in enumerate(titles)]


def with_legend(figure: Figure) -> Figure:
    """One for all its `panels`. The figure grows below them by each row after the first."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return figure
    labels = [textwrap.fill(label, LEGEND_LETTERS - HANDLE_LETTERS) for label in entries]
    widths = [len(label) + HANDLE_LETTERS for label in labels]
    fit = sum(widths) <= LEGEND_LETTERS
    columns = len(labels) if fit else max(1, LEGEND_LETTERS // max(widths))
    figure.legend(entries.values(), labels, loc="lower center", ncols=columns)
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    was = figure.get_figheight()
    figure.set_figheight(height := was + LEGEND_LINE_IN * (lines - 1))
    for axes in figure.axes:
        left, bottom, width, tall = axes.get_position(original=True).bounds
        axes.set_position((left, 1 - (1 - bottom) * was / height, width, tall * was / height))
    return figure


def embedded(figure: Figure) -> str:
    return data_uri("image/svg+xml", _drawn(figure, "svg"))


def export(figures: Mapping[str, Figure], folder: Path) -> None:
    for name, figure in figures.items():
        for kind in ("pdf", "svg", "png"):
            write_atomically(folder / f"{name}.{kind}", _drawn(figure, kind))


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, **values: Any) -> Path:
    loader = jinja2.PackageLoader("rl_robot.runs", "templates")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"duration": duration, "percent": "{:.0%}".format}
    page = pages.get_template(f"{template}.html.j2").render(**values)
    write_atomically(path, page.encode(errors="replace"))
    return path


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _drawn(figure: Figure, kind: str) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    figure.savefig(buffer := io.BytesIO(), format=kind, metadata=undated, dpi=200)
    return buffer.getvalue()
