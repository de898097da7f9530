"""Plays what `collect` asks for: a policy's episodes, or its best skills and then violations."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import safetensors.numpy

from rl_robot.config.plugins import TARGET
from rl_robot.data.episode import BASE_POLICY, Episode
from rl_robot.data.formats.base import Found
from rl_robot.data.formats.staging import Staging
from rl_robot.data.sampler import TRAIN
from rl_robot.data.seeds import derive_seed
from rl_robot.data.stepping import Ask
from rl_robot.policies.agent import is_agent, load_agent
from rl_robot.policies.exploration import PersistentNoise
from rl_robot.policies.network import is_network
from rl_robot.policies.noisy import Noisy
from rl_robot.policies.residual import untrained
from rl_robot.policies.stored import Stored
from rl_robot.policies.wander import player
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import set_up
from rl_robot.workflows.collecting import Job, Wanted
from rl_robot.workflows.environments import tasks_of
from rl_robot.workflows.importing import store
from rl_robot.workflows.method import Context
from rl_robot.workflows.skill_paths import draw_paths
from rl_robot.workflows.skill_scores import choose
from rl_robot.workflows.stages import Progress
from rl_robot.workflows.tally import Score, score, violates

SEARCHES, LEAST_SEARCH = 20, 32
"""Violations are sought in so many rounds, each of as many episodes as are wanted, or this many."""
MAX_DRAWN = 100

_log = logging.getLogger(__name__)


def gather(job: Job, staging: Staging, progress: Progress) -> tuple[Job, dict[str, Any]]:
    """Stages the episodes. The job comes back with any world and demonstration made for it."""
    folder = RunFolder(staging.scratch)
    if not (job.config.env or job.demo):
        config, demo, _ = set_up.create(job.config, folder)
        job = job._replace(config=config, demo=demo.with_meta(encoder=config.camera.encoder))
    acting = _as_noisy_residual(job) if job.demo and job.wanted.noise is not None else job
    if acting.demo:
        acting.demo.save(folder.demo)
    config = replace(acting.config, run_dir=str(folder.root))
    with closing(Context(config, folder, progress)) as context:
        return job, Collector(acting, context, staging).run()


def _as_noisy_residual(job: Job) -> Job:
    """What is no agent explores on the arm as a residual does, if need be under one of zero."""
    config, wanted, bundle, demo = job
    if demo is None or (bundle and is_agent(bundle.weights)):
        return job
    arrays = safetensors.numpy.load(bundle.weights) if bundle else {}
    explorer = {TARGET: _name(PersistentNoise), "std": wanted.noise, "correlation_episodes": 1.0}
    config = replace(config, explorer=explorer)
    if bundle and is_network(arrays):
        config = replace(config, base={TARGET: _name(Stored), "digest": bundle.digest})
        demo, bundle = demo.with_arrays(**{BASE_POLICY: bundle.pack()}), None
    elif bundle:  # one that is still probing would hold its last probe, and add no noise
        arrays["probing"] = np.zeros(1, np.float32)
        bundle = replace(bundle, weights=safetensors.numpy.save(arrays))
    return Job(config, wanted, bundle, demo)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


class Collector:
    def __init__(self, job: Job, context: Context, staging: Staging) -> None:
        config, self._wanted, bundle, _ = job
        self._config, self._context, self._staging = config, context, staging
        self._had, self._figures = len(staging.entries), list[str]()
        if bundle:
            self._weights = bundle.weights
        elif self._wanted.noise is None:
            self._weights = player(context.spaces, config.steering, context.demo).to_weights()
        else:
            self._weights = untrained(config.residual.limit)
        self._is_agent = bool(config.env) or is_agent(self._weights)
        self._skills = load_agent(self._weights).skills if self._is_agent else 0
        if not self._skills and self._wanted != Wanted(self._wanted.noise):
            _log.warning("this policy has no skills, so the settings for choosing them do nothing")
        self._tasks = tasks_of(config, bundle.notes if bundle else {}, TRAIN)

    def run(self) -> dict[str, Any]:
        wanted, count, violating = self._wanted, self._config.episodes, []
        table = self._score() if self._skills else []
        kept = choose(table, wanted.max_violations, wanted.min_return) if table else []
        chosen: Sequence[int | None] = kept if table else [None]
        episodes = self._play("episodes", self._asks("collect", chosen, count), wanted.noise)
        if table and table[0].violations is not None:
            sought = count if wanted.violating is None else wanted.violating
            episodes = chain(episodes, self._search(sought))

        def found() -> Iterator[Found]:
            for episode in episodes:
                before = len(self._staging.entries)
                yield Found(episode, self._context.folder.root)
                violating.append(len(self._staging.entries) > before and bool(violates(episode)))

        result: dict[str, Any] = store(found(), self._staging, lambda *_: None)
        result |= {"violating": sum(violating), "skills_kept": kept, "figures": self._figures}
        return result | {"skills": [{"skill": n, **one._asdict()} for n, one in enumerate(table)]}

    def _score(self) -> list[Score]:
        """Every skill meets the same starts."""
        trials, table, paths = self._wanted.trials, [], {}
        starts = self._asks("score", [None], trials)
        asks = [ask._replace(skill=skill) for skill in range(self._skills) for ask in starts]
        episodes = self._play("scoring", asks, None)
        for skill in range(self._skills):
            first = next(episodes)
            table.append(score(chain([first], islice(episodes, trials - 1))))
            paths[f"skill {skill}"] = [first] * (not self._config.pixels)
        self._draw("skill-paths.png", paths)
        return table

    def _search(self, count: int) -> Iterator[Episode]:
        """From anywhere, with noise. It gives up at once if the first round finds nothing."""
        found, size, drawn = 0, max(count, LEAST_SEARCH), list[Episode]()
        for index in range(SEARCHES):
            if found == count or (index and not found):
                break
            asks = self._asks(f"search {index}", range(self._skills), size)
            anywhere = [ask._replace(anywhere=True) for ask in asks]
            episodes = self._play("", anywhere, self._wanted.search_noise)
            for episode in islice(filter(violates, episodes), count - found):
                found += 1
                drawn += [episode] * (found <= MAX_DRAWN and not self._config.pixels)
                self._context.progress("violating", found, count, "")
                yield episode
        if found < count:
            _log.warning(f"only {found} of the {count} violating episodes sought were found")
        self._draw("violations.png", {"violating": drawn})

    def _asks(self, stream: str, skills: Sequence[int | None], count: int) -> list[Ask]:
        """Their seeds follow those of the dataset's episodes, so a repeat adds new ones."""
        seed, tasks = self._config.seed, self._tasks
        if self._skills:
            stream += f" after {self._had}"
        return [
            Ask(
                derive_seed(seed, stream, self._had + n),
                skill=skills[n % len(skills)],
                task=tasks[n * len(tasks) // count],
            )
            for n in range(count if skills else 0)
        ]

    def _play(self, title: str, asks: list[Ask], noise: float | None) -> Iterator[Episode]:
        weights, context = self._weights, self._context
        if noise and self._is_agent:
            weights = Noisy.around(weights, noise)
        elif noise:
            asks = [ask._replace(explore=True) for ask in asks]
        for done, episode in enumerate(context.pool.stream(weights, asks), 1):
            if title:
                context.progress(title, done, len(asks), "")
            yield episode.with_meta(**self._known(asks[done - 1]))

    def _known(self, ask: Ask) -> dict[str, Any]:
        """What an export needs, and an episode's arrays do not say."""
        meta: dict[str, Any] = {"skill": ask.skill, "skills": self._skills} if self._skills else {}
        if ask.task:
            meta["task"] = ask.task
        elif self._config.env:
            meta["action_bounds"] = [edge.tolist() for edge in self._context.spaces[1:]]
        return meta

    def _draw(self, name: str, groups: dict[str, list[Episode]]) -> None:
        if any(groups.values()):
            draw_paths(self._staging.keep / name, groups, self._config)
            self._figures.append(name)
