"""Transitions on disk, for data of any size: converted once, then sampled through a memory map."""

import hashlib
import io
import json
import mmap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.files import replacing, write_atomically, writing
from rl_robot.data.replay import Batch, n_step_returns
from rl_robot.data.types import Array

TRAIN, HELD_OUT, TEST = "train", "held_out", "test"
ROWS, INDEX = "rows.f32", "index.npz"
CANDIDATES = 32
"""For each sequence that is chosen by its reward."""
MIN_SCALE = 0.01
"""A feature or an action that varies by less than this is not magnified any further."""


class Rows(NamedTuple):
    """One episode of T+1 rows, as a learner is to see it, and the part of the data it is in."""

    part: str
    features: Array
    action: Array
    reward: Array
    discount: Array


class Sequences(NamedTuple):
    """(length, size, ...), in the data's units. The action and the reward led to the row."""

    features: Array
    action: Array
    reward: Array
    first: Array
    """Whether the row begins its sequence or an episode, so that nothing is known before it."""


class Coding(NamedTuple):
    """Between the data's units and a network's.

    `low` and `high` bound the actions, with one row for all steps or one for each.
    """

    mean: Array
    scale: Array
    low: Array
    high: Array

    def inputs(self, features: Array) -> Array:
        return np.asarray((features - self.mean) / self.scale, np.float32)

    def targets(self, action: Array, step: Array) -> Array:
        centre, half = self._span(step)
        return np.asarray((action - centre) / half, np.float32)

    def action(self, output: Array, step: int) -> Array:
        centre, half = self._span(step := min(step, len(self.low) - 1))
        return np.asarray(np.clip(centre + half * output, self.low[step], self.high[step]))

    def _span(self, step: Array | int) -> tuple[Array, Array]:
        low, high = self.low[step], self.high[step]
        return (high + low) / 2, np.maximum((high - low) / 2, MIN_SCALE)


def convert(
    folder: Path,
    episodes: Iterable[Rows],
    notes: Mapping[str, Any],
    *,
    phases: int = 1,
    n_step: int = 1,
    discount: float = 1.0,
) -> None:
    """Streams episodes into one table, whose row holds a state and the transition that leaves it.

    The coding is of the training part. With `phases` above 1, each step has its own bounds.
    Pictures, which are uint8, keep one byte for each number.
    """
    lengths: list[int] = []
    parts, digest, count, rewarded = [], hashlib.sha256(), 0, False
    with replacing(folder / ROWS) as temporary, temporary.open("wb") as file:
        for rows in episodes:
            part, features, action, reward, _ = rows
            steps, shape = len(features) - 1, features.shape[1:]
            features = features.reshape(steps + 1, -1)
            if not lengths:
                origin, sums = features[0].astype(float), np.zeros((2, features.shape[1]))
                low = np.full((phases, action.shape[1]), np.inf)
                high, binary = -low, np.ones(features.shape[1], bool)
            file.write(content := _packed(rows, phases, n_step, discount))
            digest.update(content + part.encode())
            lengths.append(steps + 1)
            parts.append(part)
            if part == TRAIN:
                count, rewarded = count + steps + 1, rewarded or bool(reward[1:].any())
                sums += [(features - origin).sum(0), np.square(features - origin).sum(0)]
                binary &= ((features == 0) | (features == 1)).all(0)
                for bound, extreme in ((low, np.minimum), (high, np.maximum)):
                    shown = action[1:] if phases > 1 else extreme.reduce(action[1:], keepdims=True)
                    bound[: len(shown)] = extreme(bound[: len(shown)], shown)
        if not count:
            raise UserError("the data holds no episode to train on")
    mean, square = sums / count
    scale = np.sqrt(np.maximum(square - mean**2, MIN_SCALE**2))
    unreached = ~np.isfinite(low)
    low[unreached] = high[unreached] = 0
    coding = Coding(np.where(binary, 0, origin + mean), np.where(binary, 1, scale), low, high)
    facts = {**notes, "digest": digest.hexdigest(), "rewarded": rewarded, "shape": shape}
    index: dict[str, Any] = {key: v.astype(np.float32) for key, v in coding._asdict().items()}
    np.savez(buffer := io.BytesIO(), lengths=lengths, parts=parts, notes=json.dumps(facts), **index)
    write_atomically(folder / INDEX, buffer.getvalue())  # last: it marks the table as whole


def _packed(rows: Rows, phases: int, n_step: int, discount: float) -> bytes:
    _, features, action, reward, kept = rows
    steps = np.arange(len(features) - 1)
    ahead, phase = np.minimum(n_step, len(steps) - steps), steps.clip(max=phases - 1)
    leaving = [action[1:], *n_step_returns(reward, kept, n_step, discount), ahead, phase]
    state = features.reshape(len(features), -1).astype("u1" if features.ndim > 2 else "<f4")
    rest = np.pad(np.column_stack(leaving), [(0, 1), (0, 0)]).astype("<f4")
    return np.hstack([np.ascontiguousarray(part).view("u1") for part in (state, rest)]).tobytes()


class Sampler:
    """Holds a few numbers for each episode in memory, and nothing for each row."""

    jitter: Array | None = None
    """The standard deviation of noise to add to each feature."""

    def __init__(self, folder: Path) -> None:
        try:
            with np.load(folder / INDEX, allow_pickle=False) as index:
                lengths, parts = index["lengths"], index["parts"]
                self.coding = Coding(*(index[name] for name in Coding._fields))
                self.notes: dict[str, Any] = json.loads(str(index["notes"]))
            self.shape = tuple(self.notes["shape"])
            self._path = folder / ROWS
            self._map(lengths, parts)
        except Exception as error:  # damage surfaces from zipfile, mmap and numpy in many types
            raise UserError(f"{folder} is damaged; delete it, and it is made again") from error

    def _map(self, lengths: Array, parts: Array) -> None:
        with self._path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.madvise(mmap.MADV_RANDOM)  # or each row would be read with its neighbours
        self._width = len(self.coding.mean) // (4 if len(self.shape) > 1 else 1)
        width = self._width + self.coding.low.shape[1] + 4
        self._table = np.frombuffer(mapped, "<f4").reshape(lengths.sum(), width)
        self._index, self._parts, self._spans = (lengths, parts), {}, {}
        firsts = np.cumsum(lengths) - lengths
        for part in np.unique(parts).tolist():
            ends = np.cumsum(lengths[parts == part] - 1)
            self._parts[part] = ends, (firsts + lengths - 1)[parts == part] - ends
            self._spans[part] = firsts[parts == part], lengths[parts == part]
        self.episodes = {part: len(ends) for part, (ends, _) in self._parts.items()}
        self.transitions = {part: int(ends[-1]) for part, (ends, _) in self._parts.items()}

    def append(self, rows: Rows) -> None:
        """To a table of single steps. Its index is left as it was, so it cannot be opened again."""
        with writing(self._path), self._path.open("ab") as file:
            file.write(_packed(rows, 1, 1, 1.0))
        lengths, parts = self._index
        self._map(np.append(lengths, len(rows.features)), np.append(parts, rows.part))

    def sequences(
        self, rng: np.random.Generator, size: int, length: int, part: str = TRAIN, best: int = 0
    ) -> Sequences:
        """They run on from one episode into the next, so each row is as likely as any other.

        But `best` of them are the most rewarded of many, for a reward that is rare.
        """
        firsts, lengths = self._spans[part]
        ends = np.cumsum(lengths)
        starts = rng.integers(ends[-1], size=size + (CANDIDATES - 1) * best)
        drawn = (starts + np.arange(length)[:, None]) % ends[-1]
        episode = ends.searchsorted(drawn, "right")
        step = drawn - (ends - lengths)[episode]
        rows, plain = firsts[episode] + step, size - best
        ranked = np.argsort(-self._table[rows[:, plain:] - 1, -4].sum(0), kind="stable")
        kept = np.append(np.arange(plain), plain + ranked[:best])
        return self._sequences(rows[:, kept], step[:, kept] == 0)

    def stretches(self, rng: np.random.Generator, size: int, length: int, part: str) -> Sequences:
        """Sequences within one episode each. They are shorter if no episode is long enough."""
        firsts, lengths = self._spans[part]
        length = min(length, lengths.max())
        ends = np.cumsum(starts := (lengths - length + 1).clip(0))
        episode = ends.searchsorted(drawn := rng.integers(ends[-1], size=size), "right")
        rows = drawn + (firsts - ends + starts)[episode] + np.arange(length)[:, None]
        return self._sequences(rows, np.zeros(rows.shape, bool))

    def _sequences(self, rows: Array, first: Array) -> Sequences:
        first[0] = True
        state, led = self._table[rows, : self._width], self._table[rows - 1, self._width :]
        features = state.view("u1") if len(self.shape) > 1 else state
        shaped = features.reshape(*rows.shape, *self.shape)
        return Sequences(shaped, led[..., :-4], led[..., -4], first)

    def sample(self, rng: np.random.Generator, size: int, part: str = TRAIN) -> Batch:
        """In a network's units. Each transition of the part is as likely as any other."""
        ends, offsets = self._parts[part]
        drawn = rng.integers(ends[-1], size=size)
        rows = drawn + offsets[ends.searchsorted(drawn, "right")]
        table, coding, width = self._table[rows], self.coding, len(self.coding.mean)
        reward, discount, ahead, phase = table[:, -4:].T.copy()
        features = coding.inputs(table[:, :width])
        following = coding.inputs(self._table[rows + ahead.astype(int), :width])
        if self.jitter is not None:
            features += self.jitter * rng.standard_normal(features.shape)
            following += self.jitter * rng.standard_normal(features.shape)
        action = coding.targets(table[:, width:-4], phase.astype(int))
        return Batch(features, action, reward, discount, following)
