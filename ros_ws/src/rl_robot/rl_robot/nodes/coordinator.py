"""The coordinator node: it carries out the job, with each stage in another node."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rl_robot.nodes.deployment import Deployment
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.stages import GraphStages
from rl_robot.nodes.studio import GraphStudio
from rl_robot.workflows.job import Job
from rl_robot.workflows.perform import perform
from rl_robot.workflows.recording import record, teach
from rl_robot.workflows.stages import Attempt, Progress


class CoordinatorNode(Shell):
    def __init__(self, job: Job, progress: Progress) -> None:
        super().__init__("coordinator")
        self._job, self._display = job, progress
        self._robot = GraphStages(self, job) if job.source else GraphStudio(self, job.config)

    def run(self) -> Mapping[str, Any]:
        job, robot = self._job, self._robot
        if isinstance(robot, GraphStudio):
            if job.verb == "teach":
                return teach(job.config, Path(job.options["to"]), robot)
            return record(job.config, Path(job.options["to"]), robot, self._progress)
        if job.verb == "deploy":
            Deployment(job, robot).serve_goals()
        result = perform(job, robot, self._progress)
        if job.config.operator and job.verb in ("replay", "run"):
            robot.go_home(Attempt(0, 0))  # the next command would not know where to put things down
        return result

    def close(self) -> None:
        self._robot.markers.deliver()

    def _progress(self, task: str, done: int, total: int, remark: str) -> None:
        self._robot.operator.status.phase = f"{task} {done}/{total}" if total else f"{task} {done}"
        self._display(task, done, total, remark)
