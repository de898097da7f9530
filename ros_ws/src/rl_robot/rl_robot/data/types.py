"""What passes between cameras, the arm and policies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[np.uint8]
"""(height, width, 3), in RGB order."""

NS_PER_S = 1_000_000_000
DEAD_MAN_S = 0.25
"""Controls that send nothing for this long have been let go."""


class Box(NamedTuple):
    """A rectangle in pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class Frame(NamedTuple):
    image: Image
    stamp_ns: int
    depth_mm: Array | None = None
    """(height, width) of uint16, aligned with the image. 0 is a hole."""


class Track(NamedTuple):
    """The object in one frame, and one row of an episode's `object_track`.

    `angle_rad` is the turn since the reference image, clockwise on screen and not wrapped.
    While the object is not visible, the other fields hold its last known pose.
    `depth_m` is along the optical axis, to the object's visible surface; 0 is unknown.
    """

    x_px: float
    y_px: float
    angle_rad: float
    visible: bool
    depth_m: float = 0.0


VISIBLE, DEPTH = map(Track._fields.index, ("visible", "depth_m"))
"""Columns of `object_track`."""
OBSERVATION_SIZE = 8 + len(Track._fields)


@dataclass(frozen=True)
class Observation:
    """One control step's measurements. Poses are xyz in the base frame, then quaternion xyzw."""

    stamp_ns: int
    frame_stamp_ns: int
    joint_position: Array
    joint_effort: Array
    tool_pose: Array
    gripper: float
    object_track: Track
    commanded: Array
    """(8,): the last action, as the safety envelope let it through."""
    image_features: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """What `camera.encoder` makes of the frame; empty where there is none."""

    def vector(self) -> Array:
        """(13,): tool pose, gripper and object track. An episode's `observation` row."""
        return np.array([*self.tool_pose, self.gripper, *self.object_track])


@dataclass(frozen=True)
class Action:
    """An absolute tool pose, and a gripper opening from 0 (closed) to 1 (open).

    `notes` are stored as columns of the episode, such as `base_action` and `residual`.
    """

    tool_pose: Array
    gripper: float
    notes: Mapping[str, Array] = field(default_factory=dict)

    def vector(self) -> Array:
        """(8,): tool pose, then gripper. An episode's `action` row."""
        return np.array([*self.tool_pose, self.gripper])

    @classmethod
    def from_vector(cls, vector: Array) -> "Action":
        return cls(np.array(vector[:7], dtype=float), float(vector[7]))


class Encoder(Protocol):
    def __call__(self, image: Image) -> Array:
        """(D,): the image's features."""


class Policy(Protocol):
    def reset(self, seed: int) -> None:
        """Begins an episode. Whatever is random in it derives from `seed`."""

    def act(self, observation: Observation) -> Action: ...
