"""`collect`: a dataset of a policy's episodes, or of play, from simulation."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl_robot.config.compose import FREE, check_same_meaning, compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.sources import portable
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.words import stored_in

EPISODES = 100


def collect(run: Path | None, to: Path, words: Sequence[str], progress: Progress) -> dict[str, Any]:
    """With no run, the episodes are play."""
    stored = stored_in(run) if run else None
    if run and not stored:
        raise UserError(f"{run} is not a run folder: it has no config.yaml")
    config = compose([f"episodes={EPISODES}", *words], stored)
    if not config.simulated:
        raise UserError("collect runs only in simulation; 'rl-robot record' is for a real arm")
    if stored:
        check_same_meaning(config, stored, [*FREE, "seed", "sim"])
    with TemporaryDirectory() as scratch:
        return _collect(config, RunFolder(run or Path(scratch)), run is None, to, progress)


def _collect(
    config: Config, folder: RunFolder, play: bool, to: Path, progress: Progress
) -> dict[str, Any]:
    from rl_robot.data.episode import Episode
    from rl_robot.data.formats.base import Found
    from rl_robot.data.seeds import derive_seed
    from rl_robot.data.stepping import Ask
    from rl_robot.policies.bundle import Bundle
    from rl_robot.policies.wander import Wander
    from rl_robot.workflows import provenance, set_up
    from rl_robot.workflows.importing import staged, store
    from rl_robot.workflows.method import Context

    config, violating = replace(config, run_dir=str(folder.root)), []
    if play and not config.env:
        config, demo, _ = set_up.create(config, folder)
        set_up.save(config, folder, demo, [])
    with closing(Context(config, folder, progress)) as context, staged(to) as staging:
        weights = (
            Wander(context.spaces).to_weights() if play else Bundle.load(folder.policy).weights
        )
        asks = [Ask(derive_seed(config.seed, "collect", n)) for n in range(config.episodes)]

        def found() -> Iterator[Found]:
            for episode in context.pool.stream(weights, asks):
                violating.append("constraint" in episode.arrays and episode["constraint"].any())
                yield Found(episode, folder.root)

        result = store(found(), staging, progress)
        shown = Episode.load(folder.demo) if context.demo else None
        provenance.keep(staging.keep, portable(asdict(config)), shown)
    return {**result, "violating": int(sum(violating)), "skills_kept": [], "dataset": str(to)}
