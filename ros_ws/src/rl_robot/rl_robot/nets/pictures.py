"""Trainable networks between small pictures and vectors, in DreamerV2's layout."""

from itertools import pairwise

from torch import Tensor, nn


class PictureEncoder(nn.Module):
    """Four stride-2 convolutions, of `depth` channels and then twice as many each time."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.width = 32 * depth
        """Of its output."""
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([channels, depth, 2 * depth, 4 * depth, 8 * depth]):
            self.layers.extend([nn.Conv2d(inputs, outputs, 4, 2), nn.ELU()])

    def forward(self, pictures: Tensor) -> Tensor:
        """(..., 64, 64, channels), of floats about zero, to (..., width)."""
        # The channels stay last in memory, which needs no copy and is the fast layout.
        batch = pictures.reshape(-1, *pictures.shape[-3:]).permute(0, 3, 1, 2)
        maps: Tensor = self.layers(batch)
        return maps.permute(0, 2, 3, 1).reshape(*pictures.shape[:-3], self.width)


class PictureDecoder(nn.Module):
    """Four stride-2 transposed convolutions, of kernels 5, 5, 6 and 6.

    Three are written as their faster equals. That of a single pixel is a plain product, and one
    of kernel 6 is a convolution of kernel 3 for each of the four pixels that an input becomes.
    """

    def __init__(self, inputs: int, channels: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Sequential(
            nn.Linear(inputs, 32 * depth), nn.Linear(32 * depth, 100 * depth)
        )
        self.layers = nn.Sequential(nn.ELU(), nn.ConvTranspose2d(4 * depth, 2 * depth, 5, 2))
        for before, after in pairwise([2 * depth, depth, channels]):
            quarters = nn.Conv2d(before, 4 * after, 3, padding=2)
            self.layers.extend([nn.ELU(), quarters, nn.PixelShuffle(2)])

    def forward(self, features: Tensor) -> Tensor:
        """(..., inputs) to (..., 64, 64, channels)."""
        maps = self.first(features.flatten(0, -2)).unflatten(1, (5, 5, -1))
        pictures: Tensor = self.layers(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return pictures.reshape(*features.shape[:-1], *pictures.shape[1:])
