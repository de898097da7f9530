"""Sets up a residual's run that begins from another's policy (`base=RUN`) or episodes (`data=`)."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import BASE_POLICY, CARRIED, Episode
from rl_robot.data.poses import displaced
from rl_robot.data.types import VISIBLE, Observation, Policy, Track
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import Bundle, acting_parts, played
from rl_robot.policies.network import offsets
from rl_robot.rewards.base import score
from rl_robot.robot.preview import check_path
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import set_up
from rl_robot.workflows.cloning import is_arm, is_scripted, shown_in, with_their_base
from rl_robot.workflows.effort import with_effort_limits
from rl_robot.workflows.filtering import with_filter
from rl_robot.workflows.learning import Learning
from rl_robot.workflows.sources import RIG, check_alike, check_datasets, made_with

SLACK = np.array([0.002] * 3 + [0.02] * 3 + [0.05])
"""How far past `residual.limit` an earlier episode's poses may lie, in nine steps of ten."""

_log = logging.getLogger(__name__)


def create(
    config: Config, folder: RunFolder, base: Path | None, scripted: bool, safety: Path | None = None
) -> set_up.Parts:
    """Unless `scripted` or given one, the run takes its source's demonstration."""
    bundle = Bundle.load(base) if base else None
    if base and bundle:
        bundle.check_for_arm(base)
        check_alike(config, base, bundle.settings, RIG)
    _check_data(config)
    origin, shown = base or Path(config.data[0]), None
    if base and bundle:
        origin = base.parent if RunFolder(base.parent).policy == base else base
        theirs = acting_parts(bundle)[1]
        config = with_effort_limits(config, RunFolder(origin).demo, theirs)
    if config.demo is None and not (scripted and config.simulated) and not is_scripted(origin):
        shown = _as_episode(bundle) if bundle else shown_in(origin, config)
    with TemporaryDirectory() as scratch:
        if shown:
            config = with_effort_limits(
                config, RunFolder(origin).demo, Demonstration(shown.arrays, config)
            )
            shown.save(Path(scratch, "demo.npz"))
            config = replace(config, demo=str(Path(scratch, "demo.npz")))
        config, demo, images = set_up.create(config, folder)
    config = replace(config, demo=str(base or origin)) if shown else config
    demo = demo.with_arrays(**{BASE_POLICY: bundle.pack()}) if bundle else demo
    demo = with_their_base(demo, config)
    checked = Demonstration(demo.arrays, config)
    if base and bundle:
        check_alike(config, base, bundle.settings, RIG)
        check_path(config, played(theirs))
        if (theirs.image.shape, theirs.uses_depth) != (checked.image.shape, checked.uses_depth):
            raise UserError(f"{base} was made with another camera: its size or its depth differs")
        if theirs.steps > checked.steps:
            raise UserError(
                f"{base} takes {theirs.steps} steps, and this run's episodes only {checked.steps}; "
                "leave out task= and demo=, to keep its own demonstration"
            )
        build(config.base, checked)
    _check_data(config)
    return config, with_filter(demo, config, safety, base), images


def ready_to_act(config: Config, bundle: Bundle, demo_path: Path) -> Config:
    """Refuses weights or a camera that do not fit. Adds the thresholds of a later replay."""
    demo = Demonstration(bundle.demo, config)
    if config.simulated and demo.image.shape[1::-1] != tuple(config.sim.image_size):
        raise UserError("the policy's camera has another size than sim.image_size")
    Policies(config, demo).for_episode(bundle.weights, 0, 0, explore=False)
    return with_effort_limits(config, demo_path, demo) if demo_path.is_file() else config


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


def _check_data(config: Config) -> None:
    """An offset that works holds only for its task, arm, camera and world."""
    check_datasets(config.data)
    for source in map(Path, config.data):
        check_alike(config, source, made_with(source), ("task", "sim", *RIG))


def _as_episode(bundle: Bundle) -> Episode:
    arrays = {key: array for key, array in bundle.demo.items() if key not in CARRIED}
    blank = dict.fromkeys(("observation", "reward", "discount"), np.zeros(arrays["stamp"].shape))
    moved_m = bundle.settings.get("sim", {}).get("demonstrated_m")
    encoder = bundle.settings.get("camera", {}).get("encoder")
    return Episode(arrays | blank, {"true_displacement_m": moved_m, "encoder": encoder})
