"""The published figures of each arm that its MJCF file does not hold."""

from dataclasses import dataclass

GRIPPER_CLOSED_RAD = 0.8
"""The driver reports and takes the gripper's joint from 0 (open) to this, on every model."""


@dataclass(frozen=True)
class ArmModel:
    rated_effort_nm: tuple[float, ...]
    joint_speed_rad_s: float
    home_deg: tuple[float, ...]
    """The tool points down, 42 cm ahead of the base and 18 cm above it."""
    tool_offset_m: float = 0.12
    """From the flange along its z axis, to the tool point that Kinova's firmware reports."""
    fingertip_m: float = 0.163
    gripper_joint: str = "robotiq_85_left_knuckle_joint"
    gripper_controller: str = "robotiq_gripper_controller"
    gripper_mass_kg: float = 0.921


MODELS = {
    "gen3": ArmModel(
        rated_effort_nm=(39, 39, 39, 39, 9, 9, 9),
        joint_speed_rad_s=0.8727,
        home_deg=(0, 24.8, 180, -104.5, 0, -50.7, 90),
    ),
    "gen3_6dof": ArmModel(
        rated_effort_nm=(39, 39, 39, 9, 9, 9),
        joint_speed_rad_s=0.8727,
        home_deg=(0, 24.5, -102.8, 0, -52.7, 90),
    ),
    "gen3_lite": ArmModel(
        rated_effort_nm=(10, 14, 10, 7, 7, 7),
        joint_speed_rad_s=0.5,
        home_deg=(-6.4, -39.1, 61.6, 90, 79.3, -96.4),
        tool_offset_m=0.13,
        gripper_joint="right_finger_bottom_joint",
        gripper_controller="gen3_lite_2f_gripper_controller",
        gripper_mass_kg=0.3,
    ),
}
