"""One episode a file: ours, and the replay buffers of ExORL, URLB, DrQ-v2 and HuDOR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rl_robot.config.schema import within
from rl_robot.data.dataset import Dataset, videos_in
from rl_robot.data.episode import Episode, unpack
from rl_robot.data.files import reading
from rl_robot.data.formats.base import Found, Frames, Request, settings_from
from rl_robot.data.formats.mpc_train import read_bounds
from rl_robot.data.types import Array

NAME = "npz"
HUDOR_RATE_HZ = 5
HUDOR_ACTIONS = 12
"""The fingertip targets. Its learner reads no more, though some buffers are twice as wide."""
SKILLS = ("skill", "z", "task")
FLAGS = ("constraint", "done")


@dataclass
class Settings:
    task: str = ""
    reward_column: int = within(0, 0)
    action_scale: float | None = within(None, 1e-6)


def recognises(path: Path) -> bool:
    """Of a run or a dataset, only the episodes count."""
    if path.is_dir():
        return any((path / "episodes").glob("[!.]*.npz"))
    return path.suffix.lower() == ".npz"


def read(sources: Sequence[Path], request: Request) -> Iterator[Found]:
    settings = settings_from(request.words, Settings)
    named = {"task": settings.task} if settings.task else {}
    videos: dict[Path, dict[str, dict[str, Path]]] = {}
    for source in sources:
        for path in Dataset(source).paths() if source.is_dir() else [source]:
            with reading(path), path.open("rb") as file:
                arrays, meta = unpack(file, dispensable=["base_action"])
                if "format" in meta:
                    if path.parent not in videos:
                        videos[path.parent] = videos_in(path.parent)
                    own = videos[path.parent].get(path.stem, {})
                    found = Found(Episode(arrays, {**meta, **named}), path, own)
                else:
                    found = _foreign(arrays, path, settings.reward_column)
                    episode = _unscaled(found.episode, settings.action_scale, path.parent)
                    found = found._replace(episode=episode.with_meta(**named))
            yield found


def _foreign(arrays: dict[str, Array], path: Path, reward_column: int) -> Found:
    if is_hudor := "features" in arrays and "observation" not in arrays:
        arrays["observation"] = arrays.pop("features")
    for key in ("observation", "action"):
        if key not in arrays or not arrays[key].ndim or not arrays[key].size:
            held = ", ".join(list(arrays)[:8]) or "nothing"
            raise ValueError(f"it is not an episode: it has no rows of '{key}' (it holds {held})")
        arrays[key] = arrays[key][:, None] if arrays[key].ndim == 1 else arrays[key]
    arrays = _aligned(arrays)
    rows = len(arrays["observation"])
    meta = {"source": "hudor" if is_hudor else NAME, "rewarded": "reward" in arrays}
    arrays = {"reward": np.zeros(rows), "discount": np.ones(rows), **arrays}
    Episode(arrays)  # so that the counts of rows are checked before any is moved
    rewards, discounts = (arrays[key].reshape(rows, -1) for key in ("reward", "discount"))
    if reward_column >= rewards.shape[1]:
        raise ValueError(f"reward_column={reward_column}, and it has {rewards.shape[1]} columns")
    if discounts.shape[1] != 1:
        raise ValueError(f"'discount' has {discounts.shape[1]} columns")
    if rewards.shape[1] > 1:
        arrays["rewards"] = rewards
    arrays["reward"], arrays["discount"] = rewards[:, reward_column], discounts[:, 0]
    videos = _repair_hudor(arrays) if is_hudor else {}
    return Found(Episode(arrays, meta), path, videos)


def _unscaled(episode: Episode, scale: float | None, folder: Path) -> Episode:
    """With actions in the environment's units, where the user or our own export says which."""
    action = episode["action"]
    bounds = np.outer([-scale, scale], np.ones(action.shape[1])) if scale else read_bounds(folder)
    if bounds is None:
        return episode
    low, high = np.array(bounds, np.float32).reshape(2, action.shape[1])
    action = np.concatenate([action[:1], low + (high - low) * (action[1:] + 1) / 2])
    return episode.with_arrays(action=action).with_meta(action_bounds=[low.tolist(), high.tolist()])


def _aligned(arrays: dict[str, Array]) -> dict[str, Array]:
    """ExORL's mpc_train stores a skill once a reset, and its flags without the reset's row."""
    rows = len(arrays["observation"])
    for key in SKILLS:
        if key in arrays and arrays[key].ndim == 2 and len(arrays[key]) in {1, 2} - {rows}:
            extra = len(arrays[key]) - 1  # a stage's first episode is reset twice
            arrays = {k: a[extra:] if a.shape[:1] == (rows,) else a for k, a in arrays.items()}
            rows -= extra
            arrays[key] = np.repeat(arrays[key][-1:], rows, axis=0)
    for key in FLAGS:
        if key in arrays and arrays[key].size in (rows - 1, rows):
            arrays[key] = np.pad(arrays[key].ravel(), (rows - arrays[key].size, 0))
    return arrays


def _repair_hudor(arrays: dict[str, Array]) -> dict[str, Frames]:
    """Its dense rewards are a row late, with the last one wrapped round to the reset's row."""
    if arrays["reward"][0]:
        arrays["reward"] = np.roll(arrays["reward"], -1)
        arrays["reward"][0] = 0
    for key in arrays.keys() & {"action", "base_action"}:
        if arrays[key].shape[1:] == (2 * HUDOR_ACTIONS,):
            arrays[key] = arrays[key][:, :HUDOR_ACTIONS]
    arrays["stamp"] = np.arange(len(arrays["reward"])) / HUDOR_RATE_HZ
    if (pixels := arrays.pop("pixels", None)) is None:
        return {}
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[1] != 3 or not pixels.size:
        raise ValueError(f"'pixels' is {pixels.dtype} {pixels.shape}, not bytes (T+1, 3, H, W)")
    return {"": Frames(map(np.ascontiguousarray, pixels.transpose(0, 2, 3, 1)), HUDOR_RATE_HZ)}
