"""`collect`: from its words to a held dataset and checked settings, before torch loads."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import FREE, MEANING, check_same_meaning
from rl_robot.config.reading import Settings
from rl_robot.config.schema import Config, within
from rl_robot.config.structure import structure
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.data.formats.base import settings_from
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.folder import RunFolder, bundle_in
from rl_robot.workflows import provenance
from rl_robot.workflows.importing import staged
from rl_robot.workflows.method_job import check_env
from rl_robot.workflows.sources import made_with, portable
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.words import names, refuse, stored_in

EPISODES = 100
OF_AN_ENVIRONMENT = ("env", "task", "action_repeat", "pixels")
"""All that gives meaning to episodes that are not the arm's."""
OF_THE_POLICY = ("seed", "learner", "steering")
"""What may differ among the arm's episodes in one dataset."""


@dataclass
class Wanted:
    """The command's own words. All but `noise` are for a policy that has skills."""

    noise: float | None = within(None, 0, 2)
    violating: int | None = within(None, 0)
    search_noise: float = within(1.0, 0, 2)
    trials: int = within(8, 1)
    max_violations: float = within(0.1, 0, 1)
    min_return: float | None = None


class Job(NamedTuple):
    config: Config
    wanted: Wanted
    bundle: Bundle | None
    """None for play."""
    demo: Episode | None
    """None for an environment, and for play that is yet to make its own."""


def collect(run: Path | None, to: Path, words: Sequence[str], progress: Progress) -> dict[str, Any]:
    """`run` is a run or a bundle. With none, the episodes are play."""
    own = [word for word in words if word.partition("=")[0] in {f.name for f in fields(Wanted)}]
    wanted = settings_from(own, Wanted)
    refuse(words, ["steps", "run_dir", "fork_from", "data", "safety_filter"], "to 'collect'")
    words = [f"episodes={EPISODES}", *(word for word in words if word not in own)]
    with staged(to) as staging:
        job = _of_policy(run, words, wanted) if run else _of_play(to, words, wanted)
        if (is_old := bool(staging.entries)) or made_with(to):
            _check_alike(job, to)
        from rl_robot.workflows.collector import gather

        job, result = gather(job, staging, progress)
        if not is_old:
            provenance.keep(staging.keep, portable(asdict(job.config)), job.demo)
    figures = [str(to / name) for name in result["figures"]]
    return {**result, "figures": figures, "dataset": str(to)}


def _of_policy(path: Path, words: Sequence[str], wanted: Wanted) -> Job:
    run, stored, folder = RunFolder(path), stored_in(path), bundle_in(path)
    if folder is None:
        problem = "has no policy yet" if stored else "is neither a run nor a policy's folder"
        raise UserError(f"{path} {problem if path.exists() else 'does not exist'}")
    bundle = Bundle.load(folder)
    stored = stored or bundle.settings
    config = _composed(words, stored)
    is_homeless = not (bundle.demo or stored.get("env"))
    check_same_meaning(config, stored, [*FREE, "seed", "sim", *("env", "task") * is_homeless])
    if not (config.env or (bundle.demo and config.sim.draw)):
        advice = "; name its environment by env= or task=" * is_homeless
        raise UserError(f"{path} was learned from data, and has no simulator{advice}")
    if not bundle.demo:
        return Job(config, wanted, bundle, None)
    return Job(
        config, wanted, bundle, Episode.load(run.demo) if run.demo.is_file() else _shown(bundle)
    )


def _of_play(to: Path, words: Sequence[str], wanted: Wanted) -> Job:
    """More play for a dataset is in that dataset's world."""
    config, demo = _composed(words, made_with(to)), RunFolder(to).demo
    if config.env == "family":
        raise UserError("env=family needs a RUN; 'rl-robot family' makes its data")
    if config.env and wanted.noise is not None:
        raise UserError("noise= is added to a policy, and there is none; give a RUN")
    if demo.is_file() and names(words, "demo"):
        raise UserError(
            f"{to} has its own demonstration; leave out demo=, or choose another folder"
        )
    return Job(config, wanted, None, Episode.load(demo) if demo.is_file() else None)


def _composed(words: Sequence[str], stored: Settings) -> Config:
    if "robot=kinova" in words or not structure(Config, stored).simulated:
        raise UserError("collect runs only in simulation; 'rl-robot record' is for a real arm")
    config = compose(words, stored)
    if config.episodes < 1:
        raise UserError("episodes must be 1 or more")
    check_env(config, words)
    return config


def _shown(bundle: Bundle) -> Episode:
    """A bundle keeps only those of its demonstration's arrays that it acts by."""
    demo, rows = bundle.demo, len(bundle.demo["action"])
    observation = np.column_stack([demo["tool_pose"], demo["action"][:, 7], demo["object_track"]])
    return Episode(
        {"observation": observation, "reward": np.zeros(rows), "discount": np.ones(rows), **demo}
    )


def _check_alike(job: Job, to: Path) -> None:
    theirs, demo = made_with(to), RunFolder(to).demo
    if not theirs or not (theirs.get("env") or demo.is_file()):
        raise UserError(
            f"the {len(Dataset(to))} episodes in {to} were not collected; choose another"
        )
    keys = OF_AN_ENVIRONMENT if job.config.env or theirs.get("env") else MEANING
    allowed = [*FREE, *OF_THE_POLICY]
    check_same_meaning(job.config, theirs, allowed, keys, (str(to), "this collection"))
    if job.demo and not np.array_equal(job.demo["action"], Episode.load(demo)["action"]):
        raise UserError(f"{to} was made with another demonstration; choose another folder")
