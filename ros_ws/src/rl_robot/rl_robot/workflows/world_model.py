"""`offline method=world_model`: dynamics and skills, from episodes that need no rewards."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.sampler import HELD_OUT, INDEX, TRAIN, Sampler, Sequences, convert
from rl_robot.data.stepping import Spaces
from rl_robot.data.types import Array
from rl_robot.learners.choreographer.imagination import SkillLearner
from rl_robot.learners.choreographer.model import ModelLearner, observe, predict
from rl_robot.nets.state_space import State
from rl_robot.workflows import lessons, world_figures
from rl_robot.workflows.imagining import Imagining, lesson
from rl_robot.workflows.method import Context

CONTEXT, AHEAD = 5, 15
"""An open-loop prediction is shown this many rows, and then given only the actions."""
PAPER_STEPS = 200_000
ROUNDS = 16
"""A measurement takes this many batches."""
SAMPLES = 8
"""A prediction is the mean of this many draws."""

_log = logging.getLogger(__name__)


class WorldModelMethod(Imagining):
    def __init__(
        self,
        context: Context,
        size: str,
        frozen: bool,
        resample: bool,
        milestones: Sequence[int],
        **changes: Any,
    ) -> None:
        super().__init__(context, size, changes)
        if not isinstance(milestones, list) or not all(
            type(n) is int and n > 0 for n in milestones
        ):
            raise ValueError(f"milestones must be a list of steps, not {milestones}")
        if frozen and not self.config.fork_from:
            raise UserError("method.frozen=true trains skills on a loaded model; add fork_from=RUN")
        self._frozen, self.milestones = frozen, milestones
        self.sampler = sampler = _sampler(context)
        self.identity = str(sampler.notes["digest"])
        self._part = HELD_OUT if HELD_OUT in sampler.episodes else TRAIN
        if self._part == TRAIN:
            _log.warning("no episode is held out, so the errors are those of the training data")
        if self.name == "paper" and self.config.steps < PAPER_STEPS / 10:
            _log.warning(f"the paper's size is made for steps={PAPER_STEPS}; see method.size=small")
        self.build(_spaces(context, sampler))
        self.standardise(sampler.coding)
        self.parts["model"] = self._model = ModelLearner(self.agent, rewarded=False)
        self.parts["skills"] = self._skills = SkillLearner(self.agent, resample=resample)

    def update(self, step: int) -> Mapping[str, Any]:
        (rng, noise), size = self.randomness("update", step), self.agent.size
        batch = self._in_units(self.sampler.sequences(rng, size.batch, size.length))
        states, metrics = (
            (self._states(batch, noise), {}) if self._frozen else self._model.update(batch, noise)
        )
        return metrics | self._skills.update(states, step, noise)

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """On a frozen model the skills begin anew, so there may be more of them, or fewer."""
        self.take(state, parent, *([] if self._frozen else ["agent.", "model.", "skills."]))

    @torch.no_grad()
    def measure(self) -> dict[str, Any]:
        """Root mean squares at the last predicted step, in the model's units."""
        size, squares, chosen = self.agent.size, [], set[int]()
        for index in range(ROUNDS):
            truth, *guesses = self.forecasts(4 if self.has_pictures else 32, index)
            squares.append([np.square(guess[-1] - truth[-1]).mean() for guess in guesses])
            rng, noise = self.randomness("codes", index)
            batch = self._in_units(self.sampler.sequences(rng, size.batch, size.length, self._part))
            codebook = self._skills.codebook
            chosen.update(codebook.nearest(codebook.encoder(self._states(batch, noise).h)).tolist())
        names = "open_loop_error", "shuffled_error", "still_error"
        return {
            **dict(zip(names, np.sqrt(np.mean(squares, 0)).tolist(), strict=True)),
            "codes_used": len(chosen) / size.skills,
            "held_out_episodes": self.sampler.episodes.get(HELD_OUT, 0),
        }

    def forecasts(self, count: int, index: int = 0) -> world_figures.Forecasts:
        rng, noise = self.randomness("forecast", index)
        batch = self._in_units(self.sampler.stretches(rng, count, CONTEXT + AHEAD, self._part))
        known = min(CONTEXT, len(batch.first) - 1)
        others = np.concatenate([batch.action[:known], np.roll(batch.action[known:], 1, 1)])

        def mean(action: Array) -> Array:
            samples = 1 if self.has_pictures else SAMPLES
            many = Sequences(*(a.repeat(samples, 1) for a in batch._replace(action=action)))
            drawn = predict(self.agent, many, known, noise).unflatten(1, (count, samples))
            return drawn.mean(2).cpu().numpy()

        truth = self.agent.inputs(batch.features).cpu().numpy()
        return world_figures.Forecasts(
            truth, mean(batch.action), mean(others), truth[known - 1, None]
        )

    def illustrate(self) -> None:
        world_figures.draw_forecasts(self.context, self.agent, self.forecasts(4))
        rng, noise = self.randomness("paths")
        start = self._in_units(self.sampler.stretches(rng, 1, CONTEXT, self._part))
        world_figures.draw_skills(self.context, self.agent, self._states(start, noise), noise)

    def _in_units(self, batch: Sequences) -> Sequences:
        return batch._replace(action=self.outputs(batch.action))

    @torch.no_grad()
    def _states(self, batch: Sequences, noise: torch.Generator) -> State:
        return State(*(part.flatten(0, 1) for part in observe(self.agent, batch, noise)[1]))


def _sampler(context: Context) -> Sampler:
    config, columns = context.config, context.folder.columns
    if not (columns / INDEX).exists():
        parts = lessons.parted(config, lessons.choose(config), config.offline.held_out)
        episodes = lessons.usable(parts, context.progress)
        rows = (lesson(context, part, episode) for _, part, episode in episodes)
        convert(columns, rows, {})
    return Sampler(columns)


def _spaces(context: Context, sampler: Sampler) -> Spaces:
    """With no environment to ask, the actions' bounds are the data's, and at least -1 and 1."""
    bound = context.config.offline.action_bound
    most = np.maximum(1, np.maximum(-sampler.coding.low[0], sampler.coding.high[0]))
    most = np.full_like(most, bound) if bound else most
    return context.spaces_for(Spaces(sampler.shape, -most, most))
