"""Every setting and its default.

A `Plugin` names a class by `_target_` and holds its arguments; those are in `configs/`.
"""

import math
from dataclasses import dataclass, field
from typing import Any

Plugin = dict[str, Any]
ALIGNED_DEPTH = "camera/camera/aligned_depth_to_color/image_raw"
CAMERA_FAULTS = ("delay", "dropped", "frozen", "no_frames")
OPERATOR_FAULTS = ("hand", "misplaced")
FAULTS = (
    *CAMERA_FAULTS,
    "shuffled",
    "no_joint_states",
    "driver_fault",
    "driver_restart",
    *OPERATOR_FAULTS,
)


def within(default: Any, low: float = -math.inf, high: float = math.inf, length: int = 0) -> Any:
    """A number, or a list of them, between inclusive bounds."""
    metadata = {"low": low, "high": high, "length": length}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def one_of(*choices: str) -> Any:
    """A word from a list, whose first is the default."""
    return field(default=choices[0], metadata={"choices": choices})


@dataclass
class TaskConfig:
    name: str = ""
    scene: Plugin = field(default_factory=dict)
    object: str = ""
    goal: str = one_of("object", "world")
    tolerance_m: float = within(0.03, 0.001, 1)
    tolerance_deg: float = within(180.0, 1, 180)
    range_m: float = within(0.1, 0.01, 1)
    plane_m: float = within(0.0, -1.5, 1.5)


@dataclass
class RobotConfig:
    driver: str = one_of("sim", "kinova")
    model: str = one_of("gen3", "gen3_6dof", "gen3_lite")
    rate_hz: float = within(10.0, 5, 50)
    speed: float = within(1.0, 0.05, 1)
    network: bool = False
    joint_prefix: str = ""
    gripper_action: str = one_of("auto", "parallel", "classic")
    tool_offset_m: list[float] | None = within(None, -0.5, 0.5, length=3)
    fingertip_m: float | None = within(None, 0, 0.5)
    home_deg: list[float] | None = within(None, -360, 360)


@dataclass
class SafetyConfig:
    workspace_min_m: list[float] | None = within(None, -1.5, 1.5, length=3)
    workspace_max_m: list[float] | None = within(None, -1.5, 1.5, length=3)
    table_height_m: float | None = within(None, -1.5, 1.5)
    tool_speed_m_s: float = within(0.25, 0.01, 0.5)
    tool_acceleration_m_s2: float = within(1.5, 0.1, 5)
    turn_speed_rad_s: float = within(0.85, 0.05, 1.74)
    joint_acceleration_rad_s2: float = within(5.0, 0.1, 10)
    tracking_error_rad: float = within(0.06, 0.005, 0.3)
    effort_margin: float = within(0.2, 0.02, 1)
    effort_min_nm: list[float] | None = within(None)
    effort_max_nm: list[float] | None = within(None)
    state_timeout_s: float = within(0.15, 0.02, 1)
    frame_timeout_s: float = within(1.0, 0.1, 5)


@dataclass
class CalibrationConfig:
    """A pinhole camera. Its pose is that of the optical frame (z forward, y down) in the base."""

    image_size: list[int] | None = within(None, 16, 8192, length=2)
    intrinsics: list[float] | None = within(None, 1, length=4)
    pose: list[float] | None = within(None, length=7)
    distortion: list[float] | None = within(None)
    """In OpenCV's order: k1, k2, p1, p2, and perhaps k3 and on."""


@dataclass
class CalibrateConfig:
    """The ArUco marker that `calibrate` looks for, where it is carried, and what is accepted."""

    dictionary: str = one_of("4X4_50", "5X5_250", "6X6_250", "ARUCO_ORIGINAL", "APRILTAG_36h11")
    marker_id: int = within(7, 0)
    marker_m: float = within(0.07, 0.02, 0.14)
    poses: int = within(24, 12, 200)
    clearance_m: float | None = within(None, 0.1, 1)
    """The tool's least height over the table. By default, enough for a card in the fingers."""
    tilt_deg: float = within(35.0, 0, 60)
    settle_s: float = within(0.6, 0.1, 10)
    max_error_mm: float = within(3.0, 0.01, 50)


@dataclass
class CameraConfig:
    source: Plugin = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    encoder: Plugin = field(default_factory=dict)
    rescore: bool = False
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)


@dataclass
class HumanConfig:
    """How to read a person's video, and the hand keypoints beside it."""

    object: str | None = None
    span_s: list[float] | None = within(None, 0, length=2)
    same_camera: bool = False
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    view: str | None = None
    video: str | None = None
    frame: str | None = field(
        default=None, metadata={"choices": ("base", "camera", "marker", "unity", "other")}
    )
    pose: list[float] | None = within(None, length=7)


@dataclass
class WorldDraw:
    """How one run's simulated world differs from the nominal one."""

    tool_error_m: list[float] = within([0.0, 0.0], length=2)
    camera_turn_deg: list[float] = within([0.0, 0.0, 0.0], length=3)
    camera_shift_m: list[float] = within([0.0, 0.0, 0.0], length=3)
    mass_scale: float = within(1.0, 0.01, 100)
    friction_scale: float = within(1.0, 0.01, 100)


@dataclass
class SimConfig:
    realtime: bool = False
    reset: str = one_of("auto", "manual")
    distro: str = one_of("jazzy", "humble")
    image_size: list[int] = within([320, 240], 64, 1280, length=2)
    camera_rate_hz: float = within(30.0, 1, 60)
    pixel_noise: float = within(3.0, 0, 50)
    depth: bool = False
    tool_error_m: float = within(0.025, 0, 0.1)
    camera_error_deg: float = within(1.0, 0, 10)
    dynamics_range: float = within(2.0, 1, 10)
    placement_m: float = within(0.03, 0, 0.1)
    placement_deg: float = within(15.0, 0, 180)
    camera_delay_steps: int = within(0, 0, 5)
    object_scale: float = within(1.0, 0.5, 1.8)
    object_rgb: list[float] = within([0.85, 0.2, 0.15], 0, 1, length=3)
    demonstrations: int = within(1, 1, 20)
    faults: list[str] = field(default_factory=list, metadata={"choices": FAULTS})
    draw: WorldDraw | None = None
    demonstrated_m: list[float] | None = within(None, length=3)
    marker_mount: list[float] | None = within(None, length=6)
    """Puts the marker on the flange: xyz in metres, then a rotation vector in degrees."""


@dataclass
class ResidualConfig:
    """Limits on x, y, z (metres), turns about x, y, z (radians) and the gripper's opening."""

    limit: list[float] = within([0.05, 0.05, 0.02, 0.0, 0.0, 0.2, 0.0], 0, 1, length=7)


@dataclass
class SteeringConfig:
    """How an agent sees and moves the arm. The limits have the axes of a residual's."""

    guided: bool = True
    limit: list[float] = within([0.06, 0.06, 0.0, 0.0, 0.0, 0.0, 0.0], 0, 1, length=7)
    sees_tool: bool = True


@dataclass
class RayConfig:
    address: str | None = None
    workers: int = within(0, 0, 1024)
    evaluators: int = within(0, 0, 64)
    environments: int = within(16, 1, 1024)
    wait_s: float = within(60.0, 1)


@dataclass
class EvalConfig:
    every: int = within(10, 0)
    every_steps: int = within(5000, 1)
    episodes: int = within(5, 1)
    stop_after: int = within(15, 0)
    final_episodes: int = within(20, 0)


@dataclass
class OfflineConfig:
    batch_size: int = within(256, 1, 1 << 20)
    hidden: list[int] = within([256, 256], 1, 8192)
    joined: int = within(0, 0, 1024)
    discount: float = within(0.99, 0, 1)
    standardise: bool = True
    action_bound: float | None = within(None, 0.01)
    rescore: bool = False
    only_successes: bool = False
    held_out: float = within(0.1, 0, 0.9)
    split: str | None = None
    tasks: list[str] = field(default_factory=list)
    without: list[str] = field(default_factory=list)
    first: int | None = within(None, 1)
    quality: str | None = None
    qualities: dict[str, Any] = field(default_factory=dict)


@dataclass
class LogConfig:
    videos: bool = True
    bag: bool = False
    tensorboard: bool = False
    wandb_project: str | None = None
    wandb_offline: bool = False


@dataclass
class ConsoleConfig:
    """The console always runs where there is an operator. Port 0 takes a free one."""

    always: bool = False
    port: int = within(0, 0, 65535)


@dataclass
class TeleopConfig:
    """Full deflection gives these speeds, before `robot.speed`."""

    speed_m_s: float = within(0.12, 0.005, 0.5)
    turn_rad_s: float = within(0.6, 0, 1.7)
    devices: dict[str, Any] = field(default_factory=dict)


@dataclass
class Config:
    seed: int = within(0, 0)
    episodes: int = within(30, 0)
    run_dir: str | None = None
    demo: str | None = None
    reward_demo: str | None = None
    data: list[str] = field(default_factory=list)
    steps: int = within(10_000, 1)
    method: Plugin = field(default_factory=dict)
    network: str = one_of("mlp", "compositional")
    env: str | None = None
    frame_stack: int = within(1, 1, 32)
    action_repeat: int = within(1, 1, 100)
    pixels: bool = False
    randomise: bool = False
    fork_from: str | None = None
    safety_filter: str | None = None
    graph: bool = True
    operator: bool = False
    device: str = one_of("auto", "cpu", "cuda", "mps")
    task: TaskConfig = field(default_factory=TaskConfig)
    robot: RobotConfig = field(default_factory=RobotConfig)
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    camera: CameraConfig = field(default_factory=CameraConfig)
    calibrate: CalibrateConfig = field(default_factory=CalibrateConfig)
    human: HumanConfig = field(default_factory=HumanConfig)
    sim: SimConfig = field(default_factory=SimConfig)
    base: Plugin = field(default_factory=dict)
    reward: Plugin = field(default_factory=dict)
    residual: ResidualConfig = field(default_factory=ResidualConfig)
    steering: SteeringConfig = field(default_factory=SteeringConfig)
    ray: RayConfig = field(default_factory=RayConfig)
    explorer: Plugin = field(default_factory=dict)
    learner: Plugin = field(default_factory=dict)
    offline: OfflineConfig = field(default_factory=OfflineConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    console: ConsoleConfig = field(default_factory=ConsoleConfig)
    teleop: TeleopConfig = field(default_factory=TeleopConfig)
    log: LogConfig = field(default_factory=LogConfig)

    @property
    def simulated(self) -> bool:
        return self.robot.driver == "sim"

    @property
    def lockstep(self) -> bool:
        """Whether time passes only when the arm is commanded."""
        return self.simulated and not self.sim.realtime

    @property
    def tracked_source(self) -> Plugin:
        """`camera.source`. The simulator has a depth topic just when `sim.depth` is set."""
        if not self.simulated:
            return self.camera.source
        topic = self.camera.source.get("depth_topic") or ALIGNED_DEPTH
        return {**self.camera.source, "depth_topic": topic if self.sim.depth else None}

    @property
    def has_depth(self) -> bool:
        return any(value for key, value in self.tracked_source.items() if key.startswith("depth"))

    @property
    def period_ns(self) -> int:
        return round(1e9 / self.robot.rate_hz)
