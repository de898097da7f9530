"""A slow, jerky demonstration with pauses, as a person gives it with a gamepad."""

from dataclasses import replace

import numpy as np

from rl_robot.config.compose import compose
from rl_robot.control.env import RobotEnv
from rl_robot.control.local import LocalHardware
from rl_robot.control.rollout import run_episode
from rl_robot.policies.replay import Playback
from rl_robot.sim.scene import nominal_calibration
from rl_robot.sim.world import World
from rl_robot.vision.tracker import Tracker
from rl_robot.workflows.simulation import without_errors

STICK_M_S = 0.12


def by_stick(start, waypoints, rng, rate_hz=10, speed=1.0):
    """(x, y, z, gripper goal) rows: taps of a stick with tremor, pauses, and dithering up high."""
    rows = [np.array([*start, 1.0])]

    def wait(seconds):
        rows.extend([rows[-1]] * round(seconds * rate_hz))

    def go(target, pause_s):
        while (left := np.linalg.norm(target - rows[-1][:3])) > 1e-9:
            step = STICK_M_S * speed / rate_hz * rng.choice([0.4, 1.0])
            begin, count = rows[-1][:3], np.ceil(rng.uniform(0.1, 0.35) * rate_hz)
            for along in np.minimum(step * np.arange(1, count + 1), left):
                tremor = rng.uniform(-4e-4, 4e-4, 3) * (along < left)
                rows.append(np.r_[begin + (target - begin) * along / left + tremor, rows[-1][3]])
            wait(rng.uniform(0, pause_s))

    wait(3)
    for index, (target, gripper) in enumerate(waypoints):
        if gripper != rows[-1][3]:
            rows.append(np.r_[rows[-1][:3], gripper])
            wait(2.5)
        go(target, 0.8)
        for _ in range(3 * (index == 0)):
            go(target + np.r_[rng.uniform(-0.02, 0.02, 2), 0], 0.2)
            go(target, 0.2)
        wait(rng.uniform(0, 2))
    wait(3)
    return np.array(rows)


def play(config, actions):
    world = World(config)
    image, box = world.frame().image, world.camera.object_box()
    env = RobotEnv(config, LocalHardware(config, world, Tracker(image, box)), len(actions))
    env.retreat(0)
    env.begin(0)
    episode = run_episode(env, Playback(actions), 0)[0]
    return episode.with_arrays(object_image=image, object_box=np.array(box)), world.displacement_m()


def show_in_simulation(seed, *words):
    config = without_errors(compose(words))
    calibration = nominal_calibration(config.sim.image_size)
    config = replace(config, camera=replace(config.camera, calibration=calibration))
    world = World(config)
    arm = world.kinematics
    home = arm.forward(arm.home).tool_pose
    origin = np.r_[world.object_start_m[:2], arm.fingertip_m - arm.tool_offset_m[2]]
    waypoints = [(origin + point.offset_m, point.gripper) for point in world.task.script()]
    rng = np.random.default_rng(seed)
    rows = by_stick(home[:3], waypoints, rng, config.robot.rate_hz, config.robot.speed)
    return config, *play(config, np.c_[rows[:, :3], np.tile(home[3:], (len(rows), 1)), rows[:, 3]])
