"""Offers a trained policy as a ROS action."""

import itertools
import logging
import queue
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.executors import SingleThreadedExecutor
from rl_msgs.action import RunPolicy

from rl_robot.control.hardware import Fault
from rl_robot.data.episode import FINISHED
from rl_robot.data.seeds import derive_seed
from rl_robot.nodes import names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.stages import GraphStages
from rl_robot.policies.bundle import Bundle
from rl_robot.vision.scene_watch import MOVED, STRANGE
from rl_robot.workflows.evaluation import trained_region
from rl_robot.workflows.job import Job
from rl_robot.workflows.stages import Attempt

CANCELLED = "cancelled"
SETTLE_S = 4.0
"""A goal is refused if the scene is not ready within this."""

_log = logging.getLogger(__name__)


class Deployment(Shell):
    """One goal at a time, served from a thread: the events executor stalls an action server."""

    def __init__(self, job: Job, stages: GraphStages) -> None:
        super().__init__("deployment", SingleThreadedExecutor(), diagnostics=False)
        self._stages, self._bundle = stages, Bundle.load(Path(job.source))
        self._goals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._ready = False
        self._goal: Any = None
        self._server = ActionServer(
            self,
            RunPolicy,
            names.RUN_POLICY,
            lambda _: RunPolicy.Result(),
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            handle_accepted_callback=self._goals.put,
        )
        stages.shell.create_timer(0.05, self._end_if_cancelled)

    def serve_goals(self) -> NoReturn:
        self.spin_in_thread()
        stages, action = self._stages, self.resolve_topic_name(names.RUN_POLICY)
        if stages.config.operator:
            self._learn_scene()
        for index in itertools.count():
            stages.permit.wait()  # no goal waits for an operator, and then moves the arm much later
            stages.operator.wait_while_paused()
            _log.info(f"ready: send a goal to {action}")
            stages.operator.status.phase, self._ready = "ready", True
            stages.shell.spin_until(lambda: not self._goals.empty())
            self._goal = goal = self._goals.get()
            attempt = Attempt(index, derive_seed(stages.config.seed, "run", index))
            try:
                result = self._run(goal, attempt)
            except Fault as fault:
                result = RunPolicy.Result(outcome=str(fault))
            _log.info(f"goal {index + 1}: {result.outcome}; success: {result.success}")
            self._goal = None
            goal.execute(partial(_conclude, result))
        raise AssertionError

    def _learn_scene(self) -> None:
        """The table may differ from the demonstration's, and the operator is here now to say so."""
        stages = self._stages
        stages.go_home(Attempt(0, 0))
        while stages.scene_problem(lambda _: "", SETTLE_S).startswith((STRANGE, MOVED)):
            pass

    def _run(self, goal: Any, attempt: Attempt) -> Any:
        stages, region = self._stages, trained_region(self._bundle)

        def enter(phase: str) -> None:
            stages.operator.status.phase = phase
            if self._cancelled():
                raise Fault(CANCELLED)
            goal.publish_feedback(RunPolicy.Feedback(phase=phase))

        enter("going home")
        if refusal := stages.permit.refusal() or "paused" * stages.operator.status.paused:
            raise Fault(f"refused: {refusal}")
        stages.retreat(attempt)
        enter("finding the object")
        stages.set_scene(attempt)
        problem = stages.scene_problem(lambda track: stages.misplaced(region, track), SETTLE_S)
        if problem := problem or stages.misplaced(region, stages.begin(attempt)):
            raise Fault(f"refused: {problem}")
        enter("running")
        episode = stages.score(
            stages.run_policy(attempt, stages.episode_s, weights=self._bundle.weights)
        )
        return RunPolicy.Result(
            success=episode.meta["success"],
            outcome=episode.meta["outcome"],
            total_reward=episode.total_reward,
        )

    def _on_goal(self, _: Any) -> Any:
        ready, self._ready = self._ready, False
        return GoalResponse.ACCEPT if ready else GoalResponse.REJECT

    def _end_if_cancelled(self) -> None:
        if self._cancelled():
            self._stages.end(CANCELLED)

    def _cancelled(self) -> bool:
        return self._goal is not None and bool(self._goal.is_cancel_requested)


def _conclude(result: Any, goal: Any) -> Any:
    if goal.is_cancel_requested:
        goal.canceled()
    elif result.outcome == FINISHED:
        goal.succeed()
    else:
        goal.abort()
    return result
