"""A run's demonstration and the settings that follow from it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from rl_robot.config.compose import to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.reading import read_settings
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode, video_path
from rl_robot.data.files import write_atomically
from rl_robot.data.formats.keypoints import holds_keypoints
from rl_robot.data.types import Image
from rl_robot.nets.pretrained import DETECTOR, SEGMENTER
from rl_robot.policies.bundle import Bundle, played
from rl_robot.robot.preview import check_home, check_path
from rl_robot.runs.folder import RunFolder
from rl_robot.vision.features import try_encoder
from rl_robot.vision.video import write_video
from rl_robot.workflows.cameras import check_camera
from rl_robot.workflows.demos import CONVERTED, read_demonstration, rewarded
from rl_robot.workflows.effort import with_effort_limits
from rl_robot.workflows.rescoring import rescored_demo

Parts = tuple[Config, Episode, list[Image]]

_log = logging.getLogger(__name__)


def create(config: Config, folder: RunFolder) -> Parts:
    """For a new run: the user's demonstration, or the task's scripted one with its frames."""
    if len(Dataset(folder.root)):
        raise UserError(f"{folder.root} holds episodes but no config.yaml; choose another run_dir")
    if config.demo is None and not config.simulated:
        raise UserError("a real arm needs demo=FILE, a demonstration recorded on it")
    config = replace(config, demo=_whole(config.demo), reward_demo=_whole(config.reward_demo))
    by_person = config.reward_demo or (config.demo and holds_keypoints(Path(config.demo)))
    if config.camera.rescore and by_person:
        raise UserError("camera.rescore needs a demonstration by the robot, not a person's video")
    if config.demo is None:
        from rl_robot.workflows import simulation

        shown_m = config.sim.demonstrated_m
        config, demo, images = simulation.set_up(config)
        if config.reward_demo is not None:  # the script's truth is not the video's
            config = replace(config, sim=replace(config.sim, demonstrated_m=shown_m))
        demo = rewarded(rescored_demo(demo, folder.demo, config, images), config)
        check_path(config, Demonstration(demo.arrays, config))
        return config, demo, images
    path = Path(config.demo)
    if config.reward_demo is not None and holds_keypoints(path):
        raise UserError(f"the video in {path} gives the reward; leave out reward_demo")
    config = _with_camera(config, path)
    demo = rewarded(read_demonstration(path, config, rescore=True), config)
    config = _fitted_to(demo, config)
    checked = Demonstration(demo.arrays, config)
    check_camera(config, checked)
    check_path(config, checked)
    if not checked.plane.calibrated:
        _log.warning(
            "there is no camera calibration, so the demonstration is not retargeted: "
            "start the object where it was shown, or run 'rl-robot calibrate'"
        )
    return with_effort_limits(config, path, checked), demo, []


def load(config: Config, folder: RunFolder) -> Parts:
    """For a resume."""
    dataset, demo = Dataset(folder.root), Episode.load(folder.demo)
    for index, path in enumerate(dataset.paths()):
        if path != dataset.path(index):
            raise UserError(f"cannot resume: {dataset.path(index)} is missing")
    was = structure(Config, read_settings(folder.config))
    if config.demo is not None and _whole(config.demo) != was.demo:
        named = Path(config.demo).expanduser()
        if holds_keypoints(named) or not np.array_equal(
            read_demonstration(named, config)["action"], demo["action"]
        ):
            raise UserError(f"this run was made with another demonstration than demo={named}")
    if (_whole(config.reward_demo), config.human) != (was.reward_demo, was.human):
        raise UserError("a resume keeps the run's reward_demo and human settings; leave them out")
    config = replace(config, demo=was.demo, reward_demo=was.reward_demo)
    checked = Demonstration(demo.arrays, config)
    check_camera(config, checked)
    _check_paths(config, checked)
    return with_effort_limits(config, folder.demo, checked), demo, []


def save(config: Config, folder: RunFolder, demo: Episode | None, images: list[Image]) -> None:
    """A set-up that was killed may have left this very demonstration. Any other is the user's."""
    if demo is not None:
        content = demo.with_meta(encoder=config.camera.encoder).to_bytes()
        if folder.demo.exists() and folder.demo.read_bytes() != content:
            raise UserError(f"{folder.root} holds a {folder.demo.name}; choose another run_dir")
        write_atomically(folder.demo, content)
    if images:
        write_video(video_path(folder.demo), images, config.robot.rate_hz)
    write_atomically(folder.config, to_yaml(config).encode())  # last: it marks the run as set up


def for_replay(config: Config, path: Path) -> Config:
    """A replay measures efforts, so only the rated ones limit it. Its world has no errors."""
    config = replace(config, safety=replace(config.safety, effort_min_nm=None, effort_max_nm=None))
    if config.simulated:
        from rl_robot.workflows.simulation import without_errors

        config = without_errors(config)
    config = _with_camera(config, path)
    demo = read_demonstration(path, config)
    check_camera(config, Demonstration(demo.arrays, config))
    if holds_keypoints(path):
        demo.save(path / CONVERTED)
    return _fitted_to(demo, config)


def for_driving(config: Config) -> Config:
    check_home(config)
    for model in (DETECTOR, SEGMENTER) if config.task.object else ():
        model.folder()  # the nodes' own network may be loopback
    try_encoder(config)
    if config.simulated:
        from rl_robot.sim.world import World

        World(config)  # a mistake in the user's scene shows before any node starts
    return config


def for_acting(config: Config, bundle: Bundle, demo_path: Path) -> Config:
    """Refuses a bundle that does not fit, and adds the thresholds of a later replay."""
    from rl_robot.policies.assembly import Policies

    demo = Demonstration(bundle.demo, config)
    if config.simulated and demo.image.shape[1::-1] != tuple(config.sim.image_size):
        raise UserError("the policy's camera has another size than sim.image_size")
    Policies(config, demo).for_episode(bundle.weights, 0, 0, explore=False)
    config = with_effort_limits(config, demo_path, demo) if demo_path.is_file() else config
    check_camera(config, demo)
    _check_paths(config, demo)
    if not config.simulated and config.safety.effort_max_nm is None:
        raise UserError("a real arm needs safety.effort_min_nm and effort_max_nm, from a replay")
    return config


def try_plugins(config: Config, episode: Episode) -> None:
    """Builds and uses each plug-in once, so that a wrong value fails before any node starts."""
    from rl_robot.policies.assembly import Policies
    from rl_robot.rewards.base import score
    from rl_robot.runs.checkpoints import check_storable
    from rl_robot.workflows.learning import new_learner, weights_of

    demo = Demonstration(episode.arrays, config)
    try:
        learner, policies = new_learner(config, demo), Policies(config, demo)
        check_storable(learner.state_dict())
        policies.for_episode(weights_of(learner), 0, 0, explore=False)
        policies.noise(0, 0)  # which no episode needs until the search has ended
        score(episode, demo, build(config.reward))
    except (ArithmeticError, RuntimeError, ValueError) as error:
        raise UserError(
            f"the base, reward, explorer or learner refuses its settings: {error}"
        ) from error


def with_home(config: Config, demo: Episode) -> Config:
    """Home is where the demonstration begins, unless the user says otherwise."""
    if config.robot.home_deg is not None or not np.size(demo.arrays.get("joint_position", ())):
        return config
    home = np.degrees(demo["joint_position"][0]).round(6).tolist()
    return replace(config, robot=replace(config.robot, home_deg=home))


def _check_paths(config: Config, demo: Demonstration) -> None:
    for one in dict.fromkeys([demo, played(demo)]):
        check_path(config, one)


def _whole(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().resolve())


def _with_camera(config: Config, demo: Path) -> Config:
    """A person's demonstration needs a calibration, which the simulator's camera comes with."""
    if not config.simulated or not holds_keypoints(demo) or config.camera.calibration.pose:
        return config
    from rl_robot.sim.scene import nominal_calibration

    calibration = nominal_calibration(config.sim.image_size)
    return replace(config, camera=replace(config.camera, calibration=calibration))


def _fitted_to(demo: Episode, config: Config) -> Config:
    config = with_home(config, demo)
    if config.simulated:
        from rl_robot.workflows import simulation

        config = simulation.for_user_demonstration(config, demo)
    return config
