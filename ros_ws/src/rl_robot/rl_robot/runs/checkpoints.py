"""A learner's state on disk."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rl_robot.config.errors import UserError
from rl_robot.data.files import write_atomically

FORMAT = 2


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({**state, "format": FORMAT}, buffer)
    write_atomically(path, buffer.getvalue())


def check_storable(state: dict[str, Any]) -> None:
    """Anything else would be saved without complaint, and then fail at the first resume."""
    try:
        torch.save(state, buffer := io.BytesIO())
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise UserError(
            "the learner's state_dict() may hold only tensors and plain Python values"
        ) from error


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Only tensors and plain values are read, so a stranger's file runs no code."""
    try:
        state = dict(torch.load(path, map_location="cpu", weights_only=True))
        if state["format"] != FORMAT:
            raise ValueError(f"format {state['format']}")
    except Exception as error:  # damage surfaces from zipfile, pickle and torch in many types
        raise UserError(
            f"{path} is not a checkpoint that this release can read; "
            "if you delete it, the learner begins again from the stored episodes"
        ) from error
    return state


@contextmanager
def fitting(source: str) -> Iterator[None]:
    """Turns a learner's failure to take a checkpoint's state into one line."""
    try:
        yield
    except (LookupError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().rpartition("\n")[2].strip()[:200]
        cause = "it is another method's" if isinstance(error, KeyError) else cause
        raise UserError(f"{source} does not fit this run: {cause}") from error
