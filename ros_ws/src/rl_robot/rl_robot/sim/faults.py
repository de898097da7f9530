"""The ways in which the simulated driver and camera can be made to misbehave."""

from collections import deque
from dataclasses import replace

import numpy as np

from rl_robot.config.errors import unknown
from rl_robot.config.schema import FAULTS
from rl_robot.data.joints import JointReading
from rl_robot.data.types import Frame, Image

DELAY_NS = 150_000_000
DROPPED_SHARE = 0.3
RESTART_NS = 2_000_000_000
MIMIC_JOINTS = [
    f"robotiq_85_{part}_joint"
    for part in (
        *("right_knuckle", "left_inner_knuckle", "right_inner_knuckle"),
        *("left_finger_tip", "right_finger_tip"),
    )
]


class Faults:
    def __init__(self, seed: int) -> None:
        self._active: set[str] = set()
        self._rng = np.random.default_rng(seed)
        self._late: deque[Frame] = deque()
        self._last: Image | None = None
        self._back_ns = 0

    def __contains__(self, name: str) -> bool:
        return name in self._active

    def switch(self, name: str, active: bool, now_ns: int) -> None:
        if name not in FAULTS:
            raise unknown("fault", name, FAULTS)
        if name == "driver_restart":  # it ends by itself, and clears a fault as start-up does
            self._back_ns = now_ns + active * RESTART_NS
            self._active.discard("driver_fault")
        elif active:
            self._active.add(name)
        else:
            self._active.discard(name)

    def driver_down(self, now_ns: int) -> bool:
        return now_ns < self._back_ns

    def reading(self, reading: JointReading) -> JointReading | None:
        if "no_joint_states" in self or self.driver_down(reading.stamp_ns):
            return None
        if "shuffled" not in self:
            return reading
        count = len(MIMIC_JOINTS)
        order = self._rng.permutation(len(reading.names) + count)
        columns = {
            "names": [*reading.names, *MIMIC_JOINTS],
            "position": [*reading.position, *[-reading.position[-1]] * count],
            "velocity": [*reading.velocity, *[0.0] * count],
            "effort": [*reading.effort, *[np.nan] * count],
        }
        return replace(reading, **{k: [v[i] for i in order] for k, v in columns.items()})  # type: ignore

    def frames(self, frame: Frame) -> list[Frame]:
        """What the camera delivers now, given the frame that it has just taken."""
        if "frozen" in self and self._last is not None:
            frame = frame._replace(image=self._last)
        self._last = frame.image
        if "no_frames" in self or ("dropped" in self and self._rng.random() < DROPPED_SHARE):
            return []
        self._late.append(frame)
        due = []
        while (
            self._late and self._late[0].stamp_ns <= frame.stamp_ns - ("delay" in self) * DELAY_NS
        ):
            due.append(self._late.popleft())
        return due
