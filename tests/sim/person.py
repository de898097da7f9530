"""A stand-in for a person, who shows a task before a camera and moves the object by touch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dm_control import mjcf
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from rl_robot.config.plugins import build
from rl_robot.config.schema import Config, WorldDraw
from rl_robot.data.types import Array, Image
from rl_robot.robot.kinematics import Kinematics
from rl_robot.sim.camera import Camera
from rl_robot.sim.scene import build_physics
from rl_robot.sim.tasks import OPEN, Task

SKIN = {"rgba": [0.85, 0.62, 0.52, 1], "conaffinity": 0}
FINGER_M = 0.008
WRIST_M = np.array([0.05, 0.08, 0.1])
"""From between the fingertips, as are the other places on the hand."""
ENTERS_M = (0.02, 0.1, 0.13)
"""From the object."""
HALF_SPAN_M = {"relaxed": 0.025, "open": 0.048, "closed": FINGER_M}
GRIP_N_M = 300.0
RAISED_M = 0.012
"""How much higher the person's fingertips are than those of the task's script."""
PARKED_RAD = 1.0
LEAD_IN_S, PINCH_S = 1.0, 0.3


class Moment(NamedTuple):
    keypoints: Array
    """(4, 3): the wrist, and the tips of thumb, index and middle finger."""
    object_m: Array


class Person:
    """Follows the task's script, `slower` times as slowly, with the arm swung out of the way."""

    def __init__(
        self, config: Config, slower: float, shift_m: tuple[float, float], camera: WorldDraw
    ) -> None:
        """The object starts `shift_m` from the task's own place."""
        self._task: Task = build(config.task.scene, config.sim)
        self._task.start_m = tuple(np.add(self._task.start_m, shift_m))
        config = replace(config, sim=replace(config.sim, reset="auto"))
        self.physics = physics = build_physics(config, self, camera)  # type: ignore[arg-type]
        self._camera = Camera(physics, config.sim, 0)
        parked = Kinematics(config.robot).home
        parked[0] += PARKED_RAD
        physics.data.qpos[: len(parked)] = physics.data.ctrl[:-1] = parked
        knots = np.array(list(self._knots(slower)))
        self._motion = CubicHermiteSpline(knots[:, 0], knots[:, 1:], 0 * knots[:, 1:])
        self.seconds = float(knots[-1, 0])
        physics.named.data.qpos["person"][:3] = knots[0, 1:4]
        physics.forward()
        self.box = self._camera.object_box()

    def add_object(self, scene: mjcf.RootElement, *scales: float) -> None:
        """The task's own, and a hand that is drawn along by a guide. Springs close its fingers."""
        self._task.add_object(scene, *scales)
        guide = scene.worldbody.add("body", name="guide", mocap=True)
        hand = scene.worldbody.add("body", name="person", gravcomp=1)
        hand.add("freejoint", name="person")
        scene.equality.add("weld", body1=guide, body2=hand, solref=[0.01, 1])

        def limb(body: Any, start: Any, end: Any, radius_m: float, touches: int = 0) -> None:
            shape = {"type": "capsule", "fromto": [*start, *end], "size": [radius_m]}
            body.add("geom", contype=touches, **shape, **SKIN)

        limb(hand, (0.01, 0, 0.07), WRIST_M, 0.03)
        limb(hand, WRIST_M, WRIST_M + np.array([0.08, 0.25, 0.06]), 0.027)
        for x_m in (0.03, 0.047):  # the ring and little fingers hang before the object
            limb(hand, (x_m - 0.01, 0.02, 0.07), (x_m, 0.015, 0.03), FINGER_M)
        hand.add("site", name="wrist", pos=WRIST_M, group=4)
        for side, tips in ((-1, {"thumb": 0.0}), (1, {"index": -0.008, "middle": 0.008})):
            body = hand.add("body", gravcomp=1)
            spring = {"stiffness": GRIP_N_M, "damping": 10, "armature": 0.1}
            body.add("joint", name=f"pinch{side}", type="slide", axis=[0, side, 0], **spring)
            for name, x_m in tips.items():
                knuckle = (x_m, side * 0.01, 0.04)
                limb(body, (x_m, 0, 0), knuckle, FINGER_M, touches=1)
                limb(body, knuckle, (x_m, -side * 0.01, 0.075), FINGER_M)
                body.add("site", name=name, pos=[x_m, 0, 0], group=4)

    def at(self, time_s: float) -> Moment:
        """Lets time pass until then."""
        physics, named = self.physics, self.physics.named
        while physics.data.time < time_s:
            *place, yaw, half_span_m = self._motion(min(physics.data.time, self.seconds))
            named.data.mocap_pos["guide"] = place
            turn = Rotation.from_euler("z", yaw, degrees=True)
            named.data.mocap_quat["guide"] = turn.as_quat(scalar_first=True)
            named.model.qpos_spring["pinch-1"] = named.model.qpos_spring["pinch1"] = half_span_m
            physics.step()
        points = named.data.site_xpos[["wrist", "thumb", "index", "middle"]]
        return Moment(np.array(points), np.array(named.data.xpos["object"]))

    def picture(self) -> Image:
        return self._camera.capture()[0]

    def _knots(self, slower: float) -> Iterator[list[float]]:
        """Time, place, yaw, and half the span of the fingers. A person pinches quickly."""
        origin = np.array([*self._task.start_m, 0.0])
        row = [0.0, *(origin + ENTERS_M), 0.0, HALF_SPAN_M["relaxed"]]
        yield row
        yield (row := [LEAD_IN_S, *row[1:]])
        before_s = 0.0
        for waypoint in self._task.script():
            place = origin + waypoint.offset_m + [0, 0, RAISED_M]
            span_m = HALF_SPAN_M["open" if waypoint.gripper == OPEN else "closed"]
            pinching = span_m != row[-1] and np.allclose(place, row[1:4])
            time_s = row[0] + (PINCH_S if pinching else slower * (waypoint.time_s - before_s))
            yield (row := [time_s, *place, waypoint.turn_deg or 0.0, span_m])
            before_s = waypoint.time_s
        yield [row[0] + LEAD_IN_S, *row[1:]]
