"""The calibration marker, as a card that the simulated gripper carries."""

import cv2
import numpy as np
from dm_control import mjcf
from scipy.spatial.transform import Rotation

from rl_robot.config.schema import CalibrateConfig

TEXELS = 384
BORDER_TEXELS = 64
HALF_THICKNESS_M = 0.0005


def draw_mount(marker_m: float, fingertip_m: float, rng: np.random.Generator) -> list[float]:
    """A card put between the fingers by hand: a little askew, and facing either way."""
    facing = Rotation.from_euler("y", rng.choice([-90, 90]), degrees=True)
    askew = Rotation.from_rotvec(rng.uniform(-8, 8, 3), degrees=True)
    position = np.array([0, 0, fingertip_m + marker_m * 0.75]) + rng.uniform(-0.006, 0.006, 3)
    return [*position.tolist(), *(askew * facing).as_rotvec(degrees=True).tolist()]


def mount_marker(gripper: mjcf.RootElement, marker: CalibrateConfig, mount: list[float]) -> None:
    """The card weighs nothing and touches nothing. A texture, unlike a geom, has smooth edges."""
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{marker.dictionary}"))
    pattern = cv2.aruco.generateImageMarker(dictionary, marker.marker_id, TEXELS)
    printed = np.dstack([np.pad(pattern, BORDER_TEXELS, constant_values=255)] * 3)
    file = mjcf.Asset(cv2.imencode(".png", printed)[1].tobytes(), ".png")
    texture = gripper.asset.add("texture", name="marker", type="2d", file=file)
    material = gripper.asset.add("material", name="marker", texture=texture, emission=0.2)
    turn = Rotation.from_rotvec(mount[3:], degrees=True).as_quat(scalar_first=True)
    card = gripper.find("body", "base").add("body", name="marker", pos=mount[:3], quat=turn)
    half_m = marker.marker_m / 2 * len(printed) / TEXELS
    sheet = {"size": [half_m, half_m, HALF_THICKNESS_M], "rgba": [1] * 4, "mass": 0, "contype": 0}
    card.add("geom", pos=[0, 0, -HALF_THICKNESS_M], material=material, **sheet)
    card.add("geom", pos=[0, 0, -3 * HALF_THICKNESS_M], **sheet)  # its blank back
