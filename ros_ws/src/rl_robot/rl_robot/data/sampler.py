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
from rl_robot.data.files import replacing, write_atomically
from rl_robot.data.replay import Batch, n_step_returns
from rl_robot.data.types import Array

TRAIN, HELD_OUT, TEST = "train", "held_out", "test"
ROWS, INDEX = "rows.f32", "index.npz"
MIN_SCALE = 0.01
"""A feature or an action that varies by less than this is not magnified any further."""


class Rows(NamedTuple):
    """One episode of T+1 rows, as a learner is to see it, and the part of the data it is in."""

    part: str
    features: Array
    action: Array
    reward: Array
    discount: Array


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
    phases: int,
    n_step: int,
    discount: float,
) -> None:
    """Streams episodes into one table, whose row holds a state and the transition that leaves it.

    The coding is of the training part. With `phases` above 1, each step has its own bounds.
    """
    lengths: list[int] = []
    parts, digest, count, rewarded = [], hashlib.sha256(), 0, False
    with replacing(folder / ROWS) as temporary, temporary.open("wb") as file:
        for part, features, action, reward, kept in episodes:
            steps, phase = len(features) - 1, np.arange(len(features) - 1).clip(max=phases - 1)
            if not lengths:
                origin, sums = features[0].astype(float), np.zeros((2, features.shape[1]))
                low = np.full((phases, action.shape[1]), np.inf)
                high, binary = -low, np.ones(features.shape[1], bool)
            ahead = np.minimum(n_step, steps - np.arange(steps))
            leaving = [action[1:], *n_step_returns(reward, kept, n_step, discount), ahead, phase]
            table = np.hstack([features, np.pad(np.column_stack(leaving), [(0, 1), (0, 0)])])
            file.write(content := table.astype("<f4").tobytes())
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
    facts = {**notes, "digest": digest.hexdigest(), "rewarded": rewarded}
    index: dict[str, Any] = {key: v.astype(np.float32) for key, v in coding._asdict().items()}
    np.savez(buffer := io.BytesIO(), lengths=lengths, parts=parts, notes=json.dumps(facts), **index)
    write_atomically(folder / INDEX, buffer.getvalue())  # last: it marks the table as whole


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
            with (folder / ROWS).open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.madvise(mmap.MADV_RANDOM)  # or each row would be read with its neighbours
            width = len(self.coding.mean) + self.coding.low.shape[1] + 4
            self._table = np.frombuffer(mapped, "<f4").reshape(lengths.sum(), width)
        except Exception as error:  # damage surfaces from zipfile, mmap and numpy in many types
            raise UserError(f"{folder} is damaged; delete it, and it is made again") from error
        firsts, self._parts = np.cumsum(lengths) - lengths, {}
        for part in np.unique(parts).tolist():
            ends = np.cumsum(lengths[parts == part] - 1)
            self._parts[part] = ends, (firsts + lengths - 1)[parts == part] - ends
        self.episodes = {part: len(ends) for part, (ends, _) in self._parts.items()}
        self.transitions = {part: int(ends[-1]) for part, (ends, _) in self._parts.items()}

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
