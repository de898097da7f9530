"""A `Worker` in one of Ray's processes, perhaps on another machine."""

import logging
import os
import pickle
import platform
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any, NamedTuple

from rl_robot.config.errors import UserError
from rl_robot.data.stepping import Ask

if TYPE_CHECKING:
    from rl_robot.workflows.rollouts import Worker


class Briefing(NamedTuple):
    """What a worker is told once."""

    arguments: bytes
    """The `Worker`'s, pickled, so that the versions are compared before they are read."""
    versions: dict[str, str | None]
    place: tuple[str, str] | None
    """The user's home and working folders, for a worker of a local pool."""


def installed(library: str) -> str | None:
    """Its version, without a build's suffix: torch for CPUs serves beside torch for CUDA."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library).partition("+")[0]
    return None


class Actor:
    def __init__(self, briefing: Briefing) -> None:
        self._briefing, self._version, self._weights = briefing, -1, b""
        self._said = BufferingHandler(sys.maxsize)
        logging.getLogger("rl_robot").addHandler(self._said)
        if briefing.place:
            os.environ["HOME"] = briefing.place[0]
            os.chdir(briefing.place[1])

    def answer(self) -> None:
        """Shows that it is alive."""

    def warm_up(self) -> None:
        with suppress(Exception):  # `play` will meet it again, and report it
            _ = self._worker

    def play(self, version: int, weights: Sequence[Any], asks: Sequence[Ask]) -> bytes:
        """The episodes or an error, and any warnings, pickled so that the relay need not read them.

        Ray leaves a reference in a list unfetched, so `weights` travel once for each version.
        """
        outcome: object
        if version != self._version:
            self._weights, self._version = weights[0].future().result(), version
        try:
            outcome = self._worker.play(self._weights, asks)
        except (UserError, ImportError) as error:
            where = "" if self._briefing.place else f"on {platform.node()}: "
            outcome = UserError(f"{where}{error}")
        except Exception:
            outcome = RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
        warnings = [record.getMessage() for record in self._said.buffer]
        self._said.flush()
        return pickle.dumps((outcome, warnings), pickle.HIGHEST_PROTOCOL)

    @cached_property
    def _worker(self) -> "Worker":
        for library, wanted in self._briefing.versions.items():
            if wanted and (found := installed(library)) != wanted:
                raise UserError(
                    f"{library} is {found or 'missing'}, and this command has {wanted}; "
                    "install the same versions on every node"
                )
        import torch

        from rl_robot.workflows.rollouts import Worker

        torch.set_num_threads(1)
        return Worker(*pickle.loads(self._briefing.arguments))
