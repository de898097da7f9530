"""`offline method=residual`: the learner of `train`, on a run's earlier episodes alone."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_robot.data.dataset import Dataset
from rl_robot.data.region import Region
from rl_robot.data.seeds import generator
from rl_robot.workflows.learning import experience, new_learner, weights_of
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.training import REGION_MARGIN_M


class Retraining(Method):
    def __init__(self, context: Context) -> None:
        config, demo = context.config, context.demo
        assert demo is not None
        self._seed, self._learner = config.seed, new_learner(config, demo)
        self._stride = max(1, config.learner.get("updates_per_episode", 1))
        digest, starts = hashlib.sha256(), [demo.arrays["object_track"][0, :2]]
        for episode in Dataset(context.folder.earlier):
            self._learner.remember(experience(episode, demo, np.array(config.residual.limit)))
            digest.update(episode["reward"].tobytes())
            starts.append(episode["object_track"][0, :2])
        self.identity = digest.hexdigest()
        self._region = Region.around(np.array(starts), demo.plane, REGION_MARGIN_M)

    def update(self, step: int) -> Mapping[str, float]:
        """The learner makes an episode's updates at once, at the first of those steps."""
        if (step - 1) % self._stride:
            return {}
        return self._learner.learn(generator(self._seed, "learning", step))

    def weights(self) -> bytes:
        return weights_of(self._learner)

    def state_dict(self) -> dict[str, Any]:
        return self._learner.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._learner.load_state_dict(state)

    def notes(self) -> dict[str, Any]:
        return {"region": self._region}
