"""Episodes from before a residual's run (`data=`), made into ones that it can learn from."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.poses import displaced
from rl_robot.data.types import VISIBLE, Observation, Policy, Track
from rl_robot.policies.network import offsets
from rl_robot.rewards.base import score
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import forking
from rl_robot.workflows.cloning import is_arm
from rl_robot.workflows.learning import Learning
from rl_robot.workflows.sources import made_with

SLACK = np.array([0.002] * 3 + [0.02] * 3 + [0.05])
"""How far past `residual.limit` an earlier episode's poses may lie, in nine steps of ten."""

_log = logging.getLogger(__name__)


def earlier_episodes(config: Config, shown: Episode) -> list[Episode]:
    """The data as this run would have had it: residuals from its base, and its reward."""
    demo = Demonstration(shown.arrays, config)
    base, matcher, limit = build(config.base, demo), build(config.reward), config.residual.limit
    kept, left_out = [], 0
    # Another run's policy may be random or have a memory, so a replay of it would not be the same.
    roots = map(Path, config.data if "digest" in config.base else ())
    same_base = {root for root in roots if made_with(root).get("base") == config.base}
    for path, episode in _stored_episodes(config):
        if not is_arm(episode):
            raise UserError(f"{path} is not an arm's episode, so it holds no residual")
        if episode.interrupted or not episode.steps:
            continue
        timed = episode.steps == demo.steps or (episode.steps < demo.steps and not episode.finished)
        if timed and episode["object_track"][0, VISIBLE]:
            episode = episode if path.parents[1] in same_base else _against(base, episode)
            strayed = np.abs(episode["residual"][1:])
            usual = [*np.quantile(strayed[:, :6], 0.9, axis=0), strayed[:, 6].mean()]
            if (usual <= limit + SLACK).all():
                residual = episode["residual"].clip(np.negative(limit), limit)
                kept.append(score(episode.with_arrays(residual=residual), demo, matcher))
                continue
        left_out += 1
    why = f"show no object, are not {demo.steps} steps long, or stray past residual.limit"
    if config.data and not kept:
        raise UserError(f"none of the data suits a residual on this base: its episodes {why}")
    if left_out:
        _log.warning(f"left out {left_out} of {left_out + len(kept)} earlier episodes, which {why}")
    return kept


def save_earlier(episodes: list[Episode], folder: RunFolder) -> None:
    shutil.rmtree(folder.earlier, ignore_errors=True)  # what a set-up that was killed left
    for index, episode in enumerate(episodes):
        Dataset(folder.earlier).commit(episode.with_meta(index=index, video=False))


def learn_earlier(config: Config, demo: Episode, folder: RunFolder) -> None:
    """Makes the first checkpoint now, so that no node has to wait for it."""
    save_earlier(earlier_episodes(config, demo), folder)
    if config.fork_from:
        forking.take(config, folder)
    Learning(config, Demonstration(demo.arrays, config), folder)


def _stored_episodes(config: Config) -> Iterator[tuple[Path, Episode]]:
    for root in map(Path, config.data):
        for path in Dataset(root).paths():
            yield path, Episode.load(path)


def _against(base: Policy, episode: Episode) -> Episode:
    """With the residual that would have made `base` ask for what was asked for then."""
    asked = episode["action"]
    if {"base_action", "residual"} <= episode.arrays.keys():  # before the safety limits
        was, by = episode["base_action"], episode["residual"]
        asked = np.column_stack([displaced(was, by), was[:, 7] + by[:, 6]])
    base.reset(0)
    planned = [asked[0], *(base.act(_seen(episode, t)).vector() for t in range(episode.steps))]
    residual = offsets(asked, np.array(planned))
    return episode.with_arrays(base_action=np.array(planned), residual=residual)


def _seen(episode: Episode, row: int) -> Observation:
    def at(key: str) -> np.ndarray:
        return np.asarray(episode[key][row]) if key in episode.arrays else np.zeros(0)

    return Observation(
        0,
        0,
        at("joint_position"),
        at("joint_effort"),
        at("tool_pose"),
        at("gripper").item(),
        Track(*at("object_track")),
        at("action"),
        at("image_features"),
    )
