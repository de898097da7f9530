"""Skill discovery: rounds of episodes, each followed by the updates that its steps earn."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import TARGET, build
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.replay import Replay
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array
from rl_robot.learners import intrinsic
from rl_robot.learners.skills import SkillLearner
from rl_robot.policies.skilled import Skilled
from rl_robot.workflows.environments import make_environment
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.skill_paths import draw_paths

LEAST_SCALE = 0.05
"""Of an input, as a share of the mean, since what stood still at first may move later."""
RECENT_ROUNDS = 8


class Skills(Method):
    """Settings that it does not know are those of its `reward`."""

    reward: type[intrinsic.Intrinsic]
    log_every, checkpoint_every = 2000, 20_000

    def __init__(
        self,
        context: Context,
        skills: int,
        hold_steps: int,
        hidden: int,
        noise: float,
        scattered: float,
        round_steps: int,
        steps_per_update: int,
        batch_size: int,
        capacity: int,
        n_step: int,
        discount: float,
        lr: float,
        tau: float,
        directions: int = 0,
        **own: float,
    ) -> None:
        if min(skills, batch_size) < 2 or min(hold_steps, noise) < 0:
            raise ValueError("skills and batch_size begin at 2, and hold_steps and noise at 0")
        if min(hidden, round_steps, steps_per_update, capacity, n_step) < 1:
            raise ValueError("hidden, round_steps, steps_per_update, capacity, n_step begin at 1")
        if not (0 <= scattered <= 1 and 0 <= discount < 1 and 0 < tau <= 1 and lr > 0):
            raise ValueError(
                "scattered is from 0 to 1, discount from 0 to under 1, tau above 0 and at most 1, "
                "and lr above 0"
            )
        if not (directions >= 2 if self.reward is intrinsic.Aps else directions == 0):
            raise ValueError("directions is for aps alone, and begins at 2")
        if len((spaces := context.spaces).shape) > 1:
            raise UserError("skills are learned from states, not from pixels")
        self._context, self._config, self._scattered = context, context.config, scattered
        self._round_steps, self._stride = round_steps, steps_per_update
        self._batch_size, self._played, self._episodes = batch_size, 0, 0
        self._replay = Replay(capacity, n_step, discount)
        self._agent = Skilled(spaces, skills, directions, hidden, hold_steps, noise)
        plugin = {**own, **self.known(), TARGET: f"{self.reward.__module__}.{self.reward.__name__}"}
        self._reward = build(plugin, spaces.shape[0], directions or skills, hidden)
        self._learner = SkillLearner(
            self._agent.to(context.device), self._reward.to(context.device), lr, tau
        )

    def known(self) -> dict[str, Any]:
        """What the reward is told of the task."""
        return {}

    def update(self, step: int) -> Mapping[str, Any]:
        index, within = divmod(step - 1, self._stride)
        steps = min(self._stride - within, self._config.steps - step + 1)
        if within:  # a longer run takes up the stride that a shorter one ended in
            return {"steps": steps}
        metrics: dict[str, Any] = {"steps": steps}
        while self._played < step:
            metrics |= self._play_round()
        rng = generator(self._config.seed, "batch", index)
        batch = self._replay.sample(rng, self._batch_size)
        return metrics | self._learner.update(batch, index, rng)

    def weights(self) -> bytes:
        return self._agent.to_weights()

    def state_dict(self) -> dict[str, Any]:
        added, columns = self._replay.contents()
        return {
            "learner": self._learner.state_dict(),
            "replay": [added, [torch.from_numpy(column) for column in columns]],
            "counts": [self._played, self._episodes],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._learner.load_state_dict(state["learner"])
        added, columns = state["replay"]
        self._replay.restore(added, [column.numpy() for column in columns])
        self._played, self._episodes = state["counts"]

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """The networks alone, since the parent's transitions may be another task's."""
        self._learner.load_state_dict(state["learner"])

    def measure(self) -> dict[str, Any]:
        """How often the reward's own network names the skill, from one state of a new episode."""
        if not self._config.eval.every:
            return {}
        agent, right = self._agent, []
        for skill, episode in enumerate(self._each_skill()):
            states = agent.inputs(self._context.seen(episode)["observation"][1:])
            named = (self._reward.reader(states)[0] @ agent.codes.T).argmax(1)
            right.append((named == skill).float().mean().item())
        return {"skill_accuracy": float(np.mean(right))}

    def illustrate(self) -> None:
        paths = {f"skill {n}": [episode] for n, episode in enumerate(self._each_skill())}
        draw_paths(self._context.folder.figures / "skill-paths.png", paths, self._config)

    def _each_skill(self) -> list[Episode]:
        seed = self._config.seed
        asks = [Ask(derive_seed(seed, "skills", n), skill=n) for n in range(self._agent.skills)]
        return self._context.pool.play(self.weights(), asks)

    def _play_round(self) -> dict[str, float]:
        """About `round_steps` steps, by the length of episodes so far."""
        is_first = not self._played
        episodes = self._play(1) if is_first else []
        wanted = max(1, round(self._round_steps * self._episodes / self._played))
        episodes += self._play(wanted - len(episodes))
        if is_first and not (self._context.demo or self._config.fork_from):
            self._standardise(np.concatenate([episode["observation"] for episode in episodes]))
        for episode in episodes:
            self._remember(episode)
        self._learner.favour(self._replay.latest(RECENT_ROUNDS * self._round_steps))
        return {"return": float(np.mean([one.total_reward for one in episodes]))}

    def _play(self, count: int) -> list[Episode]:
        seed, share = self._config.seed, self._scattered
        asks = [
            Ask(derive_seed(seed, "skill episode", n), True, anywhere=n * share % 1 + share >= 1)
            for n in range(self._episodes, self._episodes + count)
        ]
        episodes = self._context.pool.play(self.weights(), asks) if asks else []
        self._episodes += count
        self._played += sum(episode.steps for episode in episodes)
        if asks and not any(episode.steps for episode in episodes):
            raise UserError(f"no episode has a step: {episodes[0].meta.get('outcome')}")
        return [self._context.seen(episode) for episode in episodes if episode.steps]

    def _standardise(self, observations: Array) -> None:
        spread = observations.std(0)
        least = LEAST_SCALE * spread.mean() or 1
        self._agent.standardise(observations.mean(0), spread.clip(least))

    def _remember(self, episode: Episode) -> None:
        """Each stretch of one skill apart, so that no return runs on into the next."""
        codes, action = episode["code"], self._agent.outputs(episode["action"])
        changes = 1 + np.flatnonzero((codes[2:] != codes[1:-1]).any(1))
        for first, last in pairwise([0, *changes, episode.steps]):
            rows = slice(first, last + 1)
            held = np.tile(codes[last], (last + 1 - first, 1))
            features = np.column_stack([episode["observation"][rows], held])
            self._replay.add(
                features, action[rows], episode["reward"][rows], episode["discount"][rows]
            )


class Diayn(Skills):
    reward = intrinsic.Diayn


class Smm(Skills):
    reward = intrinsic.Smm

    def known(self) -> dict[str, Any]:
        env = make_environment(self._config) if self._config.env else None
        return {"goal": getattr(env, "goal", np.zeros(0))}


class Aps(Skills):
    reward = intrinsic.Aps
