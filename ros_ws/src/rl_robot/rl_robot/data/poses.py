"""Poses: (7,) arrays of xyz, then quaternion xyzw."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.data.types import Array


def difference(target: Array, pose: Array) -> Array:
    """(..., 6): the shift, then the rotation vector, in the base frame, from `pose` to `target`."""
    turn = Rotation.from_quat(target[..., 3:7]) * Rotation.from_quat(pose[..., 3:7]).inv()
    return np.concatenate([target[..., :3] - pose[..., :3], turn.as_rotvec()], axis=-1)


def displaced(pose: Array, offset: Array) -> Array:
    """The inverse of `difference`: `pose` moved by a shift and a rotation vector."""
    if pose.ndim == offset.ndim == 1:
        turned = _turned(pose[3:7].tolist(), offset[3:6].tolist())
    else:
        turn = Rotation.from_rotvec(offset[..., 3:6])
        turned = (turn * Rotation.from_quat(pose[..., 3:7])).as_quat()
    return np.concatenate([pose[..., :3] + offset[..., :3], turned], axis=-1)


def _turned(quaternion: list[float], turn: list[float]) -> list[float]:
    """What SciPy gives, six times faster for the one pose of a control step."""
    angle = math.sqrt(turn[0] * turn[0] + turn[1] * turn[1] + turn[2] * turn[2])
    squared = angle * angle
    series = 0.5 - squared / 48 + squared * squared / 3840
    scale = math.sin(angle / 2) / angle if angle > 1e-3 else series
    (a, b, c), d = (scale * part for part in turn), math.cos(angle / 2)
    x, y, z, w = _unit(*quaternion)
    return _unit(
        d * x + w * a + (b * z - c * y),
        d * y + w * b + (c * x - a * z),
        d * z + w * c + (a * y - b * x),
        d * w - a * x - b * y - c * z,
    )


def _unit(x: float, y: float, z: float, w: float) -> list[float]:
    if not (length := math.sqrt(x * x + y * y + z * z + w * w)):
        raise ValueError("a pose has a zero quaternion")
    return [x / length, y / length, z / length, w / length]
