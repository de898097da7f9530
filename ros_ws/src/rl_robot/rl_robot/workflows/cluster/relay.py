"""Ray's driver: hands each wave to a free worker, and replaces the workers that are lost."""

import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from rl_robot.config.schema import RayConfig
from rl_robot.data.stepping import Ask
from rl_robot.workflows.cluster.actor import Actor, Briefing
from rl_robot.workflows.cluster.joining import join

TRIES = 3
"""A wave that has seen this many workers die is taken for the cause."""


@dataclass(eq=False)
class Wave:
    ticket: int
    evaluation: bool
    version: int
    weights: Any
    """A reference into Ray's store, which lets go of them with the last wave."""
    asks: Sequence[Ask]
    tries: int = 0


class Relay:
    def __init__(self, channel: Connection, settings: RayConfig, briefing: Briefing) -> None:
        self._channel, self._settings, self._briefing = channel, settings, briefing
        self._sending, self._changed = threading.Lock(), threading.Condition()
        self._waiting, self._alive = list[Wave](), Counter[bool]()
        self._last_loss = ""

    def run(self) -> NoReturn:
        settings = self._settings
        try:
            join(settings.address, settings.workers + settings.evaluators)
        except Exception as error:  # Ray has no class of its own for most of them
            self._fail("unjoined", str(error))
        import ray

        threading.excepthook = lambda _: self._fail("failed", traceback.format_exc())
        spare = int(ray.cluster_resources().get("CPU", 0)) - settings.evaluators
        collectors = settings.workers or (max(spare, 1) if settings.address else 0)
        options = {"num_cpus": 1, "scheduling_strategy": "SPREAD", "enable_task_events": False}
        self._kind = ray.remote(**options)(Actor)
        for evaluator in [False] * collectors + [True] * settings.evaluators:
            threading.Thread(target=self._employ, args=[evaluator], daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        self._send("ready", collectors)
        latest: dict[bool, tuple[int, Any]] = {}
        while True:
            match self._channel.recv():
                case "play", ticket, evaluation, weights, asks:
                    if weights is not None:
                        latest[evaluation] = ticket, ray.put(weights)
                    with self._changed:
                        self._waiting.append(Wave(ticket, evaluation, *latest[evaluation], asks))
                        self._changed.notify_all()
                case "drop", tickets:
                    with self._changed:
                        self._waiting = [w for w in self._waiting if w.ticket not in tickets]

    def _employ(self, evaluator: bool) -> None:
        """Keeps one place filled. It stays empty for as long as no node has room."""
        import ray

        false_starts = 0
        while True:
            actor = self._kind.remote(self._briefing)
            try:
                ray.get(actor.answer.remote())
                with self._counted(evaluator):
                    false_starts += 1
                    ray.get(actor.warm_up.remote())
                    false_starts = 0
                    self._serve(actor, evaluator)
            except ray.exceptions.RayError as error:
                if false_starts >= TRIES:
                    self._fail("failed", f"{TRIES} workers died as they started: {_gist(error)}")
                self._last_loss = _gist(error)
                ray.kill(actor)
                time.sleep(0.5)

    @contextmanager
    def _counted(self, evaluator: bool) -> Iterator[None]:
        with self._changed:
            self._alive[evaluator] += 1
        try:
            yield
        finally:
            with self._changed:
                self._alive[evaluator] -= 1
                self._changed.notify_all()

    def _serve(self, actor: Any, evaluator: bool) -> None:
        import ray

        try:
            while True:
                wave = self._take(evaluator)
                if wave.tries:  # a worker that died while idle says nothing about the wave
                    ray.get(actor.answer.remote())
                wave.tries += 1
                reply = ray.get(actor.play.remote(wave.version, [wave.weights], wave.asks))
                self._send("played", wave.ticket, reply)
        except ray.exceptions.RayError as error:
            if wave.tries >= TRIES:
                self._fail("failed", f"{TRIES} workers died on the same episodes: {_gist(error)}")
            self._send("warning", "a worker was lost; its episodes are played again")
            with self._changed:
                self._waiting.insert(0, wave)
                self._changed.notify_all()
            raise

    def _take(self, evaluator: bool) -> Wave:
        """One of its own kind, or of a kind that has no worker."""
        with self._changed:
            while True:
                for wave in self._waiting:
                    if wave.evaluation == evaluator or not self._alive[wave.evaluation]:
                        self._waiting.remove(wave)
                        return wave
                self._changed.wait()

    def _watch(self) -> None:
        waited_s = 0.0
        while waited_s < self._settings.wait_s:
            time.sleep(0.5)
            with self._changed:
                waited_s = waited_s + 0.5 if self._waiting and not self._alive.total() else 0
        last = self._last_loss and f" (of the last one, Ray says: {self._last_loss})"
        self._fail("failed", f"no Ray node has had room for a worker for {waited_s:g} s{last}")

    def _send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # the command has gone, and the keeper will end this
            self._channel.send(message)

    def _fail(self, kind: str, reason: str) -> NoReturn:
        self._send(kind, reason)
        os._exit(1)


def _gist(error: Exception) -> str:
    """Ray's errors run to a page, and end with the cause."""
    return str(error).strip().rpartition("\n")[2][:300]


if __name__ == "__main__":
    channel = Connection(int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    Relay(channel, *channel.recv()).run()
