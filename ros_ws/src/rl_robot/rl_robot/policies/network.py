"""A network learned from stored data, as a policy for an environment or for the arm."""

from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.numpy
import torch
from torch import nn

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.poses import difference, displaced
from rl_robot.data.sampler import Coding
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Action, Array, Observation
from rl_robot.nets.compositional import Compositional
from rl_robot.nets.mlp import Mlp
from rl_robot.policies.features import features

BODY = "body."
UNITS = np.array([0.02] * 3 + [0.2] * 3 + [1.0])
"""Of an offset's shift, turn and opening, so that all are of order one."""
MAX_OFFSET = np.array([0.1] * 3 + [0.5] * 3 + [1.0])
"""How far a cloned policy may leave the path that was checked, whatever its data did."""


def make_network(
    kind: str, hidden: Sequence[int], joined: int, inputs: int, outputs: int, members: int = 1
) -> nn.Module:
    if kind == "compositional":
        return Compositional(inputs, outputs, members, joined)
    return Mlp([inputs, *hidden, outputs], members, layer_norm=False)


def network_weights(body: nn.Module, coding: Coding) -> bytes:
    arrays = {BODY + name: value.cpu().numpy() for name, value in body.state_dict().items()}
    return safetensors.numpy.save(arrays | coding._asdict())


def is_network(arrays: Mapping[str, Array]) -> bool:
    return any(name.startswith(BODY) for name in arrays)


class Network:
    """Features to an action, both in the data's units. Its weights alone say what shape it has."""

    skills = 0

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.coding = coding = Coding(*(arrays[name] for name in Coding._fields))
        (inputs,), (_, outputs) = coding.mean.shape, coding.low.shape
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("they are not finite")
        alike = coding.scale.shape == (inputs,) and coding.high.shape == coding.low.shape
        if not (alike and len(coding.low) and coding.scale.min() > 0):
            raise ValueError("their scales do not match them")
        state = {
            k.removeprefix(BODY): torch.tensor(arrays[k]) for k in arrays if k.startswith(BODY)
        }
        last = "join.robot." * ("weights.0" not in state)
        layers = sum(name.startswith(f"{last}weights.") for name in state)
        hidden = [state[f"{last}weights.{layer}"].shape[2] for layer in range(layers - 1)]
        kind = "compositional" if last else "mlp"
        self.body = make_network(kind, hidden, sum(hidden), inputs, outputs).requires_grad_(False)
        self.body.load_state_dict(state)
        self.spaces = Spaces((inputs,), coding.low[0], coding.high[0])

    def begin(self, asks: Sequence[Ask]) -> None:
        """It has no memory."""

    def act(self, observations: Array, step: int = 0) -> dict[str, Array]:
        output = self.body(torch.from_numpy(self.coding.inputs(observations)))
        return {"action": self.coding.action(output[0].tanh().numpy(), step)}

    def __call__(self, inputs: Array, step: int = 0) -> Array:
        return np.asarray(self.act(inputs[None], step)["action"][0])


def arm_features(
    demo: Demonstration, first: Array, observations: Array, steps: Array, *, blind: bool
) -> Array:
    """The residual's features; or, for data that shows no object, the phase alone."""
    return steps[:, None] / demo.steps if blind else features(demo, first, observations, steps)


def arm_reference(demo: Demonstration, first: Array, *, blind: bool) -> Array:
    """(T, 8): the actions that a network's outputs are offsets from."""
    return demo.actions if blind else demo.actions_from(demo.path_of(first[8:]))


def offsets(actions: Array, reference: Array) -> Array:
    """(N, 7) from two (N, 8): a shift, a rotation vector and the gripper."""
    return np.column_stack([difference(actions, reference), actions[:, 7] - reference[:, 7]])


class Cloned:
    """Offsets the demonstration, moved to the object, by no more than the data did at that step."""

    def __init__(self, demo: Demonstration, network: Network) -> None:
        self._demo, self._network, self._step = demo, network, 0
        self._blind = len(network.coding.mean) == 1
        shown = np.concatenate([demo.actions[0], demo.arrays["object_track"][0]])
        inputs = arm_features(demo, shown, shown[None], np.zeros(1, int), blind=self._blind)
        if (inputs[0].shape, (demo.steps, 7)) != (
            network.coding.mean.shape,
            network.coding.low.shape,
        ):
            raise ValueError("they have other inputs or outputs")

    def reset(self, seed: int) -> None:
        self._step = 0

    def act(self, observation: Observation) -> Action:
        vector, step = observation.vector(), min(self._step, self._demo.steps - 1)
        if self._step == 0:
            self._first = vector
            self._reference = arm_reference(self._demo, vector, blind=self._blind)
        self._step += 1
        seen = arm_features(
            self._demo, self._first, vector[None], np.array([step]), blind=self._blind
        )
        offset = (UNITS * self._network(seen[0], step)).clip(-MAX_OFFSET, MAX_OFFSET)
        reference = self._reference[step]
        return Action(displaced(reference[:7], offset[:6]), float(reference[7] + offset[6]))
