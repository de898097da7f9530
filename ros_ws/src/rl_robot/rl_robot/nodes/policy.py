"""The policy node: it resets and runs an episode when the coordinator asks."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rl_msgs.msg import Drive as DriveMessage
from rl_msgs.srv import ResetEpisode, RunEpisode
from std_msgs.msg import String

from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.control.env import RobotEnv
from rl_robot.control.hardware import Fault
from rl_robot.control.rollout import run_episode
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.types import DEAD_MAN_S, Action, Policy
from rl_robot.nodes import names
from rl_robot.nodes.convert import octets
from rl_robot.nodes.link import GraphHardware
from rl_robot.nodes.shell import Shell
from rl_robot.policies.teleop import Drive, Supervised, Teleop
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.job import Job

if TYPE_CHECKING:
    from rl_robot.policies.assembly import Policies

RESTARTED = "the policy node was restarted"
DRIVING_S = {"record": 120, "teach": 1800}
"""The longest that an operator drives in one go. A recording's frames are held in memory."""


class OperatedHardware(GraphHardware):
    """Also hears the operator's controls, and requests to end the motion."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "policy")
        self._drive: Drive | None = None
        self._drive_s, self._ending = 0.0, ""
        self.create_subscription(DriveMessage, names.DRIVE, self._on_drive, 1)
        self.create_subscription(String, names.END_EPISODE, self._on_ending, 1)

    def controls(self) -> Drive | None:
        return self._drive if time.monotonic() - self._drive_s < DEAD_MAN_S else None

    def begin_attempt(self, episode: int) -> ArmStatus | None:
        status = super().begin_attempt(episode)
        self._ending = ""
        return status

    def command(self, mode: Mode, action: Action) -> ArmStatus:
        if self._ending:
            super().command(Mode.HOLD, action)
            raise Fault(self._ending)
        return super().command(mode, action)

    def _on_drive(self, message: DriveMessage) -> None:
        held = message.enabled and np.isfinite(message.twist).all()
        self._drive = Drive(np.clip(message.twist, -1, 1), message.gripper) if held else None
        self._drive_s = time.monotonic()

    def _on_ending(self, message: String) -> None:
        self._ending = message.data


class PolicyNode(Shell):
    """An episode runs inside one service call, so the control loop has an executor of its own."""

    def __init__(self, job: Job) -> None:
        self._config, self._is_task = job.config, job.verb != "teach"
        self._replayed: Policy | None = None
        if job.source:
            demo = load_demonstration(job)
            self._steps = demo.steps
            if job.verb == "replay":
                self._replayed = build(job.config.base, demo)
            else:
                self._policies = _policies(job.config, demo)
        else:
            self._steps = round(DRIVING_S[job.verb] * job.config.robot.rate_hz)
        super().__init__("policy_services", SingleThreadedExecutor(), diagnostics=False)
        self._hardware = OperatedHardware(job.config)
        self._env = RobotEnv(job.config, self._hardware, self._steps)
        self._retreated = False
        self.serve(ResetEpisode, names.RESET_EPISODE, self._reset)
        self.serve(RunEpisode, names.RUN_EPISODE, self._run)
        self.create_timer(0.1, lambda: self._hardware.spin_until(lambda: False, 0.002))

    def _reset(self, request: Any) -> dict[str, Any]:
        retreated, self._retreated = self._retreated, False
        try:
            if request.stage != request.BEGIN:
                self._env.retreat(request.episode, stay=request.stage == request.STAY)
                self._retreated = True
                return {}
            if not retreated:
                raise Fault(RESTARTED)
            self._env.begin(request.seed, checked=self._is_task)
        except Fault as fault:
            return {"fault": str(fault)}
        return {"object": np.array(self._env.observation.object_track, float)}

    def _run(self, request: Any) -> dict[str, Any]:
        if self._env.outcome is not None:
            return {"fault": RESTARTED}
        episode, start_ns = run_episode(self._env, self._policy(request), request.seed)
        if request.teleoperate and episode.steps == self._steps:
            episode = episode.with_meta(outcome="the time for driving ran out")
        return {"result": octets(episode.to_bytes()), "start_ns": start_ns}

    def _policy(self, request: Any) -> Policy:
        if request.teleoperate:
            return Teleop(self._config, self._hardware.controls)
        if self._replayed is not None:
            return self._replayed
        supervised = partial(Supervised, config=self._config, controls=self._hardware.controls)
        return self._policies.for_episode(
            bytes(request.weights),
            request.episode,
            request.seed,
            explore=request.explore,
            supervised=supervised if request.explore and not self._config.lockstep else None,
        )


def _policies(config: Config, demo: Demonstration) -> "Policies":
    """Driving and a replay do without torch, which takes seconds and 500 MB to load."""
    import torch

    from rl_robot.policies.assembly import Policies

    torch.set_num_threads(1)
    return Policies(config, demo)
