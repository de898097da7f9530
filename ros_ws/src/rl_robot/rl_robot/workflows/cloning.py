"""The arm's episodes as lessons for a network, and the demonstration that its policy needs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.reading import read_settings
from rl_robot.config.schema import Config, WorldDraw
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import KEYS, WIDTHS, Demonstration
from rl_robot.data.episode import BASE_POLICY, NOT_ROWS, Episode
from rl_robot.data.resampling import resampled
from rl_robot.data.sampler import Rows
from rl_robot.data.types import OBSERVATION_SIZE, VISIBLE, Array
from rl_robot.policies.features import LENGTH_M
from rl_robot.policies.network import UNITS, arm_features, arm_reference, offsets
from rl_robot.rewards.dtw import TimeWarp
from rl_robot.robot.tidy import tidy
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.demos import read_demonstration
from rl_robot.workflows.effort import with_effort_limits
from rl_robot.workflows.set_up import with_home


def is_arm(episode: Episode) -> bool:
    widths = {**WIDTHS, "observation": (OBSERVATION_SIZE,)}
    return all(key in episode.arrays and episode[key].shape[1:] == widths[key] for key in widths)


def sees_object(episode: Episode) -> bool:
    return bool(episode["object_track"][0, VISIBLE])


def is_scripted(root: Path) -> bool:
    """Whether this is a run whose demonstration is its task's script, and nothing more."""
    path = RunFolder(root).config
    return path.is_file() and not any(map(read_settings(path).get, ("demo", "reward_demo")))


def shown_in(root: Path, config: Config) -> Episode | None:
    """A run's or a recording's demonstration, or a dataset's best episode that shows its object."""
    if RunFolder(root).demo.is_file():
        return Episode.load(RunFolder(root).demo)
    showing = (e for e in Dataset(root) if e.arrays.keys() >= set(KEYS) and sees_object(e))
    return _best(showing, config)


def with_their_base(demo: Episode, config: Config) -> Episode:
    """Data from a run that had `base=RUN` brings that base, if these settings still use it."""
    if "digest" in config.base and BASE_POLICY not in demo.arrays:
        for path in (RunFolder(Path(root)).demo for root in config.data):
            if path.is_file() and BASE_POLICY in (theirs := Episode.load(path)).arrays:
                return demo.with_arrays(**{BASE_POLICY: theirs[BASE_POLICY]})
    return demo


def set_up(config: Config, paths: Sequence[Path], task_named: bool) -> tuple[Config, Episode]:
    """The demonstration gives the tracker its object, and the policy its clock and its path.

    Where the data shows no object, the motion is that of its own best episode, and only the
    object is taken from `demo=` or from the task's script. `sim.draw` is left unset where no
    world is known, and then nothing is evaluated.
    """
    if config.reward_demo:
        raise UserError("give reward_demo to 'rl-robot import' or 'relabel', then train on that")
    origin = Path(config.demo or config.data[0]).expanduser().resolve()
    shown = read_demonstration(origin, config, rescore=True) if config.demo else None
    for root in map(Path, config.data):
        if shown is None and (shown := shown_in(root, config)):
            origin = root
    if config.simulated and (
        shown is None
        or (task_named and config.task.name != "own" and not config.sim.demonstrated_m)
    ):
        from rl_robot.workflows import simulation

        sim = replace(config.sim, draw=config.sim.draw or WorldDraw())
        task = compose([]).task if shown is None and config.task.name == "own" else config.task
        filled, judge, _ = simulation.set_up(replace(config, sim=sim, task=task))
        known = task_named or (config.sim.draw and task == config.task)
        config = filled if known else replace(filled, sim=replace(config.sim, draw=None))
    elif shown is None:
        raise UserError(
            "the data does not show the camera an object to watch; "
            "add demo=DIR, one recording of the task on this arm"
        )
    seen = any(sees_object(Episode.load(path)) for path in paths)
    if shown is None or not seen:
        judge = shown or judge
        own = (episode for episode in map(Episode.load, paths) if sees_object(episode) == seen)
        if (shown := _best(own, config)) is None:
            raise UserError("the data holds no finished episode that is not labelled a failure")
        watched = {key: judge[key] for key in NOT_ROWS}
        if not seen:
            rows = np.linspace(0, judge.steps, shown.steps + 1)
            watched["object_track"] = resampled("object_track", judge["object_track"], rows)
        shown = shown.with_arrays(**watched)
    if not is_scripted(origin):
        config = with_home(replace(config, demo=str(origin)), shown)
    with suppress(UserError):  # `run` asks for a replay, if there has been none
        config = with_effort_limits(config, origin, Demonstration(shown.arrays, config))
    return config, with_their_base(shown, config)


def lesson(part: str, episode: Episode, demo: Demonstration, *, blind: bool) -> Rows | None:
    """The episode on the demonstration's clock, with its actions as offsets; or None."""
    first, own_pace = episode["observation"][0], bool(episode.meta.get("teleoperated"))
    if not (blind or sees_object(episode)) or (own_pace and not episode.finished):
        return None
    reference = arm_reference(demo, first, blind=blind)
    rows: Array = np.arange(min(episode.steps, demo.steps) + 1)
    if episode.finished and (own_pace or episode.steps != demo.steps):
        rows = _matching_rows(episode["action"][1:], reference)
    action = resampled("action", episode["action"], rows)[1:]
    observations = episode["observation"][np.rint(rows).astype(int)]
    earned = np.interp(rows, np.arange(episode.steps + 1), np.cumsum(episode["reward"]))
    return Rows(
        part,
        arm_features(demo, first, observations, np.arange(len(rows)), blind=blind),
        np.pad(offsets(action, reference[: len(action)]) / UNITS, [(1, 0), (0, 0)]),
        np.diff(earned, prepend=earned[0]),
        np.append(np.ones(len(action)), 0),
    )


def jitter(features: int, episodes: int) -> Array:
    """Noise on all but the phase, which makes a network average over like episodes.

    Without it, where the object starts tells a few episodes apart, and each is learned by
    heart, the failures too. Like a kernel's width, it shrinks as the episodes grow in number.
    """
    return np.asarray(np.minimum(np.arange(features), 1) * episodes ** (-1 / 5))


def _matching_rows(actions: Array, reference: Array) -> Array:
    """For each row of the demonstration, where an episode was at the same point of the motion."""
    paths = [
        np.column_stack([a[:, :3] / LENGTH_M, 2 * a[:, 7], np.linspace(0, 1, len(a))])
        for a in (actions, reference)
    ]
    stride = -(-len(actions) // (4 * len(reference)))  # bounds the table, however long it is
    plan, _ = TimeWarp().match(paths[0][::stride], paths[1])
    matched = np.arange(1, len(actions) + 1)[::stride] @ plan / plan.sum(axis=0)
    return np.concatenate([[0], matched[:-1].clip(1, len(actions)), [len(actions)]])


def _best(episodes: Iterable[Episode], config: Config) -> Episode | None:
    """By its label, then its return, and among equals the one of middling length."""
    best, equals = None, list[Episode]()
    for episode in episodes:
        if episode.steps and episode.finished and episode.meta.get("success") is not False:
            rank = (bool(episode.meta.get("success")), round(episode.total_reward, 2))
            if best is None or rank > best:
                best, equals = rank, []
            if rank == best and len(equals) < 101:
                equals.append(episode)
    if not equals:
        return None
    chosen = sorted(equals, key=lambda episode: episode.steps)[len(equals) // 2]
    watched = sees_object(chosen) and chosen.arrays.keys() >= set(NOT_ROWS)  # as tidying needs
    return tidy(chosen, config) if watched and chosen.meta.get("teleoperated") else chosen
