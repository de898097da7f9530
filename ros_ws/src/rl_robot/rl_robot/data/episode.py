"""An episode and its npz file."""

import io
import json
import zipfile
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from rl_robot.data.files import reading, write_atomically
from rl_robot.data.types import Array

FORMAT = 1
FINISHED = "finished"
CONTACT = "contact"
"""How an outcome begins when the motion itself made the arm stop."""
REQUIRED = ("observation", "action", "reward", "discount")
NOT_ROWS = ("object_image", "object_box")
"""What a demonstration adds to show the tracker its object."""
BASE_POLICY = "base_policy"
SAFETY_FILTER = "safety_filter"
CARRIED = (BASE_POLICY, SAFETY_FILTER)
"""Other runs' packed bundles, in a run's demonstration. All other arrays have T+1 rows."""
MAX_STEPS = 10_000_000
MAX_BYTES = 2 << 30
"""Of one episode, unpacked."""
MAX_PACKING, ANY_PACKING_BYTES = 500, 256 << 20
"""Past that size, only blank filler packs so many times smaller."""


@dataclass(frozen=True)
class Episode:
    """T+1 rows, of which row 0 is the reset.

    Transition i is `(observation[i-1], action[i], reward[i], discount[i], observation[i])`.
    """

    arrays: Mapping[str, Array]
    meta: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in REQUIRED:
            if key not in self.arrays:
                raise ValueError(f"it has no '{key}'")
        rows = self["observation"].shape[:1]
        if rows in ((), (0,)):
            raise ValueError("it has no rows")
        check_size(rows[0] - 1, 0)
        for key, array in self.arrays.items():
            if array.dtype.hasobject:
                raise ValueError(f"'{key}' holds Python objects")
            if key not in (*NOT_ROWS, *CARRIED) and array.shape[:1] != rows:
                raise ValueError(f"'{key}' has shape {array.shape}, not {rows[0]} rows")

    def __getitem__(self, key: str) -> Array:
        return self.arrays[key]

    @property
    def steps(self) -> int:
        """T, the number of transitions."""
        return len(self["observation"]) - 1

    @property
    def finished(self) -> bool:
        return bool(self.meta.get("outcome", FINISHED) == FINISHED)

    @property
    def interrupted(self) -> bool:
        """Whether it was cut short by something that the policy did not cause."""
        return not self.finished and not self.meta["outcome"].startswith(CONTACT)

    @property
    def total_reward(self) -> float:
        return float(self["reward"][1:].sum())

    @property
    def seconds(self) -> float:
        """How long the robot moved; 0 where the episode has no stamps."""
        return float(self["stamp"][-1] - self["stamp"][0]) if "stamp" in self.arrays else 0.0

    def with_arrays(self, **arrays: Array) -> "Episode":
        return Episode({**self.arrays, **arrays}, self.meta)

    def with_meta(self, **meta: object) -> "Episode":
        return Episode(self.arrays, {**self.meta, **meta})

    def to_bytes(self) -> bytes:
        return pack(self.arrays, self.meta, compressed=self["observation"].ndim > 2)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Episode":
        return cls(*unpack(io.BytesIO(content)))

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> "Episode":
        with reading(path, "the episode "), path.open("rb") as file:
            return cls(*unpack(file))


def pack(arrays: Mapping[str, Array], meta: Mapping[str, Any], compressed: bool = False) -> bytes:
    buffer = io.BytesIO()
    plain = json.dumps({**meta, "format": FORMAT}, sort_keys=True, default=lambda v: v.tolist())
    contents: dict[str, Any] = {"meta": np.array(plain), **arrays}
    (np.savez_compressed if compressed else np.savez)(buffer, **contents)
    return buffer.getvalue()


def unpack(
    file: IO[bytes], dispensable: Container[str] = ()
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Any npz file's arrays and meta. A `dispensable` array is left out if it is a pickle."""
    if not zipfile.is_zipfile(file):
        raise ValueError("it is not a whole npz file")
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_size(0, size)
        check_packing(size, file.seek(0, io.SEEK_END))
        for name in archive.namelist():
            key = name.removesuffix(".npy")
            try:
                with archive.open(name) as member:
                    arrays[key] = np.lib.format.read_array(member, allow_pickle=False)
            except (ValueError, MemoryError, OverflowError) as error:
                if "Object arrays" not in str(error):
                    raise ValueError(f"'{key}' is not the array it claims: {error}") from error
                if key not in dispensable:
                    raise ValueError(f"'{key}' is a pickle (allow_pickle is never on)") from error
    meta = json.loads(str(arrays.pop("meta", "{}")))
    if not isinstance(meta, dict):
        raise ValueError("its meta is not a JSON object")
    if meta.get("format", FORMAT) != FORMAT:
        raise ValueError(f"it has format {meta['format']}, and this release reads {FORMAT}")
    return arrays, meta


def check_size(steps: int, size_bytes: int) -> None:
    if steps > MAX_STEPS:
        raise ValueError(f"an episode has {steps:,} steps, and the most is {MAX_STEPS:,}")
    if size_bytes > MAX_BYTES:
        raise ValueError(
            f"an episode takes {size_bytes / 2**30:.1f} GiB, and the most is {MAX_BYTES >> 30}"
        )


def check_packing(size_bytes: int, stored_bytes: int) -> None:
    if size_bytes > max(ANY_PACKING_BYTES, MAX_PACKING * stored_bytes):
        raise ValueError(
            f"{stored_bytes:,} bytes would unpack to {size_bytes:,}, "
            f"and the most is {MAX_PACKING} times as many"
        )


def video_path(episode_path: Path, camera: str = "") -> Path:
    """Where an episode's frames are: the tracked camera's, or those of a named extra one."""
    return episode_path.with_suffix(f".{camera}.mp4" if camera else ".mp4")
