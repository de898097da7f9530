"""The robot as a `dm_env.Environment`."""

import dm_env
import numpy as np
from dm_env import specs

from rl_robot.config.schema import Config
from rl_robot.control.hardware import Fault, Hardware
from rl_robot.control.retreat import Retreat
from rl_robot.data.episode import FINISHED
from rl_robot.data.seeds import derive_seed
from rl_robot.data.types import OBSERVATION_SIZE, Action, Array, Observation
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.vision.depth import NO_DEPTH


class RobotEnv(dm_env.Environment):  # type: ignore[misc]
    """Actions are `Action.vector()` and observations `Observation.vector()`.

    Rewards are zero, since an episode is scored as a whole once it is over.
    """

    def __init__(self, config: Config, hardware: Hardware, steps: int) -> None:
        self._config, self._hardware, self._steps = config, hardware, steps
        self._retreat = Retreat(config, hardware)
        self._resets = self._tick = 0
        self.outcome: str | None = FINISHED
        """None while an episode runs; then `finished`, or why it was aborted."""

    def retreat(self, episode: int, *, stay: bool = False) -> None:
        """Takes the arm home, out of the way. In lockstep the scene's reset puts it there."""
        self.outcome = self.outcome or "reset"
        if (status := self._hardware.begin_attempt(episode)) and not stay:
            self._retreat.run(status)

    def begin(self, seed: int, *, checked: bool = True) -> dm_env.TimeStep:
        """Unless `checked`, it may begin anywhere and with no object in sight."""
        status = self._hardware.reset_scene(seed)
        self._observe(status)
        if status.stop_reason:
            raise Fault(status.stop_reason)
        if checked and not status.at_home:
            raise Fault("the arm is not at home")
        if checked and not self.observation.object_track.visible:
            raise Fault("the object is not in sight")
        if checked and self._config.has_depth and not self.observation.object_track.depth_m:
            raise Fault(NO_DEPTH)
        self._tick, self.outcome = 0, None
        return dm_env.restart(self.observation.vector())

    def reset(self) -> dm_env.TimeStep:
        self._resets += 1
        self.retreat(self._resets)
        return self.begin(derive_seed(self._config.seed, "env", self._resets))

    def step(self, action: Array) -> dm_env.TimeStep:
        if self.outcome is not None:
            return self.reset()
        self._tick += 1
        try:
            status = self._hardware.command(Mode.MOVE, Action.from_vector(action))
            self._retreat.note(status)
            if status.stamp_ns != self.observation.stamp_ns:
                self._observe(status)
            if status.stop_reason:
                raise Fault(status.stop_reason)
            if self._tick == self._steps:
                self.outcome = FINISHED
                if not self._config.lockstep:
                    self._hardware.command(Mode.HOLD, Action.from_vector(action))
        except Fault as fault:
            self.outcome = self.outcome or str(fault)
        step = dm_env.transition if self.outcome is None else dm_env.termination
        return step(0.0, self.observation.vector())

    def observation_spec(self) -> specs.Array:
        return specs.Array((OBSERVATION_SIZE,), np.float64, "observation")

    def action_spec(self) -> specs.BoundedArray:
        low, high = [-2.0] * 3 + [-1.0] * 4 + [0.0], [2.0] * 3 + [1.0] * 5
        return specs.BoundedArray((8,), np.float64, low, high, "action")

    def _observe(self, status: ArmStatus) -> None:
        track, frame_stamp_ns, image_features = self._hardware.sighting()
        self.observation = Observation(
            status.stamp_ns,
            frame_stamp_ns,
            status.joint_position,
            status.joint_effort,
            status.tool_pose,
            status.gripper,
            track,
            status.executed,
            image_features.astype(np.uint8) if self._config.pixels else image_features,
        )
