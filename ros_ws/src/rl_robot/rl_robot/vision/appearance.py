"""What the object looks like: its silhouette, and which of its colours lies where."""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter, label

from rl_robot.data.types import Array, Box

PARTS = 4
_BINS = 64
_GAINS = np.exp(np.r_[np.linspace(-0.1, 0.1, 13), np.linspace(-0.7, 0.45, 16)])
"""Samples of how light may change on a surface: mostly a little, sometimes a deep shadow."""


class Appearance:
    """The object, split into `PARTS` parts of like colour, such as the faces of a cube.

    `parts` is the reference with each pixel's part, and -1 off the object.
    """

    def __init__(self, image: Array, box: Box) -> None:
        mask = _segment(image, box)
        colours = image[mask].astype(np.float32)
        labels = _cluster(colours)
        self.parts = np.full(mask.shape, -1)
        self.parts[mask] = labels
        rest = _density(image[~mask], 1.0) * 0.1 + 1 / _BINS**3
        self._table = np.zeros((_BINS**3, PARTS), np.float32)
        for part in np.unique(labels):
            lit = colours[labels == part] * _GAINS[:, None, None]
            own = _density(lit, 1.0) + 0.3 * _density(lit, 3.0)
            self._table[:, part] = own / (own + 10 * rest)

    def likeness(self, pixels: Array) -> Array:
        """(..., PARTS): the chance that each uint8 pixel shows that part and not something else."""
        return self._table.take(_bin(pixels), axis=0)


def _bin(pixels: Array) -> Array:
    return ((pixels >> 2) @ np.array([_BINS**2, _BINS, 1], np.float32)).astype(np.intp)


def _density(colours: Array, blur_bins: float) -> Array:
    bins = _bin(colours.reshape(-1, 3).clip(0, 255).astype(np.uint8))
    shares = np.bincount(bins, minlength=_BINS**3).astype(np.float32) / max(len(bins), 1)
    return np.ravel(gaussian_filter(shares.reshape(3 * [_BINS]), blur_bins, truncate=3))


def _segment(image: Array, box: Box) -> Array:
    """The pixels about the box whose colours are far commoner inside it than around it."""
    rows, columns = np.indices(image.shape[:2])
    reach = np.maximum(
        abs(columns + 0.5 - box.x - box.width / 2) / (box.width / 2),
        abs(rows + 0.5 - box.y - box.height / 2) / (box.height / 2),
    )
    inside = _density(image[reach < 1], 0.8)
    around = _density(image[(reach > 1.2) & (reach < 1.8)], 0.8)
    near = reach < 1.2
    bins = _bin(image[near])
    chance = np.zeros(near.shape, np.float32)
    chance[near] = inside[bins] / (inside[bins] + around[bins] + 1e-9)
    solid = cv2.morphologyEx(
        (cv2.blur(chance, (3, 3)) > 0.62).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))
    )
    blobs, count = label(solid)
    areas = np.bincount(blobs[reach < 1], solid[reach < 1], count + 1)
    mask = binary_fill_holes((solid > 0) & (areas[blobs] > 0.25 * areas.max()))
    return np.asarray(mask if mask.sum() > 0.15 * box.width * box.height else reach < 1)


def _cluster(colours: Array) -> Array:
    """Labels from halving the most varied group along its main axis, again and again."""
    labels = np.zeros(len(colours), np.intp)
    for part in range(1, PARTS):
        spreads = [colours[labels == k].var(0).sum() * np.sum(labels == k) for k in range(part)]
        members = np.flatnonzero(labels == np.argmax(spreads))
        centred = colours[members] - colours[members].mean(0)
        upper = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        if upper.all() or not upper.any():
            break
        labels[members[upper]] = part
    return labels
