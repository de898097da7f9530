"""27 tasks for the Gen3, as object x obstacle x objective, with CompoSuite's observation.

These observe the simulator's state by design: they are for comparing networks, not for an arm.
"""

import itertools

import numpy as np
from dm_control import mjcf

from rl_robot.config.errors import unknown
from rl_robot.config.schema import Config, SafetyConfig, SimConfig
from rl_robot.data.layout import PARTS, WIDTH
from rl_robot.data.types import Array, Observation
from rl_robot.sim.tasks import STIFF, Task, Waypoint

SIZES_M = {"Cube": (0.04, 0.04, 0.04), "Post": (0.03, 0.03, 0.07), "Bar": (0.08, 0.025, 0.03)}
WALLS_M = {
    "None": None,
    "ObjectWall": ((0.455, -0.1, 0.05), (0.005, 0.06, 0.05)),
    "GoalWall": ((0.53, 0.02, 0.03), (0.03, 0.005, 0.03)),
}
"""Each one's centre and half its size."""
RISES_M = {"Lift": 0.12, "Push": 0.0, "Shelf": 0.04}
"""How far above the table each objective leaves the object."""
ELEMENTS = (["Gen3"], list(SIZES_M), list(WALLS_M), list(RISES_M))
TASKS = ["_".join(elements) for elements in itertools.product(*ELEMENTS)]
STEPS = 100
SETTINGS = Config(
    safety=SafetyConfig([0.2, -0.35, 0.0], [0.65, 0.35, 0.4], 0.0),
    sim=SimConfig(image_size=[64, 64], placement_m=0.02),
)
GOAL_M, NEAR_M, OPENING_M, TIPS_M = (0.53, 0.15), 0.02, 0.085, 0.043
UPRIGHT = (0, 0, 0, 1)


class Member(Task):
    """`Lift` holds the object at the goal, `Push` slides it there, and `Shelf` lets go of it."""

    start_m = (0.53, -0.1)
    STEP_M = 0.02

    def __init__(self, sim: SimConfig, name: str) -> None:
        if name not in TASKS:
            raise unknown("task of the family", name, TASKS)
        self._elements = _, shape, self._obstacle, self._objective = name.split("_")
        self.size_m = SIZES_M[shape]
        super().__init__(sim)
        self._goal_m = np.array([*GOAL_M, self._half_m[2] + RISES_M[self._objective]])
        self._gripped = self.size_m[1] / OPENING_M + 0.06
        """The opening below which the fingers are on the object."""

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        super().add_object(scene, mass_scale, friction_scale)
        half_m = RISES_M["Shelf"] / 2
        shelf = ((*GOAL_M, half_m), (0.06, 0.04, half_m)) if self._objective == "Shelf" else None
        for centre, half in filter(None, [WALLS_M[self._obstacle], shelf]):
            scene.worldbody.add("geom", type="box", pos=centre, size=half, **STIFF)

    def script(self) -> list[Waypoint]:
        """It has `expert` instead, which can recover from noise."""
        return []

    def observe(self, physics: mjcf.Physics, arm: Observation) -> Array:
        tips_m, body = arm.tool_pose[:3] - [0, 0, TIPS_M], physics.data.ptr.body("object")

        def pose(position_m: Array, quaternion: object = UPRIGHT) -> Array:
            return np.r_[position_m, quaternion, position_m - tips_m, quaternion]

        wall, joints = WALLS_M[self._obstacle], arm.joint_position
        states = {
            "robot": np.r_[np.cos(joints), np.sin(joints), np.zeros(7), tips_m, arm.gripper],
            "object": pose(body.xpos, np.roll(body.xquat, -1)),
            "obstacle": pose(np.array(wall[0])) if wall else np.zeros(0),
            "objective": np.r_[pose(self._goal_m), self._goal_m - body.xpos],
        }
        observation = np.zeros(WIDTH, np.float32)
        for (name, part), choices, element in zip(
            PARTS.items(), ELEMENTS, self._elements, strict=True
        ):
            observation[part.state][: len(states[name])] = states[name]
            observation[part.choice][choices.index(element)] = 1
        return observation

    def verdict(self, observation: Array) -> bool | None:
        """Success or failure, or None while it may yet be either."""
        object_m, _, opening = _state(observation)
        if self._objective == "Push" and object_m[2] > self._goal_m[2] + NEAR_M:
            return False
        there = np.linalg.norm(self._goal_m - object_m) < NEAR_M
        released = self._objective != "Shelf" or opening > self._gripped + 0.1
        return True if there and released else None

    def expert(self, observation: Array) -> Array:
        """An action from the observation alone, so that a network with no memory can copy it."""
        object_m, tips_m, opening = _state(observation)
        to_goal, to_object = self._goal_m - object_m, object_m - [0, 0, 0.01] - tips_m
        away_m = float(np.linalg.norm(to_object[:2]))
        if np.linalg.norm(to_goal) < 0.012:
            move, opens = to_goal, self._objective == "Shelf"
        elif opening > self._gripped or np.linalg.norm(to_object) > 0.03:
            clear_m = 0.12 if self._obstacle == "ObjectWall" else self._half_m[2] + 0.03
            move = to_object + np.array([0, 0, min(clear_m, 5 * max(away_m - 0.008, 0))])
            opens = bool(np.linalg.norm(to_object) > 0.015)
        else:
            move, opens = to_goal.copy(), False
            walled = self._obstacle == "GoalWall"
            if self._objective == "Push":
                move[0] -= walled * np.clip(2 * (to_goal[1] - 0.03), 0, 0.1)
            else:
                over_m = (0.09 if walled else 0.06) - RISES_M[self._objective]
                move[2] += np.clip(over_m, 0, 2 * max(to_goal[1] - 0.01, 0))
            move[1] = np.clip(move[1], -0.04, 0.04) * np.clip(
                1.3 - np.hypot(*move[::2]) / 0.04, 0, 1
            )
        return np.r_[np.clip(move / (2 * self.STEP_M), -0.8, 0.8), 1 if opens else -1]


def _state(observation: Array) -> tuple[Array, Array, float]:
    """The object's centre, the fingertips and the gripper's opening."""
    robot = observation[PARTS["robot"].state]
    return observation[PARTS["object"].state][:3], robot[21:24], float(robot[24])
