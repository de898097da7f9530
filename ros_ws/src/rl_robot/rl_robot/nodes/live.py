"""The live graph as a `dm_env.Environment`, for the user's own scripts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import dm_env
import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions

from rl_robot.config.plugins import build
from rl_robot.control.env import RobotEnv
from rl_robot.data.episode import REQUIRED, Episode
from rl_robot.data.seeds import derive_seed
from rl_robot.data.types import Array
from rl_robot.nodes.episodes import PLACE, Episodes
from rl_robot.nodes.link import GraphHardware
from rl_robot.rewards.base import score
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.graph import reserve_graph
from rl_robot.workflows.job import Job
from rl_robot.workflows.prepare import policy_job
from rl_robot.workflows.runner import running
from rl_robot.workflows.stages import Attempt


class LiveEnv(RobotEnv):
    """The last step of an episode carries the run's reward for the whole of it."""

    def __init__(self, job: Job, hardware: GraphHardware) -> None:
        self.demo = load_demonstration(job)
        super().__init__(job.config, hardware, self.demo.steps)
        self._episodes, self._matcher = Episodes(hardware, job.config), build(job.config.reward)
        self._rows: list[Array] = []

    def reset(self) -> dm_env.TimeStep:
        self._resets += 1
        attempt = Attempt(self._resets, derive_seed(self._config.seed, "env", self._resets))
        first = self._episodes.until_done(lambda: self._try_reset(attempt))
        self._episodes.faults = 0
        self._rows = [np.array(self.observation.object_track)]
        return first

    def step(self, action: Array) -> dm_env.TimeStep:
        if (step := super().step(action)).first():
            return step
        self._rows.append(np.array(self.observation.object_track))
        if step.mid():
            return step
        columns = dict.fromkeys((*REQUIRED, "object_track"), np.array(self._rows))
        scored = score(Episode(columns, {"outcome": self.outcome}), self.demo, self._matcher)
        return step._replace(reward=scored.total_reward)

    def _try_reset(self, attempt: Attempt) -> dm_env.TimeStep:
        self._episodes.permit.wait()
        self.retreat(attempt.index)
        if self._config.operator:
            self._episodes.operator.ask(PLACE)
        self._episodes.set_scene(attempt)
        return self.begin(attempt.seed)


@contextmanager
def live_env(run: str | Path, *overrides: str) -> Iterator[LiveEnv]:
    """Starts the arm and camera nodes with a run's settings; this process is their policy node."""
    with ExitStack() as held:
        job = held.enter_context(policy_job("run", Path(run), ["episodes=1", *overrides]))
        job = replace(job, verb="script")
        graph = held.enter_context(reserve_graph(job))
        held.enter_context(running(graph))
        held.callback(_restore_environment, dict(os.environ))
        os.environ.update(graph.environment)
        arguments = ["--ros-args", "-r", f"__ns:={graph.namespace}", "--disable-external-lib-logs"]
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        held.callback(rclpy.shutdown)
        hardware = GraphHardware(job.config, "policy")
        held.callback(hardware.destroy_node)
        yield LiveEnv(job, hardware)


def _restore_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
