"""What `offline` and `pretrain` train, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.nets.device import pick_device
from rl_robot.policies.steering import Steering
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.environments import make_environment
from rl_robot.workflows.pool import Pool
from rl_robot.workflows.rollouts import check_fits, spaces_of, stacked
from rl_robot.workflows.stages import Progress


class Context:
    def __init__(self, config: Config, folder: RunFolder, progress: Progress) -> None:
        self.config, self.folder, self.progress = config, folder, progress
        arrays = Episode.load(folder.demo).arrays if folder.demo.exists() else None
        self.demo = Demonstration(arrays, config) if arrays else None
        """None unless the run is the arm's."""
        self.can_play = bool(config.env or (self.demo and config.simulated and config.sim.draw))

    @cached_property
    def device(self) -> torch.device:
        return pick_device(self.config.device)

    @cached_property
    def steering(self) -> Steering | None:
        return Steering(self.config.steering, self.demo) if self.demo else None

    @cached_property
    def spaces(self) -> Spaces:
        """The arm's, or the environment's."""
        if self.steering:
            return self.steering.spaces
        return spaces_of(make_environment(self.config), self.config)

    @cached_property
    def pool(self) -> Pool:
        if not self.can_play:
            raise UserError("there is no simulator to play in; name one by task= or env=")
        return Pool(self.config, self.demo.source if self.demo else None)

    def seen(self, episode: Episode) -> Episode:
        """With the observations and actions of an agent."""
        if self.steering:
            return self.steering.seen(episode)
        frames = stacked(episode["observation"], self.config.frame_stack)
        return episode.with_arrays(observation=frames)

    def spaces_for(self, shown: Spaces) -> Spaces:
        """`spaces`, which the data must fit; or with no arm and no environment, the data's own."""
        if not (self.demo or self.config.env):
            return shown
        check_fits(self.config, self.spaces, shown)
        return self.spaces

    def practise(self, weights: bytes, indices: range) -> list[Episode]:
        """Plays the run's own episodes, and stores them over any that outlasted a checkpoint."""
        asks = [Ask(derive_seed(self.config.seed, "train", n), explore=True) for n in indices]
        episodes = self.pool.play(weights, asks)
        for index, episode in zip(indices, episodes, strict=True):
            episode.with_meta(index=index).save(Dataset(self.folder.root).path(index))
        return episodes

    def practised(self, indices: range) -> Iterator[Episode]:
        for path in map(Dataset(self.folder.root).path, indices):
            if not path.exists():
                raise UserError(f"cannot resume: {path} is missing")
            yield Episode.load(path)

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()


class Method(ABC):
    """A subclass takes a `Context`, then its settings by name. Torch is seeded just before.

    `offline` counts its steps in updates, and `pretrain` in an agent's actions.
    """

    identity = ""
    """Stands for the data, so that a checkpoint is never carried on with other data."""
    log_every, checkpoint_every = 100, 1000
    milestones: Sequence[int] = ()
    """The steps whose checkpoints are kept."""
    keeps_best = False
    """Whether the run's policy is the one that was evaluated best, and not the last."""

    @abstractmethod
    def update(self, step: int) -> Mapping[str, Any]:
        """Makes step number `step`, with randomness that derives from it and the state alone.

        Returns numbers to log. One that makes several steps at once says how many under `steps`.
        """

    @abstractmethod
    def weights(self) -> bytes: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def inherit(self, state: dict[str, Any], parent: Config) -> None:
        """Begins from the state of the run that `fork_from` names."""
        self.load_state_dict(state)

    def notes(self) -> dict[str, Any]:
        """For the bundle."""
        return {}

    def measure(self) -> dict[str, Any]:
        """Figures of its own, for an evaluation's row. It must leave the state as it is."""
        return {}

    def illustrate(self) -> None:  # noqa: B027
        """Once training ends, it may write pictures and videos for the report in `figures`."""
