"""A plot of where episodes went."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.files import replacing
from rl_robot.data.types import Array
from rl_robot.workflows.environments import make_environment

MAX_LABELS = 24


def draw_paths(path: Path, groups: Mapping[str, Sequence[Episode]], config: Config) -> None:
    """A colour for each group. A path ends in a dot, or in a cross at its first violation."""
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    names = ("observation[0]", "observation[1]") if config.env else ("tool x (m)", "tool y (m)")
    axes.set(xlabel=names[0], ylabel=names[1])
    if config.env == config.task.name and hasattr(env := make_environment(config), "draw"):
        env.draw(axes)
    for index, (name, episodes) in enumerate(groups.items()):
        colour = colour_of(index)
        for n, episode in enumerate(episodes):
            violations = np.flatnonzero(episode.arrays.get("constraint", []))
            points = _plane(episode)[: violations[0] + 1 if violations.size else None]
            axes.plot(*points.T, color=colour, linewidth=1, alpha=0.8, label=None if n else name)
            axes.plot(*points[-1], "x" if violations.size else ".", color=colour)
    if len(groups) <= MAX_LABELS:
        figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    save_figure(figure, path)


def colour_of(skill: int) -> tuple[float, ...]:
    """Ten strong ones, and then their pale twins."""
    return tuple(colormaps["tab20"]((2 * skill + skill // 10 % 2) % 20))


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=100)


def _plane(episode: Episode) -> Array:
    """An observation's first two numbers; or the step, and the only one."""
    rows = episode["observation"].reshape(episode.steps + 1, -1)
    return rows[:, :2] if rows.shape[1] > 1 else np.column_stack([np.arange(len(rows)), rows])
