"""Keeps a learner in step with the episodes in a run folder."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
import torch

from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.types import Array
from rl_robot.learners.base import Experience, Learner, Problem
from rl_robot.nets.device import pick_device
from rl_robot.policies import features
from rl_robot.runs.checkpoints import fitting, load_checkpoint, save_checkpoint
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import forking


class Learning:
    """The weights after n episodes depend on those episodes and the seed, and on no restart.

    Any earlier episodes of the folder come first, and are not counted.
    """

    def __init__(self, config: Config, demo: Demonstration, folder: RunFolder) -> None:
        self._config, self._demo, self._folder = config, demo, folder
        self._dataset = Dataset(folder.root)
        self._limit = np.array(config.residual.limit)
        self._begin(len(self._dataset))

    def _begin(self, episodes: int) -> None:
        """Makes a new learner, from the checkpoint unless that saw more than so many episodes."""
        self._learner = new_learner(self._config, self._demo)
        self._remembered = self._learned = 0
        self._metrics: Mapping[str, float] = {}
        path = self._folder.checkpoint
        earlier = Dataset(self._folder.earlier) if self._config.data else ()
        state = load_checkpoint(path) if path.exists() else {}
        resumes = state.get("episodes", episodes + 1) <= episodes
        forked = self._config.fork_from and len(earlier)
        for index, episode in enumerate(earlier):
            self._learner.remember(experience(episode, self._demo, self._limit))
            if not (resumes or forked):
                self._learner.learn(generator(self._config.seed, "earlier", index))
        if resumes:
            with fitting(f"{path} (delete it, to learn again from the episodes)"):
                self._learner.load_state_dict(state["learner"])
            self._learned, self._metrics = state["episodes"], state["metrics"]
        elif len(earlier):
            if forked:
                load = self._learner.load_state_dict
                forking.inherit(lambda state, _: load(state["learner"]), self._config, self._folder)
            self._save()

    def _save(self) -> None:
        state = {"episodes": self._learned, "metrics": self._metrics}
        save_checkpoint(self._folder.checkpoint, {**state, "learner": self._learner.state_dict()})

    def catch_up(self, episodes: int) -> tuple[bytes, Mapping[str, float]]:
        """Returns the actor's weights, as safetensors, and the last update's metrics."""
        if episodes < self._learned:
            self._begin(episodes)
        while self._remembered < episodes:
            episode = self._dataset.load(self._remembered)
            self._remembered += 1
            usable = episode.steps > 0 and not episode.interrupted
            if usable:
                self._learner.remember(experience(episode, self._demo, self._limit))
            if self._learned < self._remembered:
                self._learned = self._remembered
                rng = generator(self._config.seed, "learning", self._learned)
                metrics = self._learner.learn(rng) if usable else {}
                self._metrics = {name: float(value) for name, value in metrics.items()}
                self._save()
        return weights_of(self._learner), self._metrics


def new_learner(config: Config, demo: Demonstration) -> Learner:
    device = pick_device(config.device)
    torch.set_num_threads(1)
    torch.manual_seed(derive_seed(config.seed, "weights"))
    problem = Problem(features.SIZE, np.array(config.residual.limit), demo.steps, device)
    learner: Learner = build(config.learner, problem)
    return learner


def weights_of(learner: Learner) -> bytes:
    return safetensors.numpy.save(learner.policy().arrays())


def experience(episode: Episode, demo: Demonstration, limit: Array) -> Experience:
    observations, free = episode["observation"], limit > 0
    return Experience(
        features.features(demo, observations[0], observations, np.arange(len(observations))),
        episode["residual"][:, free] / limit[free],
        episode["reward"],
        episode["discount"],
    )
