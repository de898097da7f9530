"""The rollout pool: episodes for training, evaluation and collection."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import groupby

from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array
from rl_robot.workflows.rollouts import Worker, wave


class Pool:
    """Episodes come back whole, in the order asked, and the same however many workers there are."""

    def __init__(self, config: Config, demo: Mapping[str, Array] | None) -> None:
        self._config, self._worker = config, Worker(config, demo)

    def stream(self, weights: bytes, asks: Sequence[Ask]) -> Iterator[Episode]:
        for some in self._waves(asks):
            yield from self._worker.play(weights, some)

    def play(self, weights: bytes, asks: Sequence[Ask]) -> list[Episode]:
        return list(self.stream(weights, asks))

    def evaluate(self, weights: bytes, asks: Sequence[Ask]) -> Future[list[Episode]]:
        """Alongside, where there are evaluators."""
        done = Future[list[Episode]]()
        done.set_result(self.play(weights, asks))
        return done

    def close(self) -> None:
        """No worker outlives this."""

    def _waves(self, asks: Sequence[Ask]) -> Iterator[Sequence[Ask]]:
        size = wave(self._config)
        for _, group in groupby(asks, lambda ask: ask.task):
            alike = list(group)
            yield from (alike[first : first + size] for first in range(0, len(alike), size))
