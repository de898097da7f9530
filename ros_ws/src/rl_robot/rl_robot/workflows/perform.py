"""Carries out a job on given stages: the work of the coordinator node, and of `graph=false`."""

from pathlib import Path
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import FREE, changes
from rl_robot.config.reading import read_settings
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.metrics import MetricsLog
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.effort import effort_path, save_efforts
from rl_robot.workflows.evaluation import compare, evaluate, summary, trained_region
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Progress, Stages
from rl_robot.workflows.training import Training


def perform(job: Job, stages: Stages, progress: Progress) -> dict[str, Any]:
    config, folder, source = job.config, job.folder, Path(job.source)
    if job.verb == "replay":
        (episode,) = evaluate(stages, b"", config.seed, "replay", 1, progress)
        if not episode.finished:
            raise UserError(f"the replay was stopped: {episode.meta['outcome']}")
        save_efforts(config, source, load_demonstration(job), episode)
        return {**summary([episode]), "effort_file": str(effort_path(source))}
    if job.verb == "run":
        bundle = Bundle.load(source)
        weights, region = bundle.weights, trained_region(bundle)
        episodes = evaluate(
            stages, weights, config.seed, "run", config.episodes, progress, region=region
        )
        return {**summary(episodes), "outcomes": [episode.meta["outcome"] for episode in episodes]}
    if job.verb == "train":
        result = Training(config, load_demonstration(job), folder, stages, progress).run()
    else:
        result = compare(stages, config, config.episodes, folder, progress)
        changed = changes(config, read_settings(folder.config), [*FREE, "seed"])
        if words := [change.now for change in changed]:  # so that it is not taken for the run's own
            result["changed"] = words
        MetricsLog(folder.metrics).append(result)
    stages.finish()
    from rl_robot.workflows.reporting import report  # matplotlib is slow to load

    return {**result, "run_dir": str(folder.root), "report": str(report(config, folder))}
