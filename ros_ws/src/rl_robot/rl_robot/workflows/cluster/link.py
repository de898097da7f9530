"""The command's end of the line to the relay."""

import logging
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array
from rl_robot.workflows.cluster.actor import Briefing, installed

LIBRARIES = ("numpy", "scipy", "torch", "mujoco", "dm_control", "opencv-python-headless")
"""Those whose version an episode depends on."""
ADVICE = "this machine must be one of its nodes, as 'ray start --address=...' makes it"

_log = logging.getLogger(__name__)


class Link:
    """Ray starts in the background. Any thread may send waves, and wait for them."""

    def __init__(self, config: Config, demo: Mapping[str, Array] | None) -> None:
        self._settings, address = config.ray, config.ray.address
        if address and not re.fullmatch(r"auto|([\w.-]+|\[[\w:.]+\]):\d{1,5}", address):
            raise UserError(f"ray.address={address} is not the HOST:PORT of a Ray head, or auto")
        require("cluster", "ray")
        libraries = [*LIBRARIES, *["gymnasium"] * str(config.env).startswith("gym:")]
        briefing = Briefing(
            pickle.dumps((config, demo and dict(demo))),
            {library: installed(library) for library in libraries if address},
            None if address else (str(Path.home()), os.getcwd()),
        )
        self._sending, self._changed = threading.Lock(), threading.Lock()
        self._tickets, self._sent = count(), dict[bool, bytes]()
        self._due: dict[int, Future[list[Episode]]] = {}
        self._ready, self._failure = Future[int](), ""
        self._channel, theirs = Pipe()
        self._output = TemporaryFile()  # noqa: SIM115
        with theirs:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.keeper", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self._listener = threading.Thread(target=self._listen, args=[briefing], daemon=True)
        self._listener.start()

    def collectors(self) -> int:
        """Waits for Ray. A local one has limits of its own."""
        address, wait_s = self._settings.address, self._settings.wait_s
        try:
            return self._ready.result(wait_s if address else None)
        except TimeoutError:
            raise UserError(
                f"could not join a cluster at ray.address={address} in {wait_s:g} s; {ADVICE}"
            ) from None

    def send(self, weights: bytes, asks: Sequence[Ask], evaluation: bool) -> Future[list[Episode]]:
        played = Future[list[Episode]]()
        with self._sending:
            with self._changed:
                if self._failure:
                    raise UserError(self._failure)
                self._due[ticket := next(self._tickets)] = played
            news = None if weights == self._sent.get(evaluation) else weights
            self._sent[evaluation] = weights
            with suppress(OSError):  # the listener says why
                self._channel.send(("play", ticket, evaluation, news, asks))
        return played

    def drop(self, unwanted: Collection[Future[list[Episode]]]) -> None:
        """Those that no worker has begun are never played."""
        with self._changed:
            tickets = {ticket for ticket, played in self._due.items() if played in unwanted}
            self._due = {key: played for key, played in self._due.items() if key not in tickets}
        if tickets:
            with self._sending, suppress(OSError):
                self._channel.send(("drop", tickets))

    def close(self) -> None:
        self._end("the pool is closed")
        if self._keeper.stdin:
            self._keeper.stdin.close()
        self._keeper.wait()
        self._listener.join()
        with self._sending:
            self._channel.close()
        self._output.close()

    def _listen(self, briefing: Briefing) -> None:
        try:
            self._channel.send((self._settings, briefing))
            while True:
                self._hear(self._channel.recv())
        except (EOFError, OSError):
            self._end(f"Ray has stopped, or its head is out of reach{self._last_words()}")
        except Exception as error:  # or whoever waits would wait for ever
            self._end(f"a worker's reply cannot be read: {error!r}")

    def _hear(self, message: object) -> None:
        address = self._settings.address
        match message:
            case "ready", int(collectors):
                with self._changed:
                    if not self._ready.done():
                        self._ready.set_result(collectors)
            case "played", int(ticket), bytes(reply):
                outcome, warnings = pickle.loads(reply)
                for warning in warnings:
                    _log.warning(warning)
                with self._changed:
                    played = self._due.pop(ticket, None)
                if played and isinstance(outcome, Exception):
                    played.set_exception(outcome)
                elif played:
                    played.set_result(outcome)
            case "warning", str(warning):
                _log.warning(warning)
            case "unjoined", reason:
                what = f"join a cluster at ray.address={address}" if address else "start Ray"
                self._end(f"could not {what}: {reason}")
            case "failed", str(reason):
                self._end(reason)

    def _end(self, reason: str) -> None:
        """The first reason stands."""
        with self._changed:
            self._failure = self._failure or reason
            futures: list[Future[Any]] = [self._ready, *self._due.values()]
            for future in futures:
                if not future.done():
                    future.set_exception(UserError(self._failure))
            self._due = {}

    def _last_words(self) -> str:
        self._output.seek(0)
        lines = self._output.read().decode(errors="replace").splitlines()
        errors = [line for line in lines if re.search(r"Error\b| [CE] \d", line)]
        return f": {errors[-1][:300]}" if errors else ""
