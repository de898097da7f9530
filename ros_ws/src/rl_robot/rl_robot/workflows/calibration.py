"""`calibrate`, outside the graph: its job, an imported transform, and the file that results."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.reading import read_settings
from rl_robot.config.schema import CalibrationConfig, Config
from rl_robot.data.files import write_atomically
from rl_robot.data.plane import camera_matrix, undistort
from rl_robot.data.poses import difference
from rl_robot.data.seeds import generator
from rl_robot.data.types import Array
from rl_robot.vision.board import lens_from_board
from rl_robot.vision.marker import Marker
from rl_robot.vision.transform_file import read_transform
from rl_robot.workflows.job import Job
from rl_robot.workflows.prepare import checked_config
from rl_robot.workflows.stages import Progress

OUR_KEYS = {"camera": ["calibration"], "sim": ["draw"]}


def calibration_job(
    words: Sequence[str], to: Path, board: Path | None, transform: Path | None, frame: str | None
) -> Job:
    """Its options are `lens` and `pose`, where they are known already, and `lens_source`."""
    config = checked_config(words, None)
    _check_destination(to, simulated=config.simulated and not transform)
    pose = read_transform(transform, frame).tolist() if transform else None
    lens, source = _given_lens(config, board)
    if lens is None and "topic" not in config.camera.source:
        raise UserError("this camera has no camera_info; film the --board and give --intrinsics")
    if pose is None:
        from rl_robot.workflows.calibration_poses import PosePlanner

        Marker(config.calibrate), PosePlanner(config)  # each refuses bad settings
    if config.simulated and not (lens and pose):
        config = _with_world(config)
    options = {"lens": lens and asdict(lens), "lens_source": source, "pose": pose}
    return Job("calibrate", config, options=options)


def calibrate_locally(job: Job, progress: Progress) -> dict[str, Any]:
    """`graph=false`: the same survey, around the simulator in this process."""
    from rl_robot.control.hardware import Fault
    from rl_robot.control.local import LocalHardware
    from rl_robot.sim.world import World
    from rl_robot.workflows.calibration_survey import Survey

    lens = given_lens(job) or job.config.camera.calibration
    if job.options["pose"]:
        return imported(job, lens)
    world = World(job.config)
    hardware = LocalHardware(job.config, world, tracker=None)
    frames = range(job.config.sim.camera_delay_steps + 1)  # nothing is rendered on the way
    survey = Survey(job.config, lens, hardware, lambda _: [world.frame() for _ in frames][-1].image)
    try:
        survey.collect(survey.grip(hardware.reset_scene(job.config.seed)), progress)
    except Fault as fault:
        raise UserError(f"the calibration was stopped: {fault}") from fault
    return survey.result()


def given_lens(job: Job) -> CalibrationConfig | None:
    return CalibrationConfig(**job.options["lens"]) if job.options["lens"] else None


def imported(job: Job, lens: CalibrationConfig) -> dict[str, Any]:
    """Nothing measures an imported pose, but the usual mistakes turn the camera away."""
    pose, safety = np.array(job.options["pose"]), job.config.safety
    if safety.workspace_min_m and safety.workspace_max_m:
        shares = np.indices((9, 9, 9)).reshape(3, -1).T / 8
        points = (1 - shares) * safety.workspace_min_m + shares * safety.workspace_max_m
        if not _any_in_view(lens, pose, points):
            raise UserError(
                "by that transform the camera sees none of the workspace; it must be the camera's "
                "pose in the base, not the reverse, with the right --frame and a quaternion in xyzw"
            )
    return {"calibration": asdict(replace(lens, pose=pose.tolist()))}


def save(job: Job, result: dict[str, Any], to: Path) -> dict[str, Any]:
    """Writes the settings file. Returns the result, with its errors where the truth is known."""
    config, calibration = job.config, result["calibration"]
    settings = {"camera": {"calibration": calibration}}
    result = {**result, "file": str(to), "intrinsics_from": job.options["lens_source"]}
    how = "imported"
    if not job.options["pose"]:
        how = f"{result['poses']} poses, held-out error {result['held_out_error_mm']:.2f} mm"
        if config.simulated and config.sim.draw:
            from rl_robot.sim.scene import true_camera_pose

            settings["sim"] = {"draw": asdict(config.sim.draw)}
            error = difference(np.array(calibration["pose"]), true_camera_pose(config))
            result["position_error_m"] = float(np.linalg.norm(error[:3]))
            result["rotation_error_deg"] = float(np.degrees(np.linalg.norm(error[3:])))
    text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
    write_atomically(to, f"# rl-robot calibrate: {how}\n{text}".encode())
    return result


def _given_lens(config: Config, board: Path | None) -> tuple[CalibrationConfig | None, str]:
    if board is not None:
        lens, error_px = lens_from_board(board)
        return lens, f"the board, which fits to {error_px:.2f} px"
    lens = replace(config.camera.calibration, pose=None)
    if lens == CalibrationConfig():
        return None, "the simulator's camera_info" if config.simulated else "camera_info"
    if lens.image_size is None or lens.intrinsics is None:
        raise UserError("give camera.calibration.image_size and intrinsics together")
    undistort(lens, np.zeros(2))  # refuses a wrong number of coefficients
    return lens, "the settings"


def _with_world(config: Config) -> Config:
    """The seed's world, with a marker in the gripper and a camera that knows its own lens."""
    from rl_robot.robot.kinematics import Kinematics
    from rl_robot.sim.marker import draw_mount
    from rl_robot.sim.scene import nominal_calibration
    from rl_robot.workflows.simulation import draw_world

    draw = draw_world(config)
    mount = config.sim.marker_mount or draw_mount(
        config.calibrate.marker_m,
        Kinematics(config.robot).fingertip_m,
        generator(config.seed, "marker"),
    )
    lens = replace(nominal_calibration(config.sim.image_size), pose=None)
    sim = replace(config.sim, draw=draw, marker_mount=mount)
    return replace(config, sim=sim, camera=replace(config.camera, calibration=lens))


def _check_destination(to: Path, *, simulated: bool) -> None:
    """Before the arm moves. An earlier calibration may be replaced, and nothing else."""
    folder = next(parent for parent in to.absolute().parents if parent.exists())
    if to.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"cannot write {to}; --to needs a file in a folder that you may write to")
    if to.exists() and to.stat().st_size:
        earlier = read_settings(to)
        for key, value in earlier.items():
            if not isinstance(value, dict) or list(value) != OUR_KEYS.get(key):
                raise UserError(f"{to} holds other settings under '{key}'; choose another --to")
        if simulated and "sim" not in earlier:  # robot=kinova is easily forgotten
            raise UserError(
                f"{to} was not measured in simulation, so a simulated calibration will not replace "
                "it; add robot=kinova, or choose another --to"
            )


def _any_in_view(lens: CalibrationConfig, pose: Array, points: Array) -> bool:
    seen = Rotation.from_quat(pose[3:]).inv().apply(points - pose[:3]) @ camera_matrix(lens).T
    pixels, depth = seen[:, :2], seen[:, 2:]
    return bool(np.all((pixels > 0) & (pixels < depth * lens.image_size), axis=1).any())
