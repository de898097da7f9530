"""The coordinator's side of one attempt: leave to move, the reset, the start and the run."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rl_msgs.srv import (
    CheckScene,
    GroundTruth,
    ProcessEpisode,
    ResetEpisode,
    ResetScene,
    RunEpisode,
    SaveVideo,
)
from std_msgs.msg import String

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.control.hardware import Fault
from rl_robot.control.retreat import STAGE_TIMEOUT_S
from rl_robot.data.episode import Episode
from rl_robot.nodes import names
from rl_robot.nodes.convert import octets
from rl_robot.nodes.markers import Markers
from rl_robot.nodes.operator import Decision, Operator
from rl_robot.nodes.permit import Permit
from rl_robot.nodes.shell import Peer, Shell
from rl_robot.workflows.stages import Attempt

T = TypeVar("T")
MAX_FAULTS_IN_A_ROW = 20
"""Without an operator to mend the cause, the run ends after so many."""
PLACE = "place the object, stand clear and confirm"
STILL_S = 0.4
SETTLE_S = 0.3
"""For the frames of the old scene that are still on their way."""
PATIENCE_S = 15.0
"""The operator's word holds for so long. A start that is delayed for longer needs it again."""

_log = logging.getLogger(__name__)


class Episodes:
    """Each step raises `Fault` if it could not be done."""

    def __init__(self, shell: Shell, config: Config) -> None:
        self.shell, self.config = shell, config
        self.operator = Operator(shell, config.task.name)
        self.permit = Permit(shell, config, self.operator)
        self.markers = Markers(shell, config)
        self._reset = Peer(shell, ResetEpisode, names.RESET_EPISODE, "policy")
        self._run = Peer(shell, RunEpisode, names.RUN_EPISODE, "policy")
        self._check = Peer(shell, CheckScene, names.CHECK_SCENE, "camera")
        self._video = Peer(shell, SaveVideo, names.SAVE_VIDEO, "camera")
        self._scene = Peer(shell, ResetScene, names.RESET_SCENE, "sim")
        self._truth = Peer(shell, GroundTruth, names.GROUND_TRUTH, "sim")
        self._mark = Peer(shell, ProcessEpisode, names.MARK_CONTACTS, "sim")
        self._endings = shell.create_publisher(String, names.END_EPISODE, 1)
        self._start_ns = 0
        self.faults = 0
        """Since the last episode that none cut short."""
        self.unheeded = ""
        """Why the last episode was aborted, to be noted once it is stored."""

    def retreat(self, attempt: Attempt, *, stay: bool = False) -> None:
        if reason := self.unheeded:
            self.unheeded = ""
            self.note_fault(reason)
        self.markers.await_recorder()
        self.permit.wait()
        stage = ResetEpisode.Request.STAY if stay else ResetEpisode.Request.RETREAT
        takes_s = 0 if self.config.lockstep else 3 * STAGE_TIMEOUT_S / self.config.robot.speed
        _unless_fault(self._reset.call(stage=stage, episode=attempt.index, takes_s=takes_s))

    def go_home(self, attempt: Attempt) -> None:
        self.until_done(lambda: self.retreat(attempt))

    def until_done(self, step: Callable[[], T]) -> T:
        """Tries again after each `Fault`."""
        while True:
            try:
                return step()
            except Fault as fault:
                self.note_fault(str(fault))

    def set_scene(self, attempt: Attempt) -> None:
        """What the operator does on hardware."""
        if self.config.simulated and not self.config.lockstep:
            self._scene.call(seed=attempt.seed)
            late_s = self.config.sim.camera_delay_steps / self.config.robot.rate_hz
            self.shell.spin_until(lambda: False, SETTLE_S + late_s)

    def scene_problem(self, misplaced: Callable[[Sequence[float]], str], wait_s: float) -> str:
        """Waits, showing why, for a still scene with the object in place. "" once it is so."""
        decisions: list[Decision] = []
        deadline_s, problem = time.monotonic() + wait_s, "too long has passed"
        if self.config.lockstep:
            return ""
        self._check.call()
        with self.operator.offering("", ["accept"], decisions.append):
            while time.monotonic() < deadline_s:
                self.shell.spin_until(lambda: False, STILL_S)
                accept = bool(decisions)
                decisions.clear()  # it is about the scene as it is now, and no later one
                answer = self._check.call(accept=accept)
                problem = answer.problem or misplaced(answer.object.tolist())
                self.operator.explain(problem)
                if not problem:
                    break
        self.operator.explain("")
        return problem

    def begin(self, attempt: Attempt) -> list[float]:
        """Returns the object's track at the start."""
        response = self._reset.call(stage=ResetEpisode.Request.BEGIN, seed=attempt.seed)
        _unless_fault(response)
        return list(response.object.tolist())

    def run_policy(self, attempt: Attempt, takes_s: float = math.inf, **how: Any) -> Episode:
        how["weights"] = octets(how.get("weights", b""))
        which = {"episode": attempt.index, "seed": attempt.seed, "explore": attempt.explore}
        response = self._run.call(takes_s=takes_s, **which, **how)
        _unless_fault(response)
        self._start_ns, episode = response.start_ns, Episode.from_bytes(bytes(response.result))
        if self.config.simulated:
            timed = episode.with_meta(start_ns=self._start_ns).to_bytes()
            marked = Episode.from_bytes(bytes(self._mark.call(episode=octets(timed)).episode))
            episode = episode.with_arrays(constraint=marked["constraint"])
            truth = self._truth.call(seed=attempt.seed)
            if not truth.known and self.config.lockstep:
                raise Fault("the simulator was restarted")
            if truth.known and how.get("teleoperate"):
                episode = episode.with_meta(true_displacement_m=truth.displacement.tolist())
            elif truth.known and self.config.sim.demonstrated_m is not None:
                episode = episode.with_meta(true_success=episode.finished and truth.success)
        how = {"teleoperated": True} if how.get("teleoperate") else {"explored": attempt.explore}
        self.markers.episode(episode.with_meta(**how), self._start_ns)
        self.faults *= episode.interrupted
        return episode

    def end(self, outcome: str) -> None:
        """Brings the arm to rest, and ends the episode or the retreat that is under way."""
        self._endings.publish(String(data=outcome))

    def save_video(self, episode: Episode, path: Path) -> None:
        stamps_ns = [self._start_ns + round(stamp * 1e9) for stamp in episode["frame_stamp"]]
        self._video.call(path=str(path), frame_stamps_ns=stamps_ns)

    def finish(self) -> None:
        self._video.call()

    def note_fault(self, reason: str) -> None:
        """With an operator, nothing moves again without their word."""
        self.faults += 1
        if self.faults >= MAX_FAULTS_IN_A_ROW and not self.config.operator:
            raise UserError(f"{self.faults} attempts in a row were aborted, the last by: {reason}")
        _log.warning(f"aborted: {reason}")
        if self.config.operator and not self.permit.wait():
            self.operator.ask(f"aborted: {reason}. Confirm to let the arm move")


def _unless_fault(response: Any) -> None:
    if response.fault:
        raise Fault(response.fault)
