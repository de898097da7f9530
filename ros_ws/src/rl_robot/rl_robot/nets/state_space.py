"""DreamerV2's recurrent state-space model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class State(NamedTuple):
    """The deterministic `h`, and `z`: (classes, groups) flattened, one class in each group."""

    h: Tensor
    z: Tensor

    def features(self) -> Tensor:
        return torch.cat(self, -1)


def odds(uniform: Tensor) -> Tensor:
    """Noise for `choose`. The class whose probability times this is largest is a fair draw."""
    return uniform.clamp_(min=1e-20).neg_().log1p_().reciprocal_().neg_()


def choose(probabilities: Tensor, noise: Tensor) -> Tensor:
    """One-hot along axis 1."""
    scores = probabilities.detach() * noise
    return scores.eq_(scores.amax(1, keepdim=True))


def _matrix(inputs: int, outputs: int) -> nn.Parameter:
    """In the layout of its product, so that no step of a recurrence has to transpose it."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))


class StateSpace(nn.Module):
    """Noise is an argument, of shape (..., classes, groups), so that the caller owns the seed."""

    def __init__(self, actions: int, embedding: int, width: int, classes: int, groups: int) -> None:
        super().__init__()
        self.width, self.shape, z = width, (classes, groups), classes * groups
        self.features = width + z
        # A layer over two inputs is two products, and a whole sequence shares one of them.
        self.from_action, self.from_z = nn.Linear(actions, width), _matrix(z, width)
        self.from_embedding, self.from_h = nn.Linear(embedding, width), _matrix(width, width)
        self.gates, self.norm = _matrix(2 * width, 3 * width), nn.LayerNorm(3 * width)
        self.prior_hidden, self.to_prior = _matrix(width, width), _matrix(width, z)
        self.to_posterior = _matrix(width, z)
        self.hidden_bias, self.prior_bias, self.posterior_bias = (
            nn.Parameter(torch.zeros(size)) for size in (width, z, z)
        )
        nn.init.constant_(self.norm.bias[2 * width :], -1)  # so that it begins by keeping its state
        for layer in (self.from_action, self.from_embedding):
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

    def prior(self, h: Tensor) -> Tensor:
        """Flat logits, for (N, width)."""
        hidden = functional.elu_(torch.addmm(self.hidden_bias, h, self.prior_hidden))
        return torch.addmm(self.prior_bias, hidden, self.to_prior)

    def _see(
        self, state: State, push: Tensor, sight: Tensor, noise: Tensor
    ) -> tuple[State, Tensor]:
        h = self._advance(state, push)
        hidden = functional.elu_(torch.addmm(sight, h, self.from_h))
        logits = torch.addmm(self.posterior_bias, hidden, self.to_posterior)
        return State(h, self._sample(logits, noise)), logits

    def _advance(self, state: State, push: Tensor) -> Tensor:
        inputs = functional.elu_(torch.addmm(push, state.z, self.from_z))
        reset, new, update = self.norm(torch.cat([inputs, state.h], 1) @ self.gates).chunk(3, 1)
        return torch.lerp(state.h, torch.tanh(reset.sigmoid() * new), update.sigmoid())

    def _sample(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Its gradient is that of the probabilities."""
        probabilities = logits.view(-1, *self.shape).softmax(1)
        offset = choose(probabilities, noise).sub_(probabilities.detach())
        return (probabilities + offset).flatten(1)
