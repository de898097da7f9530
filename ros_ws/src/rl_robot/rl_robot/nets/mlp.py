"""Multilayer perceptrons."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Mlp(nn.Module):
    """`members` independent networks, run as one batched product."""

    def __init__(self, sizes: Sequence[int], members: int = 1, layer_norm: bool = True) -> None:
        super().__init__()
        self._layer_norm = layer_norm
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise(sizes):
            bound = inputs**-0.5
            self.weights.append(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, 1, outputs).uniform_(-bound, bound))
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs) to (members, batch, outputs)."""
        hidden = inputs.expand(len(self._layers[0][0]), -1, -1)
        for weight, bias in self._layers[:-1]:
            hidden = torch.baddbmm(bias, hidden, weight)
            if self._layer_norm:  # a group for each row is LayerNorm, by a faster kernel
                hidden = torch.group_norm(hidden, hidden.shape[1])
            hidden = hidden.relu_()
        weight, bias = self._layers[-1]
        if weight.shape[2] == 1:  # BLAS is slow with a single column
            return (hidden * weight.mT).sum(2, keepdim=True) + bias
        return torch.baddbmm(bias, hidden, weight)


class Head(Mlp):
    """One network, for inputs of any batch shape."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.flatten(0, -2)).view(*inputs.shape[:-1], -1)
