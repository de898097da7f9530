"""From what the user names as a demonstration to the one that a run works from."""

from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import TARGET, resolve
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import STACKED, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.formats.keypoints import CSV, H5, holds_keypoints
from rl_robot.data.resampling import resampled
from rl_robot.policies.bundle import SETTINGS, Bundle
from rl_robot.robot.tidy import tidy
from rl_robot.vision.video import SUFFIXES
from rl_robot.workflows.cameras import check_fixed, with_features
from rl_robot.workflows.job import Job
from rl_robot.workflows.rescoring import rescored_demo

MAX_DEMONSTRATIONS = 20
CONVERTED = "robot.npz"
"""What `replay` has made of a person's folder, kept there for its nodes."""


def load_demonstration(job: Job) -> Demonstration:
    source = Path(job.source)
    if (source / SETTINGS).exists():
        return Demonstration(Bundle.load(source).demo, job.config)
    source = source / CONVERTED if holds_keypoints(source) else source
    return Demonstration(read_demonstration(source, job.config).arrays, job.config)


def read_demonstration(path: Path, config: Config, *, rescore: bool = False) -> Episode:
    """An episode's file, a recording's folder or a person's. What a person showed is tidied.

    Of several, the one whose object moved most typically is replayed. The others go with it,
    stretched to its length, for the reward and `base=nearest` to choose among. Where the base
    plays each, that length is the longest one's, so that none is hurried.
    """
    if holds_keypoints(path):
        from rl_robot.workflows.human import from_person

        return from_person(path, config)
    if path.suffix.lower() in SUFFIXES:
        raise UserError(
            f"{path} is a video: give it as reward_demo, or its folder with keypoints as demo"
        )
    paths = Dataset(path).paths() if path.is_dir() else [path]
    loaded = {path: Episode.load(path) for path in paths}
    paths = [p for p, e in loaded.items() if e.finished and e.meta.get("success") is not False]
    episodes = [loaded[path] for path in paths]
    if not episodes:
        person = "" if loaded else f", and no {CSV} or {H5}"
        raise UserError(f"{path} holds no finished, successful episode{person}")
    if len(episodes) > MAX_DEMONSTRATIONS:
        raise UserError(
            f"{path} holds {len(episodes)} demonstrations; the most is {MAX_DEMONSTRATIONS}"
        )
    check_fixed(episodes[0], paths[0])
    if rescore:
        episodes = [rescored_demo(loaded[path], path, config) for path in paths]
    episodes = [tidy(e, config) if e.meta.get("teleoperated") else e for e in episodes]
    episodes = [with_features(e, p, config) for e, p in zip(episodes, paths, strict=True)]
    if len(episodes) == 1:
        return episodes[0]
    moves = np.array(
        [np.diff(Demonstration(e.arrays, config).path[[0, -1]], axis=0)[0] for e in episodes]
    )
    longest_s = max(episode.seconds for episode in episodes)
    chosen = episodes.pop(int(np.linalg.norm(moves[:, None] - moves, axis=-1).sum(axis=1).argmin()))
    if config.base and getattr(resolve(config.base.get(TARGET)), "plays_each", False):
        chosen = chosen.with_arrays(stamp=chosen["stamp"] * (longest_s / chosen.seconds))
    phases = np.linspace(0, 1, chosen.steps + 1)
    stacked = {
        name: np.stack([resampled(key, e[key], phases * e.steps) for e in episodes], 1)
        for key, name in STACKED.items()
        if all(key in other.arrays for other in (chosen, *episodes))
    }
    return chosen.with_arrays(**stacked)


def rewarded(demo: Episode, config: Config) -> Episode:
    """With the object's motion from `reward_demo`, if there is one."""
    if config.reward_demo is None:
        return demo
    from rl_robot.workflows.reward_demo import with_reward_demo

    return with_reward_demo(demo, Path(config.reward_demo).expanduser(), config)
