"""The maker's published chains and limits, and an arm that follows its trajectories exactly."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from rl_robot.config.schema import Config, RobotConfig, SafetyConfig
from rl_robot.data.joints import JointReading
from rl_robot.data.types import Action
from rl_robot.robot.controller import ArmController, DriverCommand
from rl_robot.robot.status import Mode

PI, HALF = np.pi, np.pi / 2
CHAINS = {  # each joint's origin as xyz and rpy, and then the flange's
    "gen3": [
        (0, 0, 0.15643, PI, 0, 0),
        (0, 0.005375, -0.12838, HALF, 0, 0),
        (0, -0.21038, -0.006375, -HALF, 0, 0),
        (0, 0.006375, -0.21038, HALF, 0, 0),
        (0, -0.20843, -0.006375, -HALF, 0, 0),
        (0, 0.00017505, -0.10593, HALF, 0, 0),
        (0, -0.10593, -0.00017505, -HALF, 0, 0),
        (0, 0, -0.061525, PI, 0, 0),
    ],
    "gen3_6dof": [
        (0, 0, 0.15643, -PI, 0, 0),
        (0, 0.005375, -0.12838, HALF, 0, 0),
        (0, -0.41, 0, PI, 0, 0),
        (0, 0.20843, -0.006375, HALF, 0, 0),
        (0, -0.00017505, -0.10593, -HALF, 0, 0),
        (0, 0.10593, -0.00017505, HALF, 0, 0),
        (0, 0, -0.061525, PI, 0, PI),
    ],
    "gen3_lite": [
        (0, 0, 0.12825, 0, 0, 0),
        (0, -0.03, 0.115, HALF, 0, 0),
        (0, 0.28, 0, -PI, 0, 0),
        (0, -0.14, 0.02, HALF, 0, 0),
        (0.0285, 0, 0.105, 0, HALF, 0),
        (-0.105, 0, 0.0285, 0, -HALF, 0),
        (0, 0, 0, 0, 0, HALF),
    ],
}
TOOL_M = {"gen3": 0.12, "gen3_6dof": 0.12, "gen3_lite": 0.13}
LIMITS_RAD = {
    "gen3": [np.inf, 2.24, np.inf, 2.57, np.inf, 2.09, np.inf],
    "gen3_6dof": [np.inf, 2.24, 2.57, np.inf, 2.09, np.inf],
    "gen3_lite": [2.68, 2.61, 2.61, 2.6, 2.53, 2.6],
}
JOINT_SPEED_RAD_S = {"gen3": 0.8727, "gen3_6dof": 0.8727, "gen3_lite": 0.5}
MODELS = list(CHAINS)
DESK = {"workspace_min_m": [0.2, -0.35, 0.0], "workspace_max_m": [0.65, 0.35, 0.4]}
HALL = {"workspace_min_m": [-1.5] * 3, "workspace_max_m": [1.5] * 3}


def frames(model: str, joints: np.ndarray) -> np.ndarray:
    """(N, joints + 1, 4, 4): each link's frame, and the flange's, for (N, joints) angles."""
    angles = np.pad(joints, [(0, 0), (0, 1)]).T
    frame, found = np.eye(4), []
    for origin, angle in zip(CHAINS[model], angles, strict=True):
        fixed, turn = np.eye(4), np.tile(np.eye(4), (len(angle), 1, 1))
        fixed[:3, :3], fixed[:3, 3] = Rotation.from_euler("xyz", origin[3:]).as_matrix(), origin[:3]
        turn[:, 0, 0] = turn[:, 1, 1] = np.cos(angle)
        turn[:, 0, 1], turn[:, 1, 0] = -np.sin(angle), np.sin(angle)
        found.append(frame := frame @ fixed @ turn)
    return np.stack(found, axis=1)


def jacobians(links: np.ndarray, tool: np.ndarray) -> np.ndarray:
    """(N, 6, joints), from `frames` and the tool's (N, 3) positions."""
    axes, origins = links[:, :-1, :3, 2], links[:, :-1, :3, 3]
    return np.concatenate([np.cross(axes, tool[:, None] - origins), axes], axis=2).swapaxes(1, 2)


def settings(model: str = "gen3", rate_hz: float = 10, speed: float = 1, **safety) -> Config:
    return Config(
        robot=RobotConfig(model=model, rate_hz=rate_hz, speed=speed),
        safety=SafetyConfig(**{**DESK, "table_height_m": 0.0, **safety}),
    )


class IdealArm:
    """Reports wrapped angles and takes targets as Humble does, with no short way round."""

    def __init__(self, config: Config, joints: np.ndarray | None = None) -> None:
        self.controller, self.period_s = ArmController(config), config.period_ns / 1e9
        kinematics = self.controller.kinematics
        self.names = [*kinematics.names, kinematics.gripper_name]
        self.joints = kinematics.home.copy() if joints is None else joints
        self.speeds = np.zeros_like(self.joints)
        self.splines: list[CubicHermiteSpline] = []
        self.report()

    @property
    def pose(self) -> np.ndarray:
        return self.controller.status().tool_pose

    def report(self, effort=()) -> None:
        self._wrapped = (self.joints + PI) % (2 * PI) - PI
        self.controller.read(JointReading(0, self.names, [*self._wrapped, 0.0], effort))

    def step(self, pose: np.ndarray, gripper: float = 1.0, mode: Mode = Mode.MOVE) -> DriverCommand:
        command = self.controller.command(mode, Action(np.array(pose, float), gripper))
        trajectory = command.trajectory
        spline = CubicHermiteSpline(
            np.array([0, *trajectory.times_ns]) / 1e9,
            [self.joints, *(trajectory.positions + self.joints - self._wrapped)],
            [self.speeds, *trajectory.velocities],
        )
        self.splines.append(spline)
        self.joints, self.speeds = spline(self.period_s), spline(self.period_s, 1)
        self.report()
        return command

    def go(self, position, seconds: float, mode: Mode = Mode.MOVE) -> np.ndarray:
        pose = np.array([*position, *self.pose[len(position) :]])
        for _ in range(round(seconds / self.period_s)):
            self.step(pose, mode=mode)
        return self.pose[:3]
