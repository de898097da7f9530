"""`method=ppo`: play a batch of episodes with the newest weights, and learn from it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.stepping import Ask
from rl_robot.learners.ppo import Ppo, Tuning
from rl_robot.nets.transformer import LIMITS
from rl_robot.policies.remembering import Remembering
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.tally import score

IN_ENVIRONMENT: dict[str, float] = {"window": 8, "batch_steps": 2000}
IN_ENVIRONMENT |= {"discount": 0.97, "gae_lambda": 0.9, "std": 1.0, "correlation": 0.0}
"""What a setting of null stands for."""
ON_ARM = {"discount": 1.0, "gae_lambda": 1.0, "std": 0.35, "correlation": 0.98}
"""The arm smooths white noise away, and its reward comes long after the grasp that earned it."""
ARM_EPISODES = 12
CHECKPOINT_BATCHES = 5
REWARDED_BY = ("env", "task", "reward", "action_repeat", "randomise")


class Proximal(Method):
    log_every, keeps_best = 1, True

    def __init__(self, context: Context, **settings: Any) -> None:
        self._context, self._config, demo = context, context.config, context.demo
        self._lengths = [demo.steps] * ARM_EPISODES if demo else []
        """Of the last batch's episodes."""
        usual = IN_ENVIRONMENT
        if demo:
            usual = {"window": demo.steps, "batch_steps": ARM_EPISODES * demo.steps, **ON_ARM}
        for key, default in usual.items():
            settings[key] = default if settings[key] is None else settings[key]
            if type(settings[key]) not in (int, type(default)):
                raise ValueError(f"{key} must be null, or a number such as {default}")
        self._batch_steps, self._decays = settings.pop("batch_steps"), settings.pop("decay")
        if self._batch_steps < 2:
            raise ValueError("batch_steps must be 2 or more")
        self.checkpoint_every = CHECKPOINT_BATCHES * self._batch_steps
        agent = Remembering(
            context.spaces, **{k: settings.pop(k) for k in (*LIMITS, "correlation")}
        )
        try:
            tuning = Tuning(**settings)
        except TypeError as error:
            raise ValueError(error) from error
        self._std = tuning.std
        self._learner = Ppo(agent, tuning, context.device)

    def update(self, step: int) -> Mapping[str, Any]:
        config = self._config
        episodes, whole = self._played(step)
        pace = 1 - (step - 1) / config.steps if self._decays else 1.0
        seen = [self._context.seen(episode) for episode in episodes if episode.steps]
        row = self._learner.update(seen, generator(config.seed, "batch", step), pace)
        if whole:
            self._lengths = [episode.steps for episode in whole]
            row |= score(whole).row() | {"episode_steps": float(np.mean(self._lengths))}
        return {**row, "steps": sum(episode.steps for episode in episodes)}

    def weights(self) -> bytes:
        return self._learner.agent.to_weights()

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self._learner.state_dict(), "lengths": self._lengths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._learner.load_state_dict(state["learner"])
        self._lengths = state["lengths"]

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """A new `std` starts the noise afresh, and a new task the rewards' scale."""
        config, learner = self._config, self._learner
        if self._context.demo and parent.steering != config.steering:
            raise ValueError("its actions would mean something else under other steering settings")
        learner.load_state_dict(state["learner"])
        if parent.method.get("std") != config.method["std"]:
            learner.agent.log_std.data.fill_(math.log(self._std))
        if any(getattr(parent, key) != getattr(config, key) for key in REWARDED_BY):
            learner.returns.count.zero_()

    def _played(self, step: int) -> tuple[list[Episode], list[Episode]]:
        """A batch, and those of its episodes that the end of the run did not cut short.

        Episodes are counted before they are played, and all are kept, so none is favoured
        for being short.
        """
        left, weights = self._config.steps - step + 1, self.weights()
        episodes, whole, done = list[Episode](), list[Episode](), 0
        while (wanted := min(self._batch_steps, left) - done) > 0:
            known = [*self._lengths, *(episode.steps for episode in whole)]
            longest, mean = max([1, *known]), max(1.0, float(np.mean(known or [1])))
            # Few lengths are a poor guide. The steps that are left are shared out, to end on time.
            count = max(1, min(math.ceil(wanted / mean), 4 * len(known), (left - done) // longest))
            asks = [
                Ask(
                    derive_seed(self._config.seed, f"training {step}", len(episodes) + index),
                    explore=True,
                    steps=(left - done + index) // count,
                )
                for index in range(count)
            ]
            for ask, episode in zip(asks, self._context.pool.play(weights, asks), strict=True):
                episodes.append(episode)
                done += episode.steps
                ended = not episode["discount"][-1] or (bool(known) and episode.steps >= longest)
                whole += [episode] * (ended or episode.steps != ask.steps)
            if not done:
                raise UserError(f"no episode took a step: {episodes[-1].meta['outcome']}")
        return episodes, whole
