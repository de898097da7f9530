"""The rollout pool: episodes for training, evaluation and collection."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice

from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array
from rl_robot.workflows.cluster.link import Link
from rl_robot.workflows.rollouts import Worker, wave

AHEAD = 2
"""Waves under way for each worker: one to play, and one that it need not wait for."""
ADVISE_AFTER = 5
"""Batches. A method may begin with small ones."""

_log = logging.getLogger(__name__)


class Pool:
    """Episodes come back whole, in the order asked, and the same however many workers there are."""

    def __init__(self, config: Config, demo: Mapping[str, Array] | None) -> None:
        self._config, self._worker, ray = config, Worker(config, demo), config.ray
        self._collects_here = not (ray.address or ray.workers)
        self._link = Link(config, demo) if ray.evaluators or not self._collects_here else None
        self._alongside, self._batches = ThreadPoolExecutor(1), list[tuple[int, int]]()

    def stream(self, weights: bytes, asks: Sequence[Ask]) -> Iterator[Episode]:
        if self._link and not self._collects_here:
            yield from self._from_workers(self._link, weights, asks, evaluation=False)
        else:
            for some in self._waves(asks):
                yield from self._worker.play(weights, some)

    def play(self, weights: bytes, asks: Sequence[Ask]) -> list[Episode]:
        if self._link and not self._collects_here and len(self._batches) < ADVISE_AFTER:
            self._advise(asks, self._link.collectors())
        return list(self.stream(weights, asks))

    def evaluate(self, weights: bytes, asks: Sequence[Ask]) -> Future[list[Episode]]:
        """Alongside, where there are workers: on the evaluators, or else on the collectors."""
        if self._link:
            episodes = self._from_workers(self._link, weights, list(asks), evaluation=True)
            return self._alongside.submit(lambda: list(episodes))
        done = Future[list[Episode]]()
        done.set_result(self.play(weights, asks))
        return done

    def close(self) -> None:
        """No worker outlives this."""
        if self._link:
            self._link.close()
        self._alongside.shutdown(cancel_futures=True)

    def _advise(self, asks: Sequence[Ask], workers: int) -> None:
        self._batches.append((len(list(self._waves(asks))), len(asks)))
        waves, episodes = max(self._batches)
        if len(self._batches) == ADVISE_AFTER and waves < workers:
            _log.warning(
                f"a batch of {episodes} episodes occupies {waves} of {workers} workers; "
                f"use larger batches{', or lower ray.environments' * (waves < episodes)}"
            )

    def _from_workers(
        self, link: Link, weights: bytes, asks: Sequence[Ask], *, evaluation: bool
    ) -> Iterator[Episode]:
        collectors = link.collectors()
        workers = (evaluation and self._config.ray.evaluators) or collectors
        sent = (link.send(weights, some, evaluation) for some in self._waves(asks))
        under_way = deque(islice(sent, AHEAD * workers))
        try:
            while under_way:
                episodes = under_way.popleft().result()
                under_way.extend(islice(sent, 1))
                yield from episodes
        finally:
            link.drop(under_way)

    def _waves(self, asks: Sequence[Ask]) -> Iterator[Sequence[Ask]]:
        """Not by the number of workers, since a network's rounding depends on its batch."""
        size = wave(self._config)
        for _, group in groupby(asks, lambda ask: ask.task):
            while some := list(islice(group, size)):
                yield some
