"""BC and IQL: a learner, and the converted data that it samples."""

import copy
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from rl_robot.config.plugins import build
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import INDEX, TEST, TRAIN, Coding, Sampler
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.stepping import Spaces
from rl_robot.data.types import Array
from rl_robot.learners.bc import OfflineLearner, Shapes
from rl_robot.policies.agent import load_agent
from rl_robot.policies.network import Network, make_network, network_weights
from rl_robot.workflows import cloning, lessons
from rl_robot.workflows.environments import make_environment
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.rollouts import check_fits, spaces_of

LOSS_ROWS = 8192


class NetworkMethod(Method):
    """Around the `OfflineLearner` that `method` names."""

    def __init__(self, context: Context) -> None:
        self._config, self._data = context.config, Converted(context)
        config, options, device = context.config, context.config.offline, context.device
        network = partial(make_network, config.network, options.hidden, options.joined)
        # A first, small one shows a wrong setting before hours of data are converted.
        trial = Shapes(1, 1, partial(make_network, "mlp", [], 0), device)
        self._sampler = sampler = self._data.sampler(build(config.method, trial).needs_rewards)
        torch.manual_seed(derive_seed(config.seed, "weights"))
        shapes = Shapes(len(sampler.coding.mean), sampler.coding.low.shape[1], network, device)
        self._learner: OfflineLearner = build(config.method, shapes)
        self.identity = str(sampler.notes["digest"])

    def update(self, step: int) -> Mapping[str, Any]:
        rng = generator(self._config.seed, "batch", step)
        return self._learner.update(self._sampler.sample(rng, self._config.offline.batch_size))

    def weights(self) -> bytes:
        return network_weights(self._learner.policy(), self._sampler.coding)

    def state_dict(self) -> dict[str, Any]:
        coding = [torch.from_numpy(np.array(part)) for part in self._sampler.coding]
        return {"learner": self._learner.state_dict(), "coding": coding}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The weights mean something only in their own units, which a fork's data must take."""
        self._learner.load_state_dict(state["learner"])
        coding = Coding(*(part.numpy() for part in state["coding"]))
        if coding.low.shape != self._sampler.coding.low.shape:
            raise ValueError("its actions are of another width, or for another number of steps")
        self._sampler.coding = coding

    def notes(self) -> dict[str, Any]:
        return {k: v for k, v in self._sampler.notes.items() if k in (TRAIN, TEST, "region")}

    def measure(self) -> dict[str, Any]:
        return self._data.errors(self.weights())


class Converted:
    """A run's data as a table, which is made if it is not there."""

    def __init__(self, context: Context) -> None:
        self._context, self._config, self._demo = context, context.config, context.demo
        self._columns = context.folder.columns
        self._acts = bool(self._config.eval.every and context.can_play)

    def errors(self, weights: bytes) -> dict[str, float]:
        """The action error on each part of the data, unless episodes on the arm say more."""
        gone = self._config.env and not (self._columns / INDEX).exists()
        if gone or (self._demo and self._acts):
            return {}
        if not isinstance(network := load_agent(weights), Network):
            return {}
        sampler, row = copy.copy(self.sampler(False)), {}
        sampler.coding, sampler.jitter = network.coding, None
        for part in sampler.episodes:
            batch = sampler.sample(generator(self._config.seed, "loss"), LOSS_ROWS, part)
            output = network.body(torch.from_numpy(batch.features))[0].tanh().numpy()
            row[f"{part}_loss"] = float(np.square(output - batch.action).mean())
        return row

    def sampler(self, rewarded: bool) -> Sampler:
        config, columns = self._config, self._columns
        if not (columns / INDEX).exists():
            chosen = lessons.choose(
                config, rewarded and not (self._demo and config.offline.rescore)
            )
            if config.env:
                first = self._context.seen(Episode.load(chosen.paths[0]))
                action = first["action"][0].ravel()
                shown = Spaces((first["observation"][0].size,), action, action)
                env = make_environment(config, next(iter(chosen.train)))
                check_fits(config, spaces_of(env, config), shown)
            progress = self._context.progress
            lessons.write(config, chosen, self._demo, columns, progress, hold_out=not self._acts)
        sampler = self._sampler
        if rewarded and (count := sampler.notes.get("rewards_a_step", 1)) > 1:
            raise lessons.no_rewards(f"{count} a step, not one")
        if rewarded and not sampler.notes["rewarded"]:
            raise lessons.no_rewards("only zeros")
        return sampler

    @cached_property
    def _sampler(self) -> Sampler:
        config, sampler = self._config, Sampler(self._columns)
        coding = sampler.coding
        if self._demo or not config.offline.standardise:  # the arm's features are of order one
            coding = coding._replace(mean=0 * coding.mean, scale=np.ones_like(coding.scale))
        low: Array | float = coding.low
        high: Array | float = coding.high
        if self._demo is None:
            if bound := config.offline.action_bound:
                low, high = -bound, bound
            elif config.env:
                env = make_environment(config, sampler.notes[TRAIN][0])
                low, high = env.low, env.high
            elif sampler.notes["unit_actions"] or max(-coding.low.min(), coding.high.max()) <= 1:
                low, high = -1, 1
        else:
            sampler.jitter = cloning.jitter(len(coding.mean), sampler.episodes[TRAIN])
        least, most = (np.full(coding.low.shape, edge, np.float32) for edge in (low, high))
        sampler.coding = coding._replace(low=least, high=most)
        return sampler
