"""Agents as weights: the file says which of our classes it is for, and of what size."""

import json
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rl_robot.config.errors import UserError
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.network import Network, is_network

HEADER = "agent"
DAMAGE = (LookupError, ArithmeticError, RuntimeError, TypeError, ValueError, SafetensorError)
"""What weights that do not fit can raise."""
UNSTORED = 1 << 23
"""How many numbers an agent may make beyond its weights, such as a table of positions."""


class Agent(nn.Module, ABC):
    """A subclass takes `spaces`, then its `settings` by name. Those are plain JSON."""

    skills = 0
    """How many an `Ask` can choose from."""
    mean: Tensor
    scale: Tensor

    def __init__(self, spaces: Spaces, **settings: Any) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, settings
        pixels = len(spaces.shape) > 1
        self.register_buffer("mean", torch.full(spaces.shape[-1:], 127.5 * pixels))
        self.register_buffer("scale", torch.full(spaces.shape[-1:], 255.0 if pixels else 1.0))

    @abstractmethod
    def begin(self, asks: Sequence[Ask]) -> None:
        """Forgets all, and begins an episode for each."""

    @abstractmethod
    def act(self, observations: Array) -> dict[str, Array]:
        """A row for each episode: `action`, and any other column that the episodes are to keep."""

    def standardise(self, mean: Array | Tensor, scale: Array | Tensor) -> None:
        for own, given in ((self.mean, mean), (self.scale, scale)):
            own.copy_(torch.as_tensor(given, dtype=own.dtype).reshape(own.shape))

    def inputs(self, observations: Array) -> Tensor:
        """In a network's units, by the `mean` and `scale` that its method gave it."""
        seen = torch.as_tensor(observations).to(self.mean.device, torch.float32)
        return (seen - self.mean) / self.scale

    def actions(self, outputs: Array) -> Array:
        """From [-1, 1] to the environment's units."""
        _, low, high = self.spaces
        return np.asarray(low + (high - low) * (outputs.clip(-1, 1) + 1) / 2, np.float32)

    def outputs(self, actions: Array) -> Array:
        """The inverse of `actions`."""
        _, low, high = self.spaces
        return np.asarray((2 * (actions - low) / (high - low) - 1).clip(-1, 1), np.float32)

    def to_weights(self) -> bytes:
        kind, (shape, low, high) = type(self), self.spaces
        header = {
            "kind": f"{kind.__module__}:{kind.__name__}",
            "spaces": [shape, low.tolist(), high.tolist()],
            "settings": self.settings,
        }
        arrays = {name: part.cpu().contiguous().numpy() for name, part in self.state_dict().items()}
        arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        return safetensors.numpy.save(arrays)


def is_agent(weights: bytes) -> bool:
    return HEADER in safetensors.numpy.load(weights)


def load_agent(weights: bytes) -> Agent | Network:
    try:
        arrays = safetensors.numpy.load(weights)
        return Network(arrays) if is_network(arrays) else from_arrays(arrays)
    except DAMAGE as error:
        raise UserError(f"the policy's weights do not fit its settings: {error}") from error


def from_arrays(arrays: Mapping[str, Array]) -> Agent:
    header = json.loads(arrays[HEADER].tobytes())
    json.dumps(header, allow_nan=False)  # which refuses a setting that is not finite
    try:
        ours = str(header["kind"]).startswith(f"{__package__}.")
        kind = pkgutil.resolve_name(header["kind"]) if ours else None
    except (ImportError, AttributeError):
        kind = None
    if not (isinstance(kind, type) and issubclass(kind, Agent)):
        raise ValueError(f"this release has no agent {header['kind']}")
    shape, low, high = header["spaces"]
    spaces = Spaces(tuple(shape), np.array(low, np.float32), np.array(high, np.float32))
    state = {name: torch.tensor(array) for name, array in arrays.items() if name != HEADER}
    if not all(np.isfinite(part).all() for part in (*arrays.values(), spaces.low, spaces.high)):
        raise ValueError("they are not finite")
    if spaces.low.shape != spaces.high.shape or not (state["scale"] > 0).all():
        raise ValueError("their scales do not match them")
    budget = _Budget(2 * sum(array.size for array in arrays.values()) + UNSTORED)
    with torch.random.fork_rng(devices=[]), budget:  # it must not use up a learner's draws
        agent = kind(spaces, **header["settings"])
    agent.load_state_dict(state)
    return agent.requires_grad_(False)


class _Budget(TorchFunctionMode):
    """A small file must not make us fill the memory, whatever sizes its header gives."""

    def __init__(self, numbers: int) -> None:
        self._left = numbers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.full, torch.randn, torch.eye):
            shape = args[0] if args and isinstance(args[0], Sequence) else args
            self._left -= math.prod(abs(int(n)) for n in shape) ** (1 + (func is torch.eye))
            if self._left < 0:
                raise ValueError("they are too few for its sizes")
        return func(*args, **kwargs or {})
