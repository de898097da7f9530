"""What a new run of `offline` or `pretrain` needs in its folder before its first step."""

from dataclasses import replace
from pathlib import Path

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import ENVIRONMENT
from rl_robot.config.plugins import TARGET
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import INDEX
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import cloning, forking, inheriting, lessons, set_up
from rl_robot.workflows.earlier import earlier_episodes, save_earlier
from rl_robot.workflows.retraining import Retraining
from rl_robot.workflows.sources import RIG, check_alike, made_with
from rl_robot.workflows.stages import Progress


def retrains(config: Config) -> bool:
    return bool(config.method[TARGET] == f"{Retraining.__module__}.{Retraining.__name__}")


def create(
    config: Config, folder: RunFolder, base: Path | None, task_named: bool, progress: Progress
) -> Config:
    """Writes the demonstration, if the data is the arm's, and what a residual starts from."""
    (folder.columns / INDEX).unlink(missing_ok=True)  # of a set-up that was killed
    parent = forking.take(config, folder) if config.fork_from else None
    new_task = task_named and not config.data
    if retrains(config):
        _check_for_arm(config)
        config, demo, _ = inheriting.create(config, folder, base, task_named)
        set_up.try_plugins(config, demo)
        save_earlier(earlier_episodes(config, demo), folder)
    elif parent and parent.demo.is_file() and not (base or config.demo or new_task):
        _check_for_arm(config)
        for source in (parent.root, *map(Path, config.data)):
            check_alike(config, source, made_with(source), ("task", *RIG))
        demo = Episode.load(parent.demo)
        config = replace(
            config, demo=None if cloning.is_scripted(parent.root) else str(parent.root)
        )
    elif base:
        raise UserError("base=RUN is for a residual: for train, or for method=residual")
    elif not config.data and not config.env:
        _check_for_arm(config)
        config, demo, _ = set_up.create(config, folder)
    elif config.data and cloning.is_arm(Episode.load((chosen := lessons.choose(config)).paths[0])):
        _check_for_arm(config)
        if len(chosen.train) > 1:
            tasks = ", ".join(chosen.train)
            raise UserError(f"an arm's policy does one task; choose among {tasks} by offline.tasks")
        config, demo = cloning.set_up(config, chosen.paths, task_named)
        for source in map(Path, config.data):
            check_alike(config, source, made_with(source), ("task", *RIG))
    elif (task_named and config.env != config.task.name) or config.demo:
        raise UserError("task= and demo= are for the arm's episodes, and these are not; use env=")
    else:
        folder.demo.unlink(missing_ok=True)
        return config
    # First, since it shows that the demonstration is this run's.
    folder.columns.mkdir(parents=True, exist_ok=True)
    demo.with_meta(encoder=config.camera.encoder).save(folder.demo)
    return config


def _check_for_arm(config: Config) -> None:
    for key in (*ENVIRONMENT, "network"):
        if (value := getattr(config, key)) != getattr(Config, key):
            raise UserError(f"{key}={value} does not suit the arm's episodes")
