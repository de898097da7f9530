"""Checks a demonstration against the safety envelope, before anything moves."""

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import MAX_TURN_RAD, Demonstration
from rl_robot.data.poses import displaced
from rl_robot.data.types import Array
from rl_robot.robot.controller import ArmController

TOLERANCE_M = 0.003
HOME_M = 0.03
UNREACHED_M = 0.01


def check_home(config: Config) -> None:
    controller = ArmController(config)
    kinematics = controller.kinematics
    if breach := controller.envelope.workspace.breach(kinematics.forward(kinematics.home)):
        raise UserError(f"the arm's home is past {breach}; change the workspace or robot.home_deg")


def check_path(config: Config, demo: Demonstration) -> None:
    check_home(config)
    controller = ArmController(config)
    home = controller.kinematics.forward(controller.kinematics.home).tool_pose
    for one in demo.each():
        name = "the demonstration" if one is demo else "one of the further demonstrations"
        if problem := _first_breach(controller, one.actions[:, :7]):
            raise UserError(f"{name} {problem}")
        if (apart_m := np.linalg.norm(home[:3] - one.arrays["tool_pose"][0, :3])) > HOME_M:
            raise UserError(f"{name} begins {100 * apart_m:.0f} cm from robot.home_deg")


def residual_reach(config: Config, demo: Demonstration) -> list[str]:
    """Where a residual or a retargeted turn at its limit would be held back by the envelope."""
    controller, found = ArmController(config), []
    for axis, limit_m in enumerate(config.residual.limit[:3]):
        for shift_m in {limit_m, -limit_m} - {0.0}:
            poses = demo.actions[:, :7] + shift_m * np.eye(7)[axis]
            if problem := _first_breach(controller, poses):
                found.append(f"{100 * shift_m:+g} cm in {'xyz'[axis]}, the path {problem}")
    turn_rad = config.residual.limit[5] + MAX_TURN_RAD * demo.plane.calibrated
    for yaw_rad in {turn_rad, -turn_rad} - {0.0}:
        poses = displaced(demo.actions, yaw_rad * np.eye(6)[5])
        if problem := _first_breach(controller, poses):
            found.append(f"{np.degrees(yaw_rad):+.0f} degrees of yaw, the path {problem}")
    return sorted(found)


def _first_breach(controller: ArmController, poses: Array) -> str:
    kinematics, workspace = controller.kinematics, controller.envelope.workspace
    posture = kinematics.forward(kinematics.home)
    for step, pose in enumerate(poses, start=1):
        posture, size = kinematics.reach(posture, pose)
        if breach := workspace.breach(posture, TOLERANCE_M):
            return f"goes past {breach} at step {step}"
        if size > UNREACHED_M:
            return f"is out of the arm's reach at step {step}"
    return ""
