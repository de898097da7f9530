"""Poses: (7,) arrays of xyz, then quaternion xyzw."""

import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.data.types import Array


def difference(target: Array, pose: Array) -> Array:
    """(..., 6): the shift, then the rotation vector, in the base frame, from `pose` to `target`."""
    turn = Rotation.from_quat(target[..., 3:7]) * Rotation.from_quat(pose[..., 3:7]).inv()
    return np.concatenate([target[..., :3] - pose[..., :3], turn.as_rotvec()], axis=-1)


def displaced(pose: Array, offset: Array) -> Array:
    """The inverse of `difference`: `pose` moved by a shift and a rotation vector."""
    turned = Rotation.from_rotvec(offset[..., 3:6]) * Rotation.from_quat(pose[..., 3:7])
    return np.concatenate([pose[..., :3] + offset[..., :3], turned.as_quat()], axis=-1)
