"""A world model's pictures for the report: its predictions, and where its skills go."""

import math
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array
from rl_robot.learners.choreographer.model import draw
from rl_robot.nets.state_space import State
from rl_robot.policies.choreographer import Choreographer
from rl_robot.policies.steering import object_column
from rl_robot.vision.video import write_video
from rl_robot.workflows.method import Context
from rl_robot.workflows.skill_paths import colour_of, save_figure

MAX_COLUMNS, PATH_STEPS, VIDEO_HZ = 8, 40, 5
ROWS = "truth", "predicted", "other actions"


class Forecasts(NamedTuple):
    """(steps, sequences, ...), in the model's units. The guesses are for the truth's last steps."""

    truth: Array
    predicted: Array
    shuffled: Array
    """From another sequence's actions."""
    still: Array


def draw_forecasts(context: Context, agent: Choreographer, forecasts: Forecasts) -> None:
    truth, known = forecasts.truth, len(forecasts.truth) - len(forecasts.predicted)
    lines = [truth, *(np.concatenate([truth[:known], guess]) for guess in forecasts[1:3])]
    if truth.ndim > 3:
        pictures = _pictures(agent, np.array(lines))
        frames = [np.vstack([*map(np.hstack, step)]) for step in pictures.swapaxes(0, 1)]
        path = context.folder.figures / "truth-above-prediction-above-other-actions.mp4"
        write_video(path, (frame.repeat(2, 0).repeat(2, 1) for frame in frames), VIDEO_HZ)
        figure = Figure(figsize=(10, 7.5), layout="constrained")
        shown = np.arange(known - 1, len(truth), 2)
        for axes, sequence in zip(figure.subplots(2), range(2), strict=True):
            _strip(axes, pictures[:, shown, sequence], shown - known + 1, list(ROWS))
    else:
        columns = np.sort(np.argsort(-truth.std(0).mean(0))[:MAX_COLUMNS])
        figure = Figure(figsize=(10, 1 + 1.2 * len(columns)), layout="constrained")
        grid = figure.subplots(
            len(columns), truth.shape[1], sharex=True, sharey="row", squeeze=False
        )
        for (row, sequence), axes in np.ndenumerate(grid):
            for line, label, style in zip(lines, ROWS, ("k-", "C0.-", "C1:"), strict=True):
                values = line[:, sequence, columns[row]]
                axes.plot(np.arange(len(truth)) - known + 1, values, style, label=label)
            axes.set_ylabel("" if sequence else f"input {columns[row]}")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("steps since the last observation")
    save_figure(figure, context.folder.figures / "open-loop-predictions.png")


def draw_skills(
    context: Context, agent: Choreographer, states: State, noise: torch.Generator
) -> None:
    """From one start: in the simulator where there is one, and otherwise as they are imagined."""
    if plays := bool(context.can_play and context.config.eval.every):
        seed = derive_seed(context.config.seed, "paths")
        asks = [Ask(seed, skill=skill, steps=PATH_STEPS) for skill in range(agent.skills)]
        episodes = map(context.seen, context.pool.stream(agent.to_weights(), asks))
        paths = [agent.inputs(episode["observation"]).cpu().numpy() for episode in episodes]
    else:
        paths = list(_imagined(agent, states, noise))
    figure = _exposures(agent, paths) if paths[0].ndim > 2 else _planes(paths, context.demo)
    figure.suptitle("in the simulator" if plays else "as the model imagines them")
    save_figure(figure, context.folder.figures / "skill-paths.png")


def _exposures(agent: Choreographer, paths: list[Array]) -> Figure:
    """A long exposure of each skill, in which later steps are stronger."""
    rows = math.ceil(len(paths) / MAX_COLUMNS)
    figure = Figure(figsize=(10, 1 + 2 * rows), layout="constrained")
    grid = figure.subplots(rows, MAX_COLUMNS, squeeze=False).ravel()
    for skill, path in enumerate(paths):
        faded = np.linspace(0.3, 1, len(path))[:, None, None, None] * path
        strongest = np.abs(faded).sum(-1, keepdims=True).argmax(0)[None]
        grid[skill].imshow(_pictures(agent, np.take_along_axis(faded, strongest, 0)[0]))
        grid[skill].set_title(f"skill {skill}")
    for axes in grid:
        axes.set_axis_off()
    return figure


def _planes(paths: list[Array], demo: Demonstration | None) -> Figure:
    """Two pairs of inputs: on the arm, the tool's place and the object's."""
    figure, width = Figure(figsize=(10, 4.8), layout="constrained"), paths[0].shape[1]
    second = width + object_column(demo) if demo else 2
    for axes, first in zip(figure.subplots(1, 2), (0, second), strict=True):
        x, y = first % width, (first + 1) % width
        for skill, path in enumerate(paths):
            axes.plot(path[:, x], path[:, y], color=colour_of(skill))
            axes.text(path[-1, x], path[-1, y], str(skill), color=colour_of(skill), weight="bold")
        axes.set(xlabel=f"input {x}", ylabel=f"input {y}")
        if demo:
            axes.set_title("object" if first else "tool")
    return figure


@torch.no_grad()
def _imagined(agent: Choreographer, states: State, noise: torch.Generator) -> Array:
    dynamics, features = agent.model.dynamics, []
    skills = torch.eye(agent.skills, device=noise.device)
    state = State(*(part[-1:].expand(agent.skills, -1) for part in states))
    for drawn in draw(noise, PATH_STEPS, agent.skills, *dynamics.shape):
        features.append(state.features())
        action = agent.move(features[-1], skills, skills.new_zeros(()))
        state = dynamics.imagine(state, action, drawn)
    return np.array([agent.model.decoder(path).cpu().numpy() for path in torch.stack(features, 1)])


def _pictures(agent: Choreographer, inputs: Array) -> Array:
    """The newest frame of each, in RGB."""
    restored = inputs * agent.scale.cpu().numpy() + agent.mean.cpu().numpy()
    newest = restored[..., -3:] if restored.shape[-1] % 3 == 0 else restored[..., [-1] * 3]
    return np.asarray(newest.clip(0, 255), np.uint8)


def _strip(axes: Axes, pictures: Array, steps: Array, labels: list[str]) -> None:
    axes.imshow(np.vstack([*map(np.hstack, pictures)]))
    side = pictures.shape[2]
    axes.set_xticks(side * (np.arange(len(steps)) + 0.5), map(str, steps))
    axes.set_yticks(side * (np.arange(len(labels)) + 0.5), labels, rotation=90, va="center")
