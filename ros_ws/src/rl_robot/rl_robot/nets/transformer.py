"""A causal transformer over a window of observations."""

import math

import torch
from torch import Tensor, nn

from rl_robot.nets.pictures import PictureEncoder

LIMITS = {"window": 1200, "width": 1024, "layers": 12, "heads": 16, "depth": 64}


class Block(nn.Module):
    """A pre-norm encoder layer, for some of a window's positions.

    The key and value weights are applied on the query's side. That is the same attention, but
    a single query then needs no projection of the whole window.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.before_attention, self.before_feed = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.merge = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = (
            nn.Parameter(nn.init.orthogonal_(torch.empty(width, width)).view(heads, -1, width))
            for _ in range(2)
        )
        self.feed = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, asking: Tensor, context: Tensor, positions: Tensor) -> Tensor:
        """(B, Q, D) at (B, Q) positions of a (B, L, D) context, which is already normalised."""
        (batch, length, width), (heads, size, _) = context.shape, self.key.shape
        queries = self.query(self.before_attention(asking)).view(-1, heads, size).transpose(0, 1)
        probes = (queries @ self.key).transpose(0, 1).reshape(batch, -1, width)
        later = torch.arange(length, device=context.device) > positions[..., None, None]
        scores = (probes @ context.mT).view(batch, -1, heads, length) / math.sqrt(size)
        weights = scores.masked_fill(later, -math.inf).softmax(-1).flatten(1, 2)
        mixed = (weights @ context).view(-1, heads, width).transpose(0, 1) @ self.value.mT
        hidden: Tensor = asking + self.merge(mixed.transpose(0, 1).reshape(asking.shape))
        fed: Tensor = self.feed(self.before_feed(hidden))
        return hidden + fed


class Transformer(nn.Module):
    """An output depends on the last `window` observations of its episode, and on nothing else.

    Positions count from the window's start, so it is tokens that can be cached, and not keys.
    """

    positions: Tensor

    def __init__(self, shape: tuple[int, ...], outputs: int, **sizes: int) -> None:
        super().__init__()
        for name, most in LIMITS.items():
            if type(sizes[name]) is not int or not 1 <= sizes[name] <= most:
                raise ValueError(f"{name} must be a whole number from 1 to {most}")
        self.window, width, layers, heads, depth = (sizes[name] for name in LIMITS)
        if width % (2 * heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        if len(shape) > 1:
            encoder = PictureEncoder(shape[-1], depth)
            self.embed = nn.Sequential(encoder, nn.Linear(encoder.width, width))
        else:
            first = nn.Linear(shape[0], width)
            self.embed = nn.Sequential(first, nn.Tanh(), nn.Linear(width, width))
        for layer in self.embed.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                _orthogonal(layer, math.sqrt(2))
        self._blocks = [Block(width, heads) for _ in range(layers)]
        self.blocks = nn.ModuleList(self._blocks)
        self.head = _orthogonal(nn.Linear(width, outputs), 0.01)
        angles = torch.arange(self.window)[:, None] / 100 ** torch.linspace(0, 1, width // 2)
        waves = torch.cat([angles.sin(), angles.cos()], 1)
        self.register_buffer("positions", waves / 2, persistent=False)

    def forward(self, tokens: Tensor, which: Tensor, positions: Tensor) -> Tensor:
        """(N, outputs), at a position each, in the windows `which` of (U, L, D) from `embed`."""
        count, length, _ = tokens.shape
        hidden = tokens + self.positions[:length]
        *lower, top = self._blocks
        for block in lower:
            every = torch.arange(length, device=tokens.device).expand(count, -1)
            hidden = block(hidden, block.before_attention(hidden), every)
        asking = hidden.flatten(0, 1).index_select(0, which * length + positions)
        context = top.before_attention(hidden).index_select(0, which)
        outputs: Tensor = self.head(top(asking[:, None], context, positions[:, None])[:, 0])
        return outputs


def _orthogonal(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Module:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
