"""The folders that `data=` and `base=` name, and the settings that they bring. No torch loads."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import FREE, MEANING, check_same_meaning, meaning, under
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.schema import Config, WorldDraw
from rl_robot.config.structure import structure
from rl_robot.runs.folder import RunFolder

RECORDING = "recording.yaml"
NOT_RECORDED: tuple[str, ...] = ("seed", "base", "reward", "residual", "learner", "robot.speed")
NOT_RECORDED += ("camera.encoder", "camera.rescore", "task.object", "safety_filter")
"""The keys of a run's meaning on which a recorded demonstration does not depend."""
RIG = ("robot", "camera")
ALIKE = ("robot.model", "robot.tool_offset_m", "camera.calibration")
"""Poses and pixels mean the same only under the same values of these."""
ERRORS = ("sim.draw", "sim.tool_error_m", "sim.camera_error_deg", "sim.dynamics_range")
EFFORTS = ("effort_min_nm", "effort_max_nm")


def check_datasets(paths: Sequence[str]) -> None:
    for path in map(Path, paths):
        if not path.exists():
            raise UserError(f"data={path} does not exist")
        if not (path / "episodes").is_dir():
            if RunFolder(path).config.is_file():
                raise UserError(f"the run {path} has no episodes of its own")
            raise UserError(
                f"{path} is not a dataset or a run, for it has no episodes folder; "
                f"make one with 'rl-robot import {path} --to DIR'"
            )


def is_foreign(path: Path) -> bool:
    """Whether it is there, and is neither a dataset nor a run."""
    return path.exists() and not (path / "episodes").is_dir() and not settings_file(path)


def settings_file(folder: Path) -> Path | None:
    return next(filter(Path.is_file, [RunFolder(folder).config, folder / RECORDING]), None)


def made_with(path: Path) -> Settings:
    """What a run, a recording or an import of bags says of its episodes. Others say nothing."""
    if (file := settings_file(path)) is None:
        return {}
    stored = read_settings(file)
    config = structure(Config, stored)
    without = NOT_RECORDED if config.run_dir and file.name == RECORDING else ("seed", "learner")
    if not (config.simulated and "driver" in stored.get("robot", {})):
        return portable(stored, (*without, "sim"))
    settings = portable(stored, without)
    settings.setdefault("sim", {})["draw"] = asdict(config.sim.draw or WorldDraw())
    return settings


def data_defaults(paths: Sequence[str]) -> Settings:
    check_datasets(paths)
    settings = next(filter(None, (made_with(Path(path)) for path in paths)), {})
    if settings.get("steering") == asdict(Config().steering):  # nobody chose it, so a method may
        del settings["steering"]
    return settings


def base_defaults(settings: Settings) -> Settings:
    """A base's task, arm and camera. The new run meets a world of its own."""
    return portable(settings, ("seed", "base", "reward", "residual", "learner", *ERRORS))


def portable(settings: Settings, without: Sequence[str] = ()) -> Settings:
    """The settings that travel with a policy: its meaning, and the effort thresholds."""
    safety = settings.get("safety")
    efforts = {key: safety.get(key) for key in EFFORTS} if isinstance(safety, dict) else {}
    return {**meaning(settings, without), "safety": efforts}


def check_alike(config: Config, source: object, settings: Settings, parts: Sequence[str]) -> None:
    """Refuses a source whose meaning differs, in those parts of the settings that it has."""
    structure(Config, settings)
    robot, task = settings.get("robot", {}), settings.get("task", {})
    allowed = [*FREE, "robot.home_deg", "sim.demonstrated_m", *ERRORS[1:]]
    allowed += ["camera.rescore", "task.object"]
    allowed += ["robot.speed"] * ("speed" not in robot)
    allowed += ["camera.encoder"] * (not settings.get("camera", {}).get("encoder"))
    allowed += ["task"] * (task.get("name") == "own" and "driver" not in robot)
    if not settings.get("camera", {}).get("calibration", {}).get("pose"):
        allowed.append("camera.calibration")
    keys = [key for key in MEANING if under(key, parts) and key.partition(".")[0] in settings]
    check_same_meaning(config, meaning(settings), allowed, keys, (str(source), "this run"))
