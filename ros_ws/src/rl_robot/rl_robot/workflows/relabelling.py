"""Copies a dataset's episodes with new rewards: a rewarder's, or a dm_control task's."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.config.reading import read_settings
from rl_robot.data.dataset import videos_in
from rl_robot.data.demonstration import FEATURES
from rl_robot.data.episode import Episode
from rl_robot.data.files import reading
from rl_robot.data.formats.base import Found
from rl_robot.data.types import Array
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.cameras import with_features
from rl_robot.workflows.demos import read_demonstration, rewarded
from rl_robot.workflows.importing import check_values, episodes_in, staged, store
from rl_robot.workflows.provenance import find_demo, keep
from rl_robot.workflows.scoring import Scorer
from rl_robot.workflows.sources import made_with, settings_file
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.words import given, named_path

Labeller = Callable[[Episode, Path], Episode]
UNUSED = ("robot.driver", "task.scene", "base", "learner")
"""Stored settings that no reward depends on. The driver is one, since nothing moves."""


def relabel(source: Path, to: Path, words: Sequence[str], progress: Progress) -> dict[str, Any]:
    paths, returns = episodes_in(source), []
    if to.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{source} is never changed, so --to must be a folder outside it")
    env = given(words, "env")
    if env and len(words) > 1:
        raise UserError("env= gives the rewards by itself, and takes no other setting")
    videos = videos_in(paths[0].parent)

    def relabelled(label: Labeller) -> Iterator[Found]:
        for path in paths:
            with reading(path):
                episode = label(Episode.load(path), path)
                check_values(episode)
            returns.extend([episode.total_reward] * episode.meta["rewarded"])
            yield Found(episode, source, videos.get(path.stem, {}))

    with staged(to) as staging:
        if staging.entries:
            raise UserError(f"{to} holds episodes already, under other rewards; give a new folder")
        label = _by_task(env) if env else _by_rewarder(source, words, staging.keep)
        counts = store(relabelled(label), staging, progress)
        if not returns:
            raise UserError(f"no whole episode in {source} shows the object; import with object=")
    result = {key: counts[key] for key in ("episodes", "transitions")}
    return {**result, "mean_return": float(np.mean(returns)), "dataset": str(to)}


def _by_rewarder(source: Path, words: Sequence[str], kept: Path) -> Labeller:
    """The copy keeps the demonstration and the reward, beside the source's other settings."""
    named = named_path(words, "demo")
    demo, folder = find_demo(named or RunFolder(source).demo)
    if not (named or demo.is_file()):
        raise UserError(f"{source} has no demonstration, so give demo=FILE or env=dmc:DOMAIN-TASK")
    file = settings_file(source) or settings_file(folder)
    stored = meaning(read_settings(file), without=UNUSED) if file else {}
    config = compose(words, stored)
    shown = rewarded(read_demonstration(demo, config), config)
    scored = Scorer(shown, config)
    same_encoder = config.camera.encoder == stored.get("camera", {}).get("encoder")
    if settings := made_with(source):
        settings["reward"] = config.reward
        settings.setdefault("camera", {})["encoder"] = config.camera.encoder
    if named:  # these belong to the source's own demonstration
        settings = {key: value for key, value in settings.items() if key not in ("base", "safety")}
    keep(kept, settings, shown)

    def label(episode: Episode, path: Path) -> Episode:
        if "object_track" not in episode.arrays:
            raise UserError(f"{path} has no object_track, which every rewarder needs")
        if not (same_encoder and FEATURES in episode.arrays):
            episode = with_features(episode, path, config)
        return scored(episode)

    return label


def _by_task(name: str) -> Labeller:
    if not name.startswith("dmc:"):
        raise UserError(f"env={name} cannot be set to a stored state; give env=dmc:DOMAIN-TASK")
    from rl_robot.workflows.environments import ControlSuite

    env = ControlSuite(name.removeprefix("dmc:")).env
    physics, task = env.physics, env.task

    def enter(state: Array, action: Array) -> None:
        physics.set_state(state)
        task.before_step(action, physics)
        physics.forward()

    env.reset()
    start, still = physics.get_state(), np.zeros(env.action_spec().shape)
    views = []
    for _ in range(2):
        env.reset()
        enter(start, still)
        views.append(np.hstack([np.ravel(v) for v in task.get_observation(physics).values()]))
    if not np.allclose(views[0], views[1], atol=1e-4):
        raise UserError(f"{name} draws a new goal or world each episode, which physics rows lack")

    def label(episode: Episode, path: Path) -> Episode:
        for key, row in (("physics", start), ("action", still)):
            if key not in episode.arrays or episode[key].shape[1:] != row.shape:
                raise UserError(f"{name} needs '{key}' rows of width {row.size}; {path} has none")
        reward = np.zeros(episode.steps + 1, np.float32)
        for row in range(1, len(reward)):
            enter(episode["physics"][row], episode["action"][row])
            reward[row] = task.get_reward(physics)
        return episode.with_arrays(reward=reward).with_meta(rewarded=True)

    return label
