"""Assembles the table, an arm, its gripper and a task's object into one model."""

import numpy as np
from dm_control import mjcf
from scipy.spatial.transform import Rotation

from rl_robot.config.resources import resource
from rl_robot.config.schema import CalibrationConfig, Config, WorldDraw
from rl_robot.data.poses import displaced
from rl_robot.data.types import Array
from rl_robot.robot.models import MODELS
from rl_robot.sim.hand import add_hand
from rl_robot.sim.marker import mount_marker
from rl_robot.sim.tasks import Task, object_in

CAMERA_AT_M = np.array([0.9, 0.17, 0.38])
CAMERA_LOOKS_AT_M = np.array([0.44, 0.0, 0.08])
FIELD_OF_VIEW_DEG = 42.0
LEAD_S = 0.05
"""Each servo's damping over its stiffness. Aiming this far ahead cancels its lag."""


def nominal_calibration(image_size: list[int]) -> CalibrationConfig:
    """Where the camera is believed to be. A run's true camera is a little off."""
    forward = CAMERA_LOOKS_AT_M - CAMERA_AT_M
    optical, _ = Rotation.align_vectors([forward, [0, 0, -1]], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])
    width, height = image_size
    focal = float(height / 2 / np.tan(np.radians(FIELD_OF_VIEW_DEG / 2)))
    return CalibrationConfig(
        image_size=[width, height],
        intrinsics=[focal, focal, (width - 1) / 2, (height - 1) / 2],
        pose=[*CAMERA_AT_M.tolist(), *optical.as_quat().tolist()],
    )


def true_camera_pose(config: Config) -> Array:
    """Ground truth, for reports only: the optical frame, from where the arm's base really is."""
    draw = config.sim.draw or WorldDraw()
    return _camera_in_world(config, draw) - np.pad(draw.tool_error_m, (0, 5))


def _camera_in_world(config: Config, draw: WorldDraw) -> Array:
    nominal = np.array(nominal_calibration(config.sim.image_size).pose)
    return displaced(nominal, np.array([*draw.camera_shift_m, *np.radians(draw.camera_turn_deg)]))


def build_physics(config: Config, task: Task, draw: WorldDraw) -> mjcf.Physics:
    """The arm's joints and actuators come first, in order; then the gripper's; then the object."""
    figures = MODELS[config.robot.model]
    scene, arm, gripper = (
        mjcf.from_path(str(resource("sim", f"{name}.xml")))
        for name in ("table", config.robot.model, "gripper")
    )
    for joint, rated_nm in zip(arm.find_all("joint"), figures.rated_effort_nm, strict=True):
        stiffness, peak_nm = (2000, 105) if rated_nm > 9 else (500, 52)
        arm.actuator.add("position", joint=joint, kp=stiffness, kv=LEAD_S * stiffness)
        joint.actuatorfrcrange = [-peak_nm, peak_nm]
    gripper.find("geom", "base").mass += figures.gripper_mass_kg - MODELS["gen3"].gripper_mass_kg
    if config.sim.marker_mount is not None:
        mount_marker(gripper, config.calibrate, config.sim.marker_mount)
    arm.find("site", "flange").attach(gripper)
    # An arm mounted off its nominal place has every fingertip position wrong by that much.
    scene.attach(arm).pos = [*draw.tool_error_m, 0]
    task.add_object(scene, draw.mass_scale, draw.friction_scale)
    object_in(scene, f"the task '{config.task.name}'")
    if config.sim.reset == "manual":
        add_hand(scene)

    pose = _camera_in_world(config, draw)
    # MuJoCo's cameras look along -z.
    backward = Rotation.from_quat(pose[3:]) * Rotation.from_euler("x", np.pi)
    quaternion = backward.as_quat(scalar_first=True)
    scene.worldbody.add(
        "camera", name="camera", fovy=FIELD_OF_VIEW_DEG, pos=pose[:3], quat=quaternion
    )
    size = getattr(scene.visual, "global")
    size.offwidth, size.offheight = config.sim.image_size
    return mjcf.Physics.from_mjcf_model(scene)
