"""What the offline loop trains."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch

from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.sampler import Sampler
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.learners.bc import OfflineLearner, Spaces
from rl_robot.nets.device import pick_device
from rl_robot.policies.network import make_network, network_weights


class Method(Protocol):
    """What the loop trains."""

    identity: str
    """Stands for the data, so that a checkpoint is never carried on with other data."""

    def update(self, step: int) -> Mapping[str, Any]:
        """Makes update number `step`, with randomness that derives from it alone."""

    def weights(self) -> bytes: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class NetworkMethod:
    """An `OfflineLearner` and its data. `data` is told whether the learner needs rewards."""

    def __init__(self, config: Config, data: Callable[[bool], Sampler]) -> None:
        self._config, options = config, config.offline
        network = partial(make_network, config.network, options.hidden, options.joined)
        device = pick_device(config.device)
        # A first, small one shows a wrong setting before hours of data are converted.
        trial = Spaces(1, 1, partial(make_network, "mlp", [], 0), device)
        self._sampler = sampler = data(build(config.method, trial).needs_rewards)
        torch.manual_seed(derive_seed(config.seed, "weights"))
        spaces = Spaces(len(sampler.coding.mean), sampler.coding.low.shape[1], network, device)
        self._learner: OfflineLearner = build(config.method, spaces)
        self.identity = str(sampler.notes["digest"])
        # Once glibc has freed a block this large, it keeps an update's memory for the next one,
        # where it would hand it back and fault hundreds of pages in again.
        np.empty(30 << 20, np.uint8)

    def update(self, step: int) -> Mapping[str, Any]:
        rng = generator(self._config.seed, "batch", step)
        return self._learner.update(self._sampler.sample(rng, self._config.offline.batch_size))

    def weights(self) -> bytes:
        return network_weights(self._learner.policy(), self._sampler.coding)

    def state_dict(self) -> dict[str, Any]:
        return self._learner.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._learner.load_state_dict(state)
