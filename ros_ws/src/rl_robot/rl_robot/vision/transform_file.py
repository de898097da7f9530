"""Reads a camera's pose in the base from the YAML that other tools, or people, write."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.reading import read_settings
from rl_robot.data.types import Array

POSITION_KEYS = ("xyz", "translation", "position")
TURN_KEYS = ("quaternion", "quaternion_xyzw", "quaternion_wxyz", "rotation", "orientation")
FRAME_KEYS = ("tracking_base_frame", "child_frame_id")
BASE_KEYS = ("robot_base_frame", "frame_id")
OPTICAL_IN_LINK = Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
"""ROS's link frames have x forward and z up; its optical frames, z forward and y down."""
MAX_DISTANCE_M = 10.0
TOLERANCE = 0.02

_log = logging.getLogger(__name__)


def read_transform(path: Path, frame: str | None) -> Array:
    """The optical frame's pose. `frame` says what the file's is: optical, link, or None."""
    branches = list(_branches(read_settings(path)))
    facts = {key: value for branch in branches for key, value in branch.items()}
    if facts.get("eye_on_hand") is True or facts.get("calibration_type") == "eye_in_hand":
        raise UserError(f"{path} is for a camera on the hand; ours must stand still")
    try:
        poses = [pose for branch in branches for pose in _poses(branch)]
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"cannot read the transform in {path}: {cause}") from error
    if len(poses) != 1:
        raise UserError(
            f"{path} holds {len(poses)} transforms, and must hold one: 'xyz' with 'quaternion', "
            "a 4x4 'matrix', or easy_handeye's"
        )
    (pose,) = poses
    if (distance := np.linalg.norm(pose[:3])) > MAX_DISTANCE_M:
        raise UserError(f"{path} puts the camera {distance:.0f} m away; give its place in metres")
    named, base = (
        next((str(facts[key]) for key in keys if key in facts), "")
        for keys in (FRAME_KEYS, BASE_KEYS)
    )
    if named == "base_link" or (named.endswith("base_link") and not base.endswith("base_link")):
        raise UserError(f"{path} is the pose of '{named}'; it must be the camera's, in that frame")
    if base and not base.endswith("base_link"):
        _log.warning(f"{path} is relative to '{base}', which is taken to be the arm's base_link")
    if "optical" in named and frame == "link":
        raise UserError(f"{path} is for '{named}', which --frame link contradicts")
    if "optical" not in named and frame is None:
        raise UserError(
            f"{path} does not say which way the axes of {named or 'the camera'} point; add "
            "--frame optical (z forward, y down) or --frame link (x forward, z up)"
        )
    turn = Rotation.from_quat(pose[3:])
    return np.array([*pose[:3], *(turn * OPTICAL_IN_LINK if frame == "link" else turn).as_quat()])


def _branches(tree: Mapping[str, Any], depth: int = 5) -> Iterator[Mapping[str, Any]]:
    yield tree
    for value in tree.values():
        if isinstance(value, dict) and depth:
            yield from _branches(value, depth - 1)


def _poses(branch: Mapping[str, Any]) -> Iterator[Array]:
    position = next((branch[key] for key in POSITION_KEYS if key in branch), None)
    turn_key = next((key for key in TURN_KEYS if key in branch), "")
    if "qw" in branch:
        yield _pose(_numbers(branch, "xyz"), [branch[f"q{axis}"] for axis in "xyzw"])
    elif position is not None and turn_key:
        turn = _numbers(branch[turn_key], "xyzw")
        scalar_first = turn_key.endswith("wxyz") and isinstance(branch[turn_key], list)
        yield _pose(_numbers(position, "xyz"), np.roll(turn, -scalar_first))
    for value in branch.values():
        if isinstance(value, list) and np.array(value, object).shape in ((4, 4), (16,)):
            matrix = np.array(value, float).reshape(4, 4)
            rigid = np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=TOLERANCE)
            if not np.allclose(matrix[3], [0, 0, 0, 1]):
                raise ValueError("the matrix's last row is not 0 0 0 1; is it transposed?")
            if not rigid or np.linalg.det(matrix[:3, :3]) < 0:
                raise ValueError("the matrix does not hold a rotation")
            yield _pose(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat())


def _numbers(value: Any, axes: str) -> Array:
    numbers = np.array([value[axis] for axis in axes] if isinstance(value, dict) else value, float)
    if numbers.shape != (len(axes),):
        raise ValueError(f"{value} is not the {len(axes)} numbers {', '.join(axes)}")
    return numbers


def _pose(position: Any, quaternion: Any) -> Array:
    pose = np.array([*position, *quaternion], float)
    if not np.isfinite(pose).all():
        raise ValueError("a number is missing or not finite")
    if abs(np.linalg.norm(pose[3:]) - 1) > TOLERANCE:
        raise ValueError("the quaternion's length is not 1")
    return pose
