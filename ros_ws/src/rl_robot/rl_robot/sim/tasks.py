"""The simulated tasks: an object, a scripted demonstration, and the true test of success."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from dm_control import mjcf

from rl_robot.config.errors import UserError
from rl_robot.config.schema import SimConfig, TaskConfig
from rl_robot.data.types import Array
from rl_robot.robot.kinematics import Kinematics

CUBE_SIDE_M = 0.04
CUBE_MASS_KG = 0.08
CUBE_FRICTION = 0.5
OPEN, CLOSED = 1.0, 0.0
STIFF = {"solref": [0.008, 1], "solimp": [0.97, 0.995, 0.001]}
"""As stiff as the time step allows: a finger must not sink in."""
FIXTURE = "fixture"
"""How the name of a geom that must not be touched begins."""


class Waypoint(NamedTuple):
    """Where the closed fingertips are at a time, from the table under the object's start."""

    time_s: float
    offset_m: tuple[float, float, float]
    gripper: float
    """The opening commanded on the way there."""
    turn_deg: float | None = None
    """The gripper's yaw, from the object's at its start. By default it keeps that of home."""
    fixed: bool = False
    """Whether the offset is from the nominal start, wherever the object was put."""


class Ending(NamedTuple):
    """Ground truth: how an episode left the object."""

    displacement_m: Array
    turn_deg: float
    speed_m_s: float
    touching: set[str]
    """The names of the geoms in contact with it."""


def object_in(model: mjcf.RootElement, source: str) -> mjcf.Element:
    body = model.find("body", "object")
    if body is None or (body.freejoint is None and [j.type for j in body.joint] != ["free"]):
        raise UserError(f"{source} needs a body named 'object' with a free joint")
    return body


class Task(ABC):
    """Only `script` is needed. The rest give a cube, which must end where the script left it."""

    start_m = (0.45, -0.06)
    size_m = (CUBE_SIDE_M,) * 3

    def __init__(self, sim: SimConfig) -> None:
        self._rgb = sim.object_rgb
        self._half_m = np.array(self.size_m) * sim.object_scale / 2

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        """Adds a body named `object`, resting on the table, with a free joint."""
        body = scene.worldbody.add("body", name="object", pos=[*self.start_m, self._half_m[2]])
        body.add("freejoint", name="object")
        body.add(
            "geom",
            name="object",
            type="box",
            size=self._half_m,
            rgba=[*self._rgb, 1],
            mass=CUBE_MASS_KG * mass_scale,
            friction=[CUBE_FRICTION * friction_scale, 0.005, 0.0001],
            condim=4,
            priority=1,  # so that the object's friction holds in each of its contacts
            **STIFF,
        )

    def before_frame(self, physics: mjcf.Physics, kinematics: Kinematics) -> None:  # noqa: B027
        """May change how the scene looks."""

    @abstractmethod
    def script(self) -> list[Waypoint]: ...

    def succeeded(self, ending: Ending, demonstrated_m: Array, task: TaskConfig) -> bool:
        return bool(np.linalg.norm(ending.displacement_m - demonstrated_m) <= task.tolerance_m)


class Pick(Task):
    """Lift the cube and carry it."""

    def script(self) -> list[Waypoint]:
        return [
            Waypoint(0.8, (0, 0, 0.08), OPEN),
            Waypoint(1.6, (0, 0, 0.004), OPEN),
            Waypoint(2.8, (0, 0, 0.004), CLOSED),
            Waypoint(3.7, (0, 0, 0.084), CLOSED),
            Waypoint(4.7, (0, 0.11, 0.084), CLOSED),
            Waypoint(5.0, (0, 0.11, 0.084), CLOSED),
        ]


class Push(Task):
    """Push the cube 16 cm with closed fingers."""

    def script(self) -> list[Waypoint]:
        touching = -(self._half_m[1] + 0.0075)
        return [
            Waypoint(1.2, (0, touching - 0.045, 0.07), CLOSED),
            Waypoint(2.0, (0, touching - 0.045, 0.008), CLOSED),
            Waypoint(4.7, (0, touching + 0.16, 0.008), CLOSED),
            Waypoint(5.0, (0, touching + 0.16, 0.008), CLOSED),
        ]


class Place(Task):
    """Put the cube on a pedestal, 7 cm high and 7 cm across, and let go."""

    PEDESTAL_M, AWAY_M, RESTING_M_S = 0.07, 0.14, 0.005

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        super().add_object(scene, mass_scale, friction_scale)
        half_m, (x_m, y_m) = self.PEDESTAL_M / 2, self.start_m
        scene.worldbody.add(
            "geom",
            name="pedestal",
            type="cylinder",
            size=[half_m, half_m],
            pos=[x_m, y_m + self.AWAY_M, half_m],
            rgba=[0.25, 0.4, 0.6, 1],
            **STIFF,
        )

    def script(self) -> list[Waypoint]:
        away, top = self.AWAY_M, self.PEDESTAL_M
        return [
            Waypoint(0.8, (0, 0, 0.08), OPEN),
            Waypoint(1.5, (0, 0, 0.004), OPEN),
            Waypoint(2.6, (0, 0, 0.004), CLOSED),
            Waypoint(3.4, (0, 0, top + 0.03), CLOSED),
            Waypoint(4.4, (0, away, top + 0.03), CLOSED, fixed=True),
            Waypoint(4.8, (0, away, top + 0.006), CLOSED, fixed=True),
            Waypoint(5.3, (0, away, top + 0.006), OPEN, fixed=True),
            Waypoint(6.0, (0, away, top + 0.07), OPEN, fixed=True),
        ]

    def succeeded(self, ending: Ending, demonstrated_m: Array, task: TaskConfig) -> bool:
        on_top = abs(ending.displacement_m[2] - self.PEDESTAL_M) < 0.002
        return on_top and ending.touching == {"pedestal"} and ending.speed_m_s < self.RESTING_M_S


class Turn(Task):
    """Slide a flat box 10 cm, and turn it by 60 degrees."""

    size_m = (0.09, 0.05, 0.02)
    TURN_DEG = 60.0

    def script(self) -> list[Waypoint]:
        return [
            Waypoint(0.8, (0, 0, 0.08), OPEN, 0),
            Waypoint(1.6, (0, 0, 0.004), OPEN, 0),
            Waypoint(2.6, (0, 0, 0.004), CLOSED, 0),
            Waypoint(4.7, (0, 0.1, 0.004), CLOSED, self.TURN_DEG),
            Waypoint(5.0, (0, 0.1, 0.004), CLOSED, self.TURN_DEG),
        ]

    def succeeded(self, ending: Ending, demonstrated_m: Array, task: TaskConfig) -> bool:
        turned = abs(ending.turn_deg - self.TURN_DEG) <= task.tolerance_deg
        return turned and super().succeeded(ending, demonstrated_m, task)
