"""Choosing where torch runs."""

from collections.abc import Callable

import torch

from rl_robot.config.errors import UserError


def pick_device(name: str) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
    }
    if name == "auto":
        name = next((kind for kind, found in present.items() if found()), "cpu")
    elif name in present and not present[name]():
        raise UserError(f"device={name}, but torch finds no such device")
    return torch.device(name)
