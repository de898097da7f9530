"""What a simulated run needs before it starts: its demonstration, and a world that differs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig, Config, SimConfig, WorldDraw
from rl_robot.control.env import RobotEnv
from rl_robot.control.local import LocalHardware
from rl_robot.control.rollout import run_episode
from rl_robot.data.demonstration import STACKED, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.types import Array, Box, Image
from rl_robot.policies.replay import Playback
from rl_robot.sim.scene import nominal_calibration
from rl_robot.sim.script import scripted_actions
from rl_robot.sim.world import World
from rl_robot.vision.depth import DepthTracker
from rl_robot.vision.tracker import Tracker

MAX_DRAWS = 20
TRIALS = 10
CAMERA_SHIFT_M_PER_DEG = 0.01


def set_up(config: Config) -> tuple[Config, Episode, list[Image]]:
    """The settings with this run's world filled in, the scripted demonstration, and its frames."""
    camera = config.camera
    if camera.calibration == CalibrationConfig():
        camera = replace(camera, calibration=nominal_calibration(config.sim.image_size))
    demo, images = _record_demonstration(config)
    demo = demo.with_arrays(**_record_others(config, demo))
    sim = replace(config.sim, demonstrated_m=demo.meta["true_displacement_m"])
    config = replace(config, camera=camera, sim=sim)
    draw = sim.draw or _draw_harmful(config, Demonstration(demo.arrays, config))
    return replace(config, sim=replace(config.sim, draw=draw)), demo, images


def for_user_demonstration(config: Config, demo: Episode) -> Config:
    """The settings with a world drawn once, harmful or not, and the truth that reports need."""
    moved_m = demo.meta.get("true_displacement_m")
    config = replace(
        config, sim=replace(config.sim, draw=draw_world(config), demonstrated_m=moved_m)
    )
    if World(config).frame().image.shape != demo.arrays.get("object_image", np.zeros(0)).shape:
        raise UserError("the demonstration's camera has another size than sim.image_size")
    return config


def draw_world(config: Config) -> WorldDraw:
    """The world in the settings, or else the seed's first draw."""
    return config.sim.draw or _draw(config.sim, generator(config.seed, "world", 0))


def without_errors(config: Config) -> Config:
    sim = replace(config.sim, draw=WorldDraw(), placement_m=0.0, placement_deg=0.0)
    return replace(config, sim=sim)


def _record_demonstration(config: Config) -> tuple[Episode, list[Image]]:
    """The task's script, in the nominal scene."""
    config = _for_script(without_errors(config))
    world = World(config)
    actions = scripted_actions(world, config)
    image, box = world.frame().image, world.camera.object_box()
    hardware = LocalHardware(config, world, Tracker(image, box))
    episode = _play(config, hardware, actions, seed=0)
    if not episode.finished:
        raise UserError(f"the scripted demonstration was stopped: {episode.meta['outcome']}")
    episode = episode.with_arrays(object_image=image, object_box=np.array(box))
    return episode.with_meta(true_displacement_m=world.displacement_m().tolist()), hardware.images


def _record_others(config: Config, demo: Episode) -> dict[str, Array]:
    """The script again from other starts, stacked, for `sim.demonstrations` in all."""
    if config.sim.demonstrations == 1:
        return {}
    config = _for_script(config)
    world, others = World(config), []
    tracker = Tracker(demo["object_image"], Box(*demo["object_box"].tolist()))
    hardware = LocalHardware(config, world, tracker)
    for index in range(1, config.sim.demonstrations):
        seed = derive_seed(config.seed, "demonstration", index)
        world.reset(seed, move_arm=True)
        others.append(_play(config, hardware, scripted_actions(world, config), seed))
        if not others[-1].finished:
            raise UserError(f"a scripted demonstration was stopped: {others[-1].meta['outcome']}")
    keys = STACKED.keys() & demo.arrays.keys()
    return {STACKED[key]: np.stack([other[key] for other in others], 1) for key in sorted(keys)}


def _draw_harmful(config: Config, demo: Demonstration) -> WorldDraw:
    for index in range(MAX_DRAWS):
        draw = _draw(config.sim, generator(config.seed, "world", index))
        if config.sim.tool_error_m == 0 or _is_harmful(_in_lockstep(config, draw), demo):
            break
    return draw


def _draw(sim: SimConfig, rng: np.random.Generator) -> WorldDraw:
    def direction(dimensions: int) -> Array:
        vector = rng.standard_normal(dimensions)
        return vector / np.linalg.norm(vector)

    return WorldDraw(
        (sim.tool_error_m * direction(2)).tolist(),
        (sim.camera_error_deg * direction(3)).tolist(),
        (sim.camera_error_deg * CAMERA_SHIFT_M_PER_DEG * direction(3)).tolist(),
        *(sim.dynamics_range ** rng.uniform(-1, 1, 2)).tolist(),
    )


def _is_harmful(config: Config, demo: Demonstration) -> bool:
    """Whether the demonstration fails when moved to the object's true start, and to its seen one.

    The first leaves out tool errors that do no harm, and the second those that the camera's
    error happens to cancel.
    """
    world = World(config)
    hardware, tracker = LocalHardware(config, world, tracker=None), Tracker(demo.image, demo.box)

    def to_seen_start() -> Array:
        start = demo.path_of(np.array(DepthTracker(tracker, config).locate(world.frame())))
        return demo.actions_from(start)

    def fails(actions: Callable[[], Array], successes_allowed: int) -> bool:
        for trial in range(TRIALS):
            seed = derive_seed(config.seed, "trial", trial)
            world.reset(seed, move_arm=True)
            if _play(config, hardware, actions(), seed).finished and world.succeeded():
                successes_allowed -= 1
            if successes_allowed < 0:
                return False
        return True

    return fails(to_seen_start, 0) and fails(lambda: scripted_actions(world, config), 3)


def _play(config: Config, hardware: LocalHardware, actions: Array, seed: int) -> Episode:
    env = RobotEnv(config, hardware, len(actions))
    env.retreat(0)
    env.begin(seed, checked=False)
    return run_episode(env, Playback(actions), seed)[0]


def _for_script(config: Config) -> Config:
    """A demonstration is shown at full speed, in a world with no errors."""
    return _in_lockstep(replace(config, robot=replace(config.robot, speed=1.0)), WorldDraw())


def _in_lockstep(config: Config, draw: WorldDraw) -> Config:
    return replace(config, sim=replace(config.sim, realtime=False, draw=draw))
