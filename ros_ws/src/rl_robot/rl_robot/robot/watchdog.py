"""Notices a sensor or a commander that has gone quiet, or a commander that is too quick."""

import math

from rl_robot.config.schema import Config

EARLY_PERIODS = 0.3
FRESH_S = 0.03


class Watchdog:
    """Times are those of arrival, in seconds, since a sensor's own clock may be wrong."""

    def __init__(self, config: Config) -> None:
        self._safety, self._period_s = config.safety, config.period_ns / 1e9
        self.state_s = self.frame_s = self.command_s = self._due_s = -math.inf
        self._blind_s = 0.0

    def saw_frame(self, now_s: float, *, repeated: bool, moving: bool) -> None:
        """A still scene may compress to the same image twice. One with a moving arm cannot."""
        if not repeated:
            self._blind_s = 0.0
        elif moving:
            self._blind_s += min(now_s - self.frame_s, self._safety.frame_timeout_s)
        self.frame_s = now_s

    def admit_command(self, now_s: float) -> bool:
        """The envelope allows a period's motion for each command, so they may not come faster."""
        if now_s < self._due_s - EARLY_PERIODS * self._period_s:
            return False
        self.command_s, self._due_s = now_s, max(self._due_s, now_s) + self._period_s
        return True

    def commands_ceased(self, now_s: float) -> bool:
        """Whether the last trajectory has run to its end."""
        return now_s - self.command_s > 2 * self._period_s

    def readings_fresh(self, now_s: float) -> bool:
        """Whether the last joint state is new enough to brake from."""
        return now_s - self.state_s < FRESH_S

    def sensor_fault(self, now_s: float) -> str:
        if now_s - self.state_s > self._safety.state_timeout_s:
            return "no joint states"
        if now_s - self.frame_s > self._safety.frame_timeout_s:
            return "no camera frames"
        if self._blind_s > self._safety.frame_timeout_s:
            return "the camera is frozen on one image"
        return ""
