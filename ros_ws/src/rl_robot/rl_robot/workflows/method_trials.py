"""A method's policy on trial: the episodes to ask for, and their figures."""

from collections.abc import Sequence
from typing import Any

from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import TEST, TRAIN
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.policies.bundle import Bundle
from rl_robot.runs.metrics import Row
from rl_robot.workflows.environments import tasks_of
from rl_robot.workflows.evaluation import summary
from rl_robot.workflows.method import Context
from rl_robot.workflows.tally import score


def tested(context: Context, bundle: Bundle, count: int) -> Row:
    """From starts that nothing else has used."""
    asks, episodes = trial_asks(context.config, bundle, "test", count), []
    for episode in context.pool.stream(bundle.weights, asks):
        episodes.append(episode)
        context.progress("test", len(episodes), len(asks), "")
    return figures(context, bundle, asks, episodes)


def trial_asks(config: Config, bundle: Bundle, stream: str, count: int) -> list[Ask]:
    return [
        Ask(derive_seed(config.seed, stream + task, index), task=task)
        for task in tasks_of(config, bundle.notes, TRAIN, TEST)
        for index in range(count)
    ]


def figures(
    context: Context, bundle: Bundle, asks: Sequence[Ask], episodes: Sequence[Episode]
) -> Row:
    """Those of the family's held-out tasks are given apart."""
    if context.demo:
        return summary(episodes)
    row, unseen = dict[str, Any](), [*filter(None, bundle.notes.get(TEST, ()))]
    for prefix in ("", "test_"):
        pairs = zip(asks, episodes, strict=True)
        if mine := [episode for ask, episode in pairs if (ask.task in unseen) == bool(prefix)]:
            means = {"episodes": len(mine), **score(mine).row()}
            row |= {prefix + name: mean for name, mean in means.items()}
    return row
