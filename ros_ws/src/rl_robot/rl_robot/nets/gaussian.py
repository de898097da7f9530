"""A Gaussian whose spread is learned."""

from torch import Tensor


def bounded_log_std(spread: Tensor, least: float, most: float) -> Tensor:
    """Unlike a clamp, it leaves a gradient at the bounds."""
    return least + (most - least) * spread.sigmoid()


def surprise(error: Tensor, log_std: Tensor) -> Tensor:
    """The negative log density of each number, without its constant."""
    return (error * (-log_std).exp()).square() / 2 + log_std
