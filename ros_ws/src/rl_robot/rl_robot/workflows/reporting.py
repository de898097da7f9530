"""Gathers what a run's report shows."""

from collections.abc import Sequence
from pathlib import Path

from rl_robot.config.compose import compose_unmoving, read_settings
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.rewards.base import Matcher, coupling
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.report import write_report


def report(config: Config, folder: RunFolder) -> Path:
    plan, matcher = None, build(config.reward)
    if folder.example("learned").exists() and isinstance(matcher, Matcher):
        episode = Episode.load(folder.example("learned"))
        demo = Demonstration(Episode.load(folder.demo).arrays, config)
        plan = coupling(episode, demo, matcher) if episode.steps else None
    title = config.task.name if folder.demo.exists() else config.env or folder.root.name
    simulated = config.simulated if folder.demo.exists() or config.env else None
    return write_report(folder, title=title, simulated=simulated, plan=plan)


def report_again(root: Path, words: Sequence[str]) -> Path:
    """Nothing moves, so a real arm's run needs no `robot=kinova` here."""
    folder = RunFolder(root.expanduser().resolve())
    config = compose_unmoving(words, read_settings(folder.config))
    with folder.lock():
        return report(config, folder)
