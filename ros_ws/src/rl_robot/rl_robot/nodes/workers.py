"""The nodes that work on finished episodes, off the control path."""

import os
from typing import Any

from rl_msgs.srv import Learn, ProcessEpisode

from rl_robot.config.plugins import build
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.nodes import names
from rl_robot.nodes.convert import octets
from rl_robot.nodes.shell import Shell
from rl_robot.rewards.base import score
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.job import Job
from rl_robot.workflows.rescoring import rescored

NICENESS = 10


class RewarderNode(Shell):
    def __init__(self, job: Job) -> None:
        self._demo, self._matcher = load_demonstration(job), build(job.config.reward)
        self._config = job.config
        super().__init__("rewarder")
        if job.config.camera.rescore and not job.config.lockstep:
            os.nice(NICENESS)
        self.serve(ProcessEpisode, names.SCORE, self._score)

    def _score(self, request: Any) -> dict[str, Any]:
        episode = rescored(Episode.from_bytes(bytes(request.episode)), self._demo, self._config)
        return {"episode": octets(score(episode, self._demo, self._matcher).to_bytes())}


class ReplayWriterNode(Shell):
    def __init__(self, job: Job) -> None:
        super().__init__("replay_writer")
        self._dataset = Dataset(job.folder.root)
        self.serve(ProcessEpisode, names.COMMIT, self._commit)

    def _commit(self, request: Any) -> None:
        self._dataset.commit(Episode.from_bytes(bytes(request.episode)))


class LearnerNode(Shell):
    def __init__(self, job: Job) -> None:
        from rl_robot.workflows.learning import Learning  # the other two load no torch

        self._learning = Learning(job.config, load_demonstration(job), job.folder)
        super().__init__("learner")
        if not job.config.lockstep:  # in lockstep everything waits for it
            os.nice(NICENESS)
        self.serve(Learn, names.LEARN, self._learn)

    def _learn(self, request: Any) -> dict[str, Any]:
        weights, metrics = self._learning.catch_up(request.episodes)
        values = [float(value) for value in metrics.values()]
        return {"weights": octets(weights), "metric_names": list(metrics), "metric_values": values}
