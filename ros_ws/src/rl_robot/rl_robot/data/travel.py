"""How far something has really gone, when its measured place jitters."""

import numpy as np

from rl_robot.data.types import Array

SLACK_M = 0.004


def travel_m(places: Array) -> Array:
    """(N,): the distance covered so far by a point that (N, D) places drag on a short string."""
    dragged, steps = np.array(places[0], float), np.zeros(len(places))
    for row, place in enumerate(places):
        if (gap_m := float(np.linalg.norm(place - dragged))) > SLACK_M:
            steps[row] = gap_m - SLACK_M
            dragged += (place - dragged) * steps[row] / gap_m
    return np.cumsum(steps)


def interpolate(times_s: Array, values: Array, at_s: Array) -> Array:
    """(N, D) values at other times. The ends are held."""
    return np.stack([np.interp(at_s, times_s, column) for column in values.T], axis=1)
