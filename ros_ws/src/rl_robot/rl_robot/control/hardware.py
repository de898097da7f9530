"""What `RobotEnv` needs from an arm and a camera, in this process or across the ROS graph."""

from typing import Protocol

from rl_robot.data.types import Action, Array, Track
from rl_robot.robot.status import ArmStatus, Mode


class Fault(Exception):
    """Why the episode cannot go on. The run can."""


class Hardware(Protocol):
    def begin_attempt(self, episode: int) -> ArmStatus | None:
        """Makes all earlier commands stale. None: the scene's reset will put the arm at home."""

    def command(self, mode: Mode, action: Action) -> ArmStatus:
        """Sends one command, and returns the arm's status one control period later."""

    def reset_scene(self, seed: int) -> ArmStatus:
        """Has a simulator place the object, then has the tracker find it afresh."""

    def sighting(self) -> tuple[Track, int, Array]:
        """The object's track that goes with the last status, and its frame's stamp and features."""
