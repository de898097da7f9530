"""A base policy, corrected by a small network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.poses import displaced
from rl_robot.data.types import Action, Array, Observation, Policy
from rl_robot.nets.mlp import Mlp
from rl_robot.policies.features import SIZE, features

LOG_STD = (-20, 2)


class Actor(Mlp):
    """Features to the residual on the free axes, in units of their limits.

    It starts at `centre`, a constant that a learner may move. While `probing`, a training
    episode moves it to `probe` and adds no noise, which is how a learner steers exploration.
    With twice as many outputs as `axes` it is stochastic: the rest are log standard deviations.
    """

    centre: Tensor
    probe: Tensor
    probing: Tensor

    def __init__(self, sizes: list[int], layer_norm: bool = True, axes: int | None = None) -> None:
        super().__init__(sizes, layer_norm=layer_norm)
        self.axes = sizes[-1] if axes is None else axes
        if sizes[-1] not in (self.axes, 2 * self.axes):
            raise ValueError(f"{sizes[-1]} outputs do not suit {axes} axes")
        if not layer_norm:  # a mark in the weights, since they alone rebuild the actor
            self.register_buffer("plain", torch.ones(1))
        torch.nn.init.zeros_(self.weights[-1])
        torch.nn.init.zeros_(self.biases[-1])
        self.register_buffer("centre", torch.zeros(self.axes))
        self.register_buffer("probe", torch.zeros(self.axes))
        self.register_buffer("probing", torch.zeros(1))

    def forward(self, inputs: Tensor, noise: Tensor | None = None) -> Tensor:
        """A stochastic actor scales `noise` and squashes it with its mean. Others add and clip."""
        outputs = super().forward(inputs)[0]
        mean = outputs[:, : self.axes] + self.centre.atanh()
        if noise is None:
            return mean.tanh()
        if outputs.shape[1] == self.axes:
            return (mean.tanh() + noise).clamp(-1, 1)
        return (mean + outputs[:, self.axes :].clamp(*LOG_STD).exp() * noise).tanh()

    def arrays(self) -> dict[str, Array]:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Actor":
        layers = sum(name.startswith("weights.") for name in arrays)
        shapes = [arrays[f"weights.{layer}"].shape for layer in range(layers)]
        sizes = [shapes[0][1], *(shape[2] for shape in shapes)]
        actor = cls(sizes, layer_norm="plain" not in arrays, axes=arrays["centre"].size)
        actor.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return actor.requires_grad_(False)


def untrained(limit: Sequence[float]) -> bytes:
    """The weights of a residual that adds nothing to its base but its explorer's noise."""
    return safetensors.numpy.save(Actor([SIZE, int(np.count_nonzero(limit))]).arrays())


class Residual:
    """Offsets the base's absolute target, so corrections never add up past `limit`.

    `limit` is (7,): a shift, a rotation vector and the gripper. Axes at zero are left alone.
    """

    def __init__(
        self, base: Policy, actor: Actor, demo: Demonstration, limit: Array, noise: Array | None
    ) -> None:
        self._base, self._actor, self._demo, self._limit = base, actor, demo, limit
        self._noise = None if noise is None else torch.tensor(noise)
        self._step, self._last = 0, np.zeros(7)

    def reset(self, seed: int) -> None:
        self._base.reset(seed)
        self._step, self._last = 0, np.zeros(7)

    def applied(self, residual: Array) -> None:
        """Told when the arm was sent another correction than the last one proposed."""
        self._last = residual

    def act(self, observation: Observation) -> Action:
        # A base that steps from the last command, or holds it, would otherwise add each correction
        # to the one before.
        stepping = getattr(self._base, "steps_from_command", False)
        base = self._base.act(self._uncorrected(observation) if stepping else observation)
        if base.notes.get("held"):
            base = Action.from_vector(self._uncorrected(observation).commanded)
        vector = observation.vector()
        if self._step == 0:
            self._first = vector
        inputs = features(self._demo, self._first, vector[None], np.array([self._step]))
        noise = None if self._noise is None else self._noise[self._step]
        free = self._actor(torch.from_numpy(inputs), noise)[0].numpy()
        self._step += 1
        self._last = residual = np.zeros(7)
        residual[self._limit > 0] = free * self._limit[self._limit > 0]
        return Action(
            displaced(base.tool_pose, residual[:6]),
            base.gripper + residual[6],
            {"base_action": base.vector(), "residual": residual},
        )

    def _uncorrected(self, seen: Observation) -> Observation:
        if not self._step:
            return seen
        back = -self._last
        commanded = np.append(displaced(seen.commanded, back), seen.commanded[7] + back[6])
        pose, gripper = displaced(seen.tool_pose, back), seen.gripper + back[6]
        return replace(seen, tool_pose=pose, gripper=gripper, commanded=commanded)
