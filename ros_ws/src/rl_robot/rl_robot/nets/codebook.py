"""Skills as the codes of a vector-quantised autoencoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_robot.nets.mlp import Head

CODE, DECAY, SMOOTHING, COMMITMENT = 16, 0.99, 1e-5, 1e-4


class Codebook(nn.Module):
    """Each code is the running mean of the encodings that chose it: `sums` over `counts`."""

    sums: Tensor
    counts: Tensor
    used: Tensor

    def __init__(self, inputs: int, hidden: Sequence[int], codes: int) -> None:
        super().__init__()
        self.encoder, self.decoder = Head([inputs, *hidden, CODE]), Head([CODE, *hidden, inputs])
        self.register_buffer("sums", torch.randn(codes, CODE))
        self.register_buffer("counts", torch.ones(codes))
        self.register_buffer("used", torch.zeros(codes))

    @property
    def codes(self) -> Tensor:
        return self.sums / self.counts[:, None]

    def nearest(self, encoded: Tensor) -> Tensor:
        codes = self.codes
        return torch.addmm(codes.square().sum(1), encoded, codes.t(), alpha=-2).argmin(1)

    def fit(self, states: Tensor) -> Tensor:
        """Moves the codes, and returns the loss of the two networks."""
        encoded = self.encoder(states)
        with torch.no_grad():
            chosen = torch.eye(len(self.sums), device=states.device)[self.nearest(encoded)]
            quantised = chosen @ self.codes
            self.used += (counts := chosen.sum(0))
            # An idle code fades towards this much of itself, so it neither moves nor vanishes.
            self.sums.lerp_(chosen.t() @ encoded + SMOOTHING * self.codes, 1 - DECAY)
            self.counts.lerp_(counts + SMOOTHING, 1 - DECAY)
        decoded: Tensor = self.decoder(encoded + (quantised - encoded.detach()))
        strayed = (encoded - quantised).square().mean()
        return (decoded - states).square().mean() + COMMITMENT * strayed

    @torch.no_grad()
    def resample(self, states: Tensor, generator: torch.Generator) -> None:
        """Each code that was idle since the last call moves to where codes are far away."""
        encoded = self.encoder(states)
        for idle in (self.used == 0).nonzero()[:, 0].tolist():
            gaps = torch.cdist(encoded, self.codes).amin(1).square()
            self.sums[idle] = encoded[torch.multinomial(gaps + 1e-12, 1, generator=generator)[0]]
            self.counts[idle] = 1
        self.used.zero_()
