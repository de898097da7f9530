"""A stand-in for the hand that resets the scene, to rehearse `sim.reset=manual`."""

import numpy as np
from dm_control import mjcf

from rl_robot.data.types import Array

AWAY_M = (0.0, 0.0, -1.0)
BESIDE_M = (0.03, 0.09, 0.04)
STAY_NS = 1_500_000_000
MISPLACED_M = (0.0, 0.17, 0.0)


def add_hand(scene: mjcf.RootElement) -> None:
    """It is only seen, and touches nothing."""
    hand = scene.worldbody.add("body", name="hand", mocap=True, pos=AWAY_M)
    skin = {"rgba": [0.85, 0.62, 0.52, 1], "contype": 0, "conaffinity": 0}
    hand.add("geom", type="ellipsoid", size=[0.04, 0.06, 0.018], **skin)
    hand.add("geom", type="capsule", size=[0.028], fromto=[0, 0.06, 0, 0.05, 0.5, 0.08], **skin)


class Hand:
    def __init__(self, physics: mjcf.Physics) -> None:
        self._position = physics.named.data.mocap_pos["hand"]
        self._leaves_ns = 0

    def reach(self, now_ns: int) -> None:
        self._leaves_ns = now_ns + STAY_NS

    def move(self, now_ns: int, object_m: Array, *, lingering: bool) -> None:
        present = lingering or now_ns < self._leaves_ns
        self._position[:] = np.add(object_m, BESIDE_M) if present else AWAY_M
