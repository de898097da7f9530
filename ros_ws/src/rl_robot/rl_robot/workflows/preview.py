"""What `replay` shows before it moves the arm."""

from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.files import replacing
from rl_robot.policies.bundle import played
from rl_robot.robot.preview import check_home, check_path, residual_reach
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.job import Job

REACH_COLOUR = "#cfe0fc"
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def preview(job: Job) -> list[str]:
    """Draws the path beside the demonstration's file, checks it, and returns lines to print."""
    config, demo = job.config, played(load_demonstration(job))
    path, source = demo.arrays["action"][:, :3], Path(job.source)
    picture = source / "path.png" if source.is_dir() else source.with_suffix(".path.png")
    check_home(config)  # which also needs a workspace
    _draw(config, demo, picture)
    check_path(config, demo)
    spans = zip("xyz", path.min(axis=0), path.max(axis=0), strict=True)
    return [
        f"path: {demo.steps / config.robot.rate_hz:.1f} s at {config.robot.speed:.0%} speed, "
        + ", ".join(f"{axis} {first:.3f} to {last:.3f} m" for axis, first, last in spans),
        f"it keeps inside the envelope; see {picture}",
        *(
            f"with a residual of {line}: it will be held back"
            for line in residual_reach(config, demo)
        ),
    ]


def _draw(config: Config, demo: Demonstration, picture: Path) -> None:
    """From above and from the side."""
    low, high = np.array(config.safety.workspace_min_m), np.array(config.safety.workspace_max_m)
    path, reach = demo.arrays["action"][:, :3], np.array(config.residual.limit[:3])
    figure = Figure((9, 4.5), layout="constrained")
    for axes, pair in zip(figure.subplots(1, 2), ([0, 1], [0, 2]), strict=True):
        swept = path[:, None, pair] + CORNERS * reach[pair]
        axes.add_collection(PolyCollection(list(swept), color=REACH_COLOUR))
        size = (high - low)[pair]
        box = axes.add_patch(Rectangle(tuple(low[pair]), *size, fill=False, color="red"))
        (line,) = axes.plot(*path[:, pair].T, ".-")
        for other in demo.each()[1:]:
            axes.plot(*other.actions[:, pair].T, color="grey", linewidth=0.7)
        axes.set(xlabel="x, m", ylabel=f"{'xyz'[pair[1]]}, m", aspect="equal")
    labels = ["tool path", "the residual's reach", "workspace"]
    handles = [line, Patch(color=REACH_COLOUR), box]
    figure.legend(handles, labels, loc="outside upper center", ncols=3)
    with replacing(picture) as temporary:
        figure.savefig(temporary, format="png")
