"""A made-up push, under a camera that looks straight down and sees 2 mm in a pixel."""

import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.schema import (
    CalibrationConfig,
    CameraConfig,
    Config,
    RobotConfig,
    SafetyConfig,
    TaskConfig,
)
from rl_robot.data.types import Observation, Track

OVERHEAD = CalibrationConfig([320, 240], [500, 500, 160, 120], [0.45, 0, 1, 1, 0, 0, 0])


def settings(goal: str = "object", calibration: CalibrationConfig = OVERHEAD, **robot) -> Config:
    return Config(
        task=TaskConfig(goal=goal),
        robot=RobotConfig(**robot),
        safety=SafetyConfig([0.2, -0.35, 0], [0.65, 0.35, 0.4], 0),
        camera=CameraConfig(calibration=calibration),
    )


def push() -> dict[str, np.ndarray]:
    """4 s. The tool moves and turns steadily; from 2 s on, the object goes 10 cm along y."""
    stamp, ones = np.arange(41) / 10, np.ones(41)
    turn = Rotation.from_euler("xz", np.column_stack([np.pi * ones, np.pi / 2 + 0.1 * stamp]))
    pose = np.column_stack([0.45 * ones, 0.05 * stamp - 0.12, 0.06 * ones, turn.as_quat()])
    moved_m = 0.05 * np.maximum(stamp - 2, 0)
    return {
        "stamp": stamp,
        "action": np.column_stack([pose, stamp <= 1]),
        "tool_pose": pose,
        "object_track": np.column_stack(
            [160 * ones, 120 - 500 * moved_m, 0 * ones, ones, 0 * ones]
        ),
        "object_image": np.zeros((240, 320, 3), np.uint8),
        "object_box": np.array([150, 110, 20, 20]),
    }


def seen(dx_m: float, dy_m: float) -> Observation:
    """The first observation of an episode whose object starts this far from the demonstration's."""
    track = Track(160 + 500 * dx_m, 120 - 500 * dy_m, 0, True)
    home = push()["action"][0]
    return Observation(0, 0, np.zeros(7), np.zeros(7), home[:7], 1.0, track, commanded=home)
