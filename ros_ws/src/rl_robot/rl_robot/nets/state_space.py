"""DreamerV2's recurrent state-space model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_robot.nets.mlp import Mlp


class State(NamedTuple):
    """The deterministic `h`, and `z`: (classes, groups) flattened, one class in each group."""

    h: Tensor
    z: Tensor

    def features(self) -> Tensor:
        return torch.cat(self, -1)


class Head(Mlp):
    """One network, for inputs of any batch shape."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.flatten(0, -2)).view(*inputs.shape[:-1], -1)


def odds(uniform: Tensor) -> Tensor:
    """Noise for `choose`. The class whose probability times this is largest is a fair draw."""
    return uniform.clamp_(1e-20, 1 - 1e-7).log_().reciprocal_().neg_()


def choose(probabilities: Tensor, noise: Tensor) -> Tensor:
    """One-hot along axis 1."""
    scores = probabilities.detach() * noise
    return scores.eq_(scores.amax(1, keepdim=True))


class StateSpace(nn.Module):
    """Noise is an argument, of shape (..., classes, groups), so that the caller owns the seed."""

    def __init__(self, actions: int, embedding: int, width: int, classes: int, groups: int) -> None:
        super().__init__()
        self.width, self.shape, z = width, (classes, groups), classes * groups
        self.features = width + z
        # A layer over two inputs is two products, and a whole sequence shares one of them.
        self.from_action, self.from_z = nn.Linear(actions, width), nn.Linear(z, width, bias=False)
        self.from_embedding = nn.Linear(embedding, width)
        self.from_h = nn.Linear(width, width, bias=False)
        self.gates, self.norm = nn.Linear(2 * width, 3 * width, bias=False), nn.LayerNorm(3 * width)
        self.prior = nn.Sequential(nn.Linear(width, width), nn.ELU(), nn.Linear(width, z))
        self.posterior = nn.Linear(width, z)
        nn.init.constant_(self.norm.bias[2 * width :], -1)  # so that it begins by keeping its state
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)

    def initial(self, count: int) -> State:
        zeros = self.norm.bias.new_zeros(count, self.features)
        return State(zeros[:, : self.width], zeros[:, self.width :])

    def observe(
        self, embedding: Tensor, action: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[State, Tensor]:
        """Over (T, B, ...): the posterior's states and logits. `first` forgets all before it."""
        kept = (~first)[..., None].to(action.dtype)
        pushes, sights = self.from_action(action * kept), self.from_embedding(embedding)
        state, steps = self.initial(first.shape[1]), []
        for push, sight, keep, drawn in zip(pushes, sights, kept, noise, strict=True):
            state, logits = self._see(State(state.h * keep, state.z * keep), push, sight, drawn)
            steps.append((*state, logits))
        h, z, logits = map(torch.stack, zip(*steps, strict=True))
        return State(h, z), logits.unflatten(-1, self.shape)

    def step(self, state: State, embedding: Tensor, action: Tensor, noise: Tensor) -> State:
        """One step of the posterior."""
        return self._see(state, self.from_action(action), self.from_embedding(embedding), noise)[0]

    def imagine(self, state: State, action: Tensor, noise: Tensor) -> State:
        """One step of the prior."""
        h = self._advance(state, self.from_action(action))
        return State(h, self._sample(self.prior(h), noise))

    def _see(
        self, state: State, push: Tensor, sight: Tensor, noise: Tensor
    ) -> tuple[State, Tensor]:
        h = self._advance(state, push)
        logits = self.posterior(functional.elu(torch.addmm(sight, h, self.from_h.weight.t())))
        return State(h, self._sample(logits, noise)), logits

    def _advance(self, state: State, push: Tensor) -> Tensor:
        inputs = functional.elu(torch.addmm(push, state.z, self.from_z.weight.t()))
        reset, new, update = self.norm(self.gates(torch.cat([inputs, state.h], 1))).chunk(3, 1)
        return torch.lerp(state.h, torch.tanh(reset.sigmoid() * new), update.sigmoid())

    def _sample(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Its gradient is that of the probabilities."""
        probabilities = logits.view(-1, *self.shape).softmax(1)
        return (probabilities + choose(probabilities, noise).sub_(probabilities.detach())).flatten(
            1
        )
