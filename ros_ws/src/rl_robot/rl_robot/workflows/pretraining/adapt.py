"""`pretrain method=adapt`: a world model's skills, put to a task that gives rewards."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import TRAIN, Rows, Sampler, convert
from rl_robot.learners.choreographer.imagination import TaskLearner
from rl_robot.learners.choreographer.model import Metrics, ModelLearner
from rl_robot.policies.bundle import Bundle
from rl_robot.workflows.imagining import Imagining, lesson
from rl_robot.workflows.method import Context

MIN_REWARD = 1e-4
"""Until a larger one is seen, there is nothing for the controller to learn."""

_log = logging.getLogger(__name__)


class Adapt(Imagining):
    """The run's `episodes/` are its replay, so a checkpoint holds only their number."""

    keeps_best = True

    def __init__(
        self,
        context: Context,
        size: str,
        warm_up: int,
        update_every: int,
        episodes: int,
        **changes: Any,
    ) -> None:
        super().__init__(context, size, changes)
        if warm_up < 0 or min(update_every, episodes) < 1:
            raise ValueError("update_every and episodes must be 1 or more, and warm_up 0 or more")
        self._warm_up, self._update_every, self._at_once = warm_up, update_every, episodes
        self.build(context.spaces)
        self.parts["model"] = self._model = ModelLearner(self.agent, rewarded=True)
        self.parts["task"] = self._task = TaskLearner(self.agent)
        self._sampler: Sampler | None = None
        self._episodes, self._updates, self._largest = 0, 0, 0.0

    def update(self, step: int) -> Mapping[str, Any]:
        indices = range(self._episodes, self._episodes + self._at_once)
        played = self.context.practise(self.weights(), indices)
        self._remember(played)
        steps = max(1, sum(episode.steps for episode in played))
        metrics: dict[str, Any] = {"steps": steps}
        if (done := step - 1 + steps) >= self._warm_up:
            while self._updates < done // self._update_every:
                metrics |= self._learn()
        return metrics | {"train_return": sum(e.total_reward for e in played) / len(played)}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"counts": [self._episodes, self._updates, self._largest]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._episodes, self._updates, self._largest = state["counts"]
        if self._updates:
            self._open()

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """An adapted parent also gives its controller, its critic and its rewards' scale."""
        if "counts" in state:
            self.take(state, parent, "agent.", "model.", "task.")
            self._largest = state["counts"][2]
        else:
            self.take(state, parent, "agent.actor.")

    def illustrate(self) -> None:
        if not Bundle.load(self.context.folder.policy).notes.get("adapted"):
            cause = "none did better" if self.agent.adapted else "too few steps or no reward"
            _log.warning(f"the run's policy still picks its skills at random ({cause})")

    def _remember(self, episodes: Sequence[Episode]) -> None:
        self._episodes += len(episodes)
        for rows in (self._rows(episode) for episode in episodes if episode.steps):
            self._largest = max(self._largest, float(abs(rows.reward[1:]).max()))
            if self._sampler:
                self._sampler.append(rows)

    def _rows(self, episode: Episode) -> Rows:
        rows = lesson(self.context, TRAIN, episode)
        return rows._replace(action=self.outputs(rows.action))

    def _open(self) -> Sampler:
        episodes = self.context.practised(range(self._episodes))
        convert(self.context.folder.columns, (self._rows(e) for e in episodes if e.steps), {})
        self._sampler = Sampler(self.context.folder.columns)
        return self._sampler

    def _learn(self) -> Metrics:
        sampler = self._sampler or self._open()
        if not (self._updates or self.config.fork_from):
            self.standardise(sampler.coding)
        self._updates += 1
        (rng, noise), size = self.randomness("update", self._updates), self.agent.size
        batch = sampler.sequences(rng, size.batch, size.length, best=size.batch // 4)
        scaled = batch._replace(reward=batch.reward / max(self._largest, MIN_REWARD))
        states, metrics = self._model.update(scaled, noise)
        if self._largest > MIN_REWARD and self._updates * self._update_every > self._warm_up:
            assert self._model.reward is not None
            self.agent.adapted.fill_(True)
            metrics |= self._task.update(states, self._model.reward, self._updates, noise)
        return metrics
