"""Which stored episodes an offline run learns from, which it holds out, and their conversion."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.schema import Config, OfflineConfig
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import REQUIRED, Episode
from rl_robot.data.files import reading
from rl_robot.data.formats.splits import Split, read_split
from rl_robot.data.layout import WIDTH, has_layout
from rl_robot.data.region import Region
from rl_robot.data.sampler import HELD_OUT, TEST, TRAIN, Rows, convert
from rl_robot.data.seeds import generator
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import cloning
from rl_robot.workflows.rollouts import stacked
from rl_robot.workflows.scoring import Scorer
from rl_robot.workflows.sources import check_datasets
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.training import REGION_MARGIN_M

LOOKAHEAD_EPISODES = 0.6
"""The arm's n-step window. Its features leave out the tool, so one step would credit no action."""
RETURN_SCALE = 3.0
"""The arm's returns run only from 0 to 1, which is too little for IQL's usual temperature."""
MAX_FEATURES = 16_384

_log = logging.getLogger(__name__)


class Chosen(NamedTuple):
    """Each task's episodes. Data that names no task has the one task ""."""

    train: dict[str, list[Path]]
    test: dict[str, list[Path]]

    @property
    def paths(self) -> list[Path]:
        return [path for paths in self.train.values() for path in paths]


def no_rewards(found: str) -> UserError:
    return UserError(
        f"this method needs rewards, and the data has {found}; "
        "use method=bc, or score it with 'rl-robot relabel'"
    )


def choose(config: Config, rewarded: bool = False) -> Chosen:
    """Reads only each episode's meta. With `rewarded`, those that have no rewards are left out."""
    check_datasets(config.data)
    options, found = config.offline, defaultdict[str, list[tuple[Path, Any]]](list)
    for path in (path for root in config.data for path in Dataset(Path(root)).paths()):
        with reading(path, "the episode "), np.load(path, allow_pickle=False) as file:
            meta = json.loads(str(file["meta"])) if "meta" in file else {}
            if not (options.only_successes and meta.get("success") is False):
                kept = {key: meta.get(key) for key in ("quality", "rewarded")}
                found[str(meta.get("task") or "")].append((path, kept))
    if not found:
        raise UserError(f"there are no episodes to learn from in {', '.join(config.data)}")
    split, train = _split(options, list(found)), {}
    for task in split.train:
        quality = options.qualities.get(task) or split.quality(task, options.quality)
        train[task] = [item for item in found[task] if quality in (None, item[1]["quality"])]
        if not train[task]:
            held = ", ".join(sorted({str(meta["quality"]) for _, meta in found[task]}))
            raise UserError(
                f"the data has no {quality or 'stored'} episodes of {task or 'its task'}"
                + (f", only {held}" if held else "; see offline.tasks, without and first")
            )
    total = sum(map(len, train.values()))
    for task, items in train.items() if rewarded else ():
        train[task] = [item for item in items if item[1]["rewarded"] is not False]
        if not train[task]:
            raise no_rewards(f"none for {task}" if task else "none")
    if lacking := total - sum(map(len, train.values())):
        _log.warning(f"left out {lacking} of {total} episodes, which have no rewards")
    return Chosen(
        {task: [path for path, _ in items] for task, items in train.items()},
        {task: [path for path, _ in found[task]] for task in split.test},
    )


def _split(options: OfflineConfig, tasks: list[str]) -> Split:
    split = read_split(Path(options.split)) if options.split else Split(tuple(tasks))
    for task in (*options.tasks, *options.qualities):
        if task in split.test:
            raise UserError(f"{task} is one of the split's test tasks, so it is not trained on")
        if task not in split.train:
            raise unknown("task", task, split.train)
    if options.tasks:
        split = Split(tuple(dict.fromkeys(options.tasks)), split.test, split.expert)
    return split.partial(options.without, options.first)


def write(
    config: Config,
    chosen: Chosen,
    demo: Demonstration | None,
    folder: Path,
    progress: Progress,
    *,
    hold_out: bool,
) -> None:
    tests = [(path, TEST) for paths in chosen.test.values() for path in paths if not demo]
    parts = tests + parted(config, chosen, config.offline.held_out * hold_out)
    notes: dict[str, Any] = {TRAIN: list(chosen.train), TEST: list(chosen.test)}
    stored = usable(parts, progress)
    episodes = (item for item in stored if not (cloning.is_arm(item[2]) and item[2].interrupted))
    convert(
        folder,
        _arm_rows(config, chosen, demo, episodes, notes)
        if demo
        else _rows(config, episodes, notes),
        notes,
        phases=demo.steps if demo else 1,
        n_step=max(1, round(LOOKAHEAD_EPISODES * demo.steps)) if demo else 1,
        discount=config.offline.discount,
    )


def parted(config: Config, chosen: Chosen, share: float) -> list[tuple[Path, str]]:
    """The training tasks' episodes, with that share of each task's held out."""
    parts = []
    for task, paths in chosen.train.items():
        count = min(max(round(share * len(paths)), share > 0), len(paths) - 1)
        held = set(generator(config.seed, f"held out {task}").permutation(len(paths))[:count])
        parts += [(path, HELD_OUT if n in held else TRAIN) for n, path in enumerate(paths)]
    return parts


Usable = Iterator[tuple[Path, str, Episode]]


def usable(parts: list[tuple[Path, str]], progress: Progress) -> Usable:
    shapes = None
    for done, (path, part) in enumerate(parts, 1):
        episode = Episode.load(path)
        with reading(path, "the episode "):
            if not all(np.isfinite(episode[key].astype(np.float32)).all() for key in REQUIRED):
                raise ValueError("it holds numbers that are not finite")
        mine = [list(episode[key].shape[1:]) for key in REQUIRED[:2]], cloning.is_arm(episode)
        if (shapes := shapes or mine) != mine:
            raise UserError(
                f"{path} is of another kind than the episodes before it: its observations and "
                f"actions have shapes {mine[0]}, and theirs {shapes[0]}; choose with offline.tasks"
            )
        if episode.steps:
            yield path, part, episode
        progress("converting", done, len(parts), "")


def _rows(config: Config, episodes: Usable, notes: dict[str, Any]) -> Iterator[Rows]:
    for path, part, episode in episodes:
        observation, action, reward, discount = (
            episode[key].reshape(episode.steps + 1, -1).astype(np.float32) for key in REQUIRED
        )
        if episode["observation"].ndim > 2 or observation.shape[1] > MAX_FEATURES:
            raise UserError(f"{path} has images for observations, and bc and iql take vectors")
        if discount.shape[1] > 1:
            raise UserError(f"{path} has {discount.shape[1]} discounts a step")
        notes["rewards_a_step"] = max(reward.shape[1], notes.get("rewards_a_step", 1))
        features = stacked(observation, config.frame_stack)
        if config.network == "compositional" and not has_layout(features):
            raise UserError(
                f"network=compositional needs CompoSuite's {WIDTH} columns and their one-hots, "
                f"which {path} does not have"
            )
        # D4RL and CompoSuite store a mean plus noise, which their simulators then clipped.
        notes["unit_actions"] = episode.meta.get("source") in ("hdf5", "family")
        yield Rows(part, features, action, reward[:, 0], discount[:, 0])


def _arm_rows(
    config: Config, chosen: Chosen, demo: Demonstration, episodes: Usable, notes: dict[str, Any]
) -> Iterator[Rows]:
    blind = not any(cloning.sees_object(Episode.load(path)) for path in chosen.paths)
    starts = [demo.arrays["object_track"][0, :2]]
    shown = RunFolder(Path(str(config.run_dir))).demo
    scorer = Scorer(Episode.load(shown), config) if config.offline.rescore and not blind else None
    for _, part, episode in episodes:
        if scorer and cloning.sees_object(episode):
            episode = scorer(episode)
        if rows := cloning.lesson(part, episode, demo, blind=blind):
            starts += [] if blind else [episode["object_track"][0, :2]]
            yield rows._replace(reward=RETURN_SCALE * rows.reward)
    margin_m = config.task.range_m if blind else REGION_MARGIN_M
    notes["region"] = Region.around(np.array(starts), demo.plane, margin_m)
