"""`Hardware` across the ROS graph."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from rl_msgs.msg import ArmCommand, ArmState, ObjectTrack
from rl_msgs.srv import LocateObject, ResetScene

from rl_robot.config.schema import Config
from rl_robot.control.hardware import Fault
from rl_robot.data.types import Action, Array, Track
from rl_robot.nodes import names
from rl_robot.nodes.convert import status_of, to_ns, to_time, track_of
from rl_robot.nodes.shell import Peer, Shell
from rl_robot.robot.status import ArmStatus, Mode

ANSWER_S = 2.0
"""How long the graph may take over a lockstep tick, or a first message."""
LATE_PERIODS = 0.25


class GraphHardware(Shell):
    """In lockstep each command waits for its own state and track. Otherwise the clock ticks."""

    def __init__(self, config: Config, name: str) -> None:
        super().__init__(name)
        self._config, self._period_s = config, config.period_ns / 1e9
        self._states: deque[Any] = deque(maxlen=32)
        self._track: Any = None
        self._attempt = self._episode = self._tick = self._frame_ns = self._missed_ticks = 0
        self._due_s = self._skew_s = 0.0
        self._commands = self.create_publisher(ArmCommand, names.COMMAND, 5)
        self.create_subscription(ArmState, names.ARM_STATE, self._on_state, 5)
        self.create_subscription(ObjectTrack, names.OBJECT_TRACK, self._on_track, 5)
        self._locate = Peer(self, LocateObject, names.LOCATE, "camera")
        self._scene = Peer(self, ResetScene, names.RESET_SCENE, "sim") if config.lockstep else None

    def begin_attempt(self, episode: int) -> ArmStatus | None:
        self._attempt, self._episode, self._tick = time.monotonic_ns(), episode, 0
        self._frame_ns = 0
        self._expect("the arm node", self._commands.get_subscription_count)
        return None if self._config.lockstep else self._fresh_status()

    def reset_scene(self, seed: int) -> ArmStatus:
        stamp = self._scene.call(seed=seed).stamp if self._scene else to_time(0)
        self._track = None
        self._locate.call(attempt=self._attempt, stamp=stamp)
        self._expect("the camera", lambda: self._track and self._track.attempt == self._attempt)
        if not self._config.lockstep:
            return self._fresh_status()
        self._expect(
            "the arm node", lambda: self._states and self._states[-1].header.stamp == stamp
        )
        return status_of(self._states[-1])

    def command(self, mode: Mode, action: Action) -> ArmStatus:
        self._tick += 1
        self.counts["ticks"] += 1
        late_s = time.monotonic() - self._due_s if self._due_s else 0.0
        message = ArmCommand(
            episode=self._episode,
            attempt=self._attempt,
            tick=self._tick,
            mode=int(mode),
            tool_pose=np.asarray(action.tool_pose, float),
            gripper=float(action.gripper),
            frame_stamp=to_time(self._frame_ns),
        )
        message.header.stamp = to_time(time.time_ns() - round(late_s * 1e9))
        self._commands.publish(message)
        return self._next_step() if self._config.lockstep else self._next_tick(late_s)

    def sighting(self) -> tuple[Track, int, Array]:
        track = self._track
        if track.attempt != self._attempt:
            raise Fault("the camera node was restarted")
        self._frame_ns = to_ns(track.header.stamp)
        return track_of(track), self._frame_ns, np.array(track.image_features, np.float32)

    def health(self) -> tuple[str, Mapping[str, object]]:
        return "", {"missed_ticks": self._missed_ticks, "frame_state_skew_s": self._skew_s}

    def _next_step(self) -> ArmStatus:
        before = self._states[-1].header.stamp
        self._expect(
            "the arm node or the simulator", lambda: self._states[-1].header.stamp != before
        )
        state = self._states[-1]
        if (state.attempt, state.tick) != (self._attempt, self._tick):
            raise Fault("the simulator stepped on a command of an earlier attempt")
        self._expect("the camera", lambda: self._track.header.stamp == state.header.stamp)
        return status_of(state)

    def _next_tick(self, late_s: float) -> ArmStatus:
        missed = late_s > LATE_PERIODS * self._period_s
        self._missed_ticks += missed
        # A late tick moves the later ones, since the arm drops commands that come in a burst.
        self._due_s = (
            self._due_s if self._due_s and not missed else time.monotonic()
        ) + self._period_s
        self._states.clear()
        self.spin_until(lambda: False, self._due_s - time.monotonic())
        if not self._states and not self.spin_until(lambda: self._states, self._period_s):
            raise Fault("no state from the arm node")
        return self._paired_status()

    def _fresh_status(self) -> ArmStatus:
        self.spin_until(lambda: False, 0.02)  # lets what has queued up go by
        self._states.clear()
        self._due_s = 0.0
        self._expect("the arm node", lambda: self._states)
        return self._paired_status()

    def _paired_status(self) -> ArmStatus:
        """This period's state nearest the newest frame, with the arm's latest word on stopping."""
        newest = paired = self._states[-1]
        if self._track is not None:
            frame_ns = to_ns(self._track.header.stamp)
            paired = min(self._states, key=lambda state: abs(to_ns(state.header.stamp) - frame_ns))
            self._skew_s = (to_ns(paired.header.stamp) - frame_ns) / 1e9
        return replace(status_of(paired), stop_reason=newest.stop_reason, executed=newest.executed)

    def _expect(self, source: str, arrived: Any) -> None:
        if not self.spin_until(arrived, ANSWER_S):
            raise Fault(f"no answer from {source}")

    def _on_state(self, message: ArmState) -> None:
        self._states.append(message)

    def _on_track(self, message: ObjectTrack) -> None:
        self._track = message
