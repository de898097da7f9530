"""Updates per second of the actor-critic, beside Stable-Baselines3's TD3, on one thread.

Usage: python -m benchmarks.updates [--device cuda] [--out updates.json]

Both have two hidden layers with LayerNorm, two critics, and an actor step on every second update.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from matplotlib.figure import Figure
from stable_baselines3 import TD3
from stable_baselines3.common.logger import Logger
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.peers.sac import Spaces, fill
from benchmarks.results import publish
from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.learners import actor_critic
from rl_robot.learners.base import Experience, Problem
from rl_robot.nets.device import pick_device
from rl_robot.policies import features

SIZES = ((64, 128), (256, 256))
"""Width and batch. The first is the default learner's."""
STEPS = UPDATES = 50

Work = Callable[[], object]


class Products(TorchDispatchMode):
    """Records the matrix products that run under it. Called, it runs them again, alone."""

    def __init__(self) -> None:
        super().__init__()
        self._operands: list[tuple[torch.Tensor, ...]] = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator.__name__.partition(".")[0].rstrip("_").endswith("mm"):
            self._operands.append((*(part.detach() for part in args[-2:]), result.detach().clone()))
        return result

    def __call__(self) -> None:
        for left, right, out in self._operands:
            (torch.bmm if left.dim() == 3 else torch.mm)(left, right, out=out)


def episodes(problem: Problem) -> list[Experience]:
    rng, rows = np.random.default_rng(0), STEPS + 1
    shapes = (rows, problem.features), (rows, problem.axes), rows
    alive = np.append(np.ones(STEPS), 0)
    return [Experience(*(rng.uniform(-1, 1, shape) for shape in shapes), alive) for _ in range(40)]


def ours(problem: Problem, width: int, batch: int, updates: int = UPDATES) -> Work:
    settings = {"hidden": width, "batch_size": batch, "updates_per_episode": updates}
    learner = build(compose([]).learner | settings | {"search_episodes": 0}, problem)
    for episode in episodes(problem):
        learner.remember(episode)
    rng = np.random.default_rng(0)
    return lambda: learner.learn(rng)


def td3(problem: Problem, width: int, batch: int) -> Work:
    def activation() -> torch.nn.Module:
        norm = torch.nn.LayerNorm(width, elementwise_affine=False)
        return torch.nn.Sequential(norm, torch.nn.ReLU())

    networks = {"net_arch": [width, width], "activation_fn": activation}
    model = TD3("MlpPolicy", Spaces(problem), policy_kwargs=networks, device=problem.device)
    model.set_logger(Logger(None, []))
    for episode in episodes(problem):
        fill(model, episode)
    return lambda: model.train(UPDATES, batch)


def measure(problem: Problem, width: int, batch: int, rounds: int) -> dict[str, object]:
    """Takes turns, so that a busy machine slows all alike. Each turn ends by reading its loss."""
    work = {"ours": ours(problem, width, batch), "td3": td3(problem, width, batch)}
    clock = time.perf_counter
    if problem.device.type == "cpu":
        clock, two_updates = time.process_time, ours(problem, width, batch, updates=2)
        with Products() as products:
            two_updates()
        work["products"] = lambda: [products() for _ in range(UPDATES // 2)]
    else:
        with mock.patch.object(actor_critic, "Graphed", lambda update: update):
            work["eager"] = ours(problem, width, batch)
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(1 + rounds):
        for name, turn in work.items():
            start = clock()
            turn()
            seconds[name].append(clock() - start)
    rates = {name: UPDATES / statistics.median(times[1:]) for name, times in seconds.items()}
    ratios = {name: rates["ours"] / rate for name, rate in rates.items() if name != "ours"}
    return {"width": width, "batch": batch, "updates_per_s": rates, "ours_over": ratios}


def plot(rows: list[dict], path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(rows)), rows, strict=True):
        axes.bar_label(axes.bar(*zip(*row["updates_per_s"].items(), strict=True)), fmt="%.0f")
        axes.set(title=f"width {row['width']}, batch {row['batch']}", ylabel="updates per second")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=15, help="turns of 50 updates for each")
    parser.add_argument("--out", type=Path, help="a JSON file; the plot goes beside it, as PNG")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be from 1 up")
    try:
        device = pick_device(options.device)
    except UserError as error:
        parser.error(str(error))
    torch.set_num_threads(1)
    problem = Problem(features.SIZE, np.array(compose([]).residual.limit), STEPS, device)
    rows = [measure(problem, *size, options.rounds) for size in SIZES]
    result = {"device": options.device, "torch": torch.__version__, "rows": rows}
    publish(result, options.out, lambda path: plot(rows, path))


if __name__ == "__main__":
    main()
