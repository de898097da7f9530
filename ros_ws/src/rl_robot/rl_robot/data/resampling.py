"""An episode's arrays between their rows."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from rl_robot.data.types import VISIBLE, Array

POSES = ("action", "tool_pose")
UNBLENDED = {"action": 7, "object_track": VISIBLE, "rescored_track": VISIBLE}
"""A gripper goal is sent once, and seen or unseen has no in-between."""


def resampled(key: str, values: Array, at: Array, stamps: Array | None = None) -> Array:
    """The (N, ..., width) array of that name at fractional rows, or with `stamps` at times.

    What cannot be blended is the nearest row's; in time, it is that of the step under way.
    """
    if stamps is None:
        stamps, whole = np.arange(len(values)), np.rint(at).astype(int)
    else:
        whole = np.minimum(np.searchsorted(stamps, at - 1e-6), len(stamps) - 1)
    result: Array = make_interp_spline(stamps, values, k=1)(at)
    if key in POSES:
        for each in np.ndindex(values.shape[1:-1]):
            turns = (slice(None), *each, slice(3, 7))
            result[turns] = Slerp(stamps, Rotation.from_quat(values[turns]))(at).as_quat()
    if key in UNBLENDED:
        result[..., UNBLENDED[key]] = values[whole][..., UNBLENDED[key]]
    return result
