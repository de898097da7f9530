from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.schema import WorldDraw
from rl_robot.data.joints import Trajectory
from rl_robot.sim.world import World
from rl_robot.workflows.simulation import set_up
from tests.robot.arms import MODELS
from tests.sim.worlds import nominal, play_script

SECOND = 10**9


def pads(world: World) -> tuple[np.ndarray, np.ndarray]:
    """The two pads' centres, and their half sizes."""
    named = world.physics.named
    names = [name for name in named.data.geom_xpos.axes.row.names if name.endswith("_pad")]
    return named.data.geom_xpos[names].copy(), named.model.geom_size[names[0]]


def test_the_gripper_has_the_published_gaps_and_speed() -> None:
    world, heights = World(nominal()), []
    for angle, gap_m in ((0, 0.085), (0.4, 0.0453), (0.8, 0.0002)):
        world.gripper_goal_rad, before = angle, world.gripper_rad
        world.advance(SECOND // 2)
        assert world.gripper_rad - before <= 0.25 + 1e-3
        world.advance(SECOND)
        centres, half = pads(world)
        assert np.linalg.norm(centres[0] - centres[1]) - 2 * half[0] == pytest.approx(
            gap_m, abs=3e-4
        )
        heights.append(centres[0, 2])
    assert heights[0] - heights[-1] == pytest.approx(0.0135, abs=3e-4)


@pytest.mark.parametrize("model", MODELS)
def test_the_fingertips_are_off_by_exactly_the_tool_error(model: str) -> None:
    error = [0.015, -0.02]
    world = World(nominal(f"robot.model={model}", f"sim.draw.tool_error_m={error}"))
    kinematics, world.gripper_goal_rad = world.kinematics, 0.8
    for turn in (0, -0.3):
        target = kinematics.home[None] + turn * np.eye(len(kinematics.home))[[0, -2]].sum(axis=0)
        assert not world.follow(Trajectory(kinematics.names, (SECOND,), target, 0 * target))
        world.advance(2 * SECOND)
        flange = kinematics.forward(np.array(world.reading().position[:-1])).flange
        centres, half = pads(world)
        tips = centres.mean(axis=0) + half[2] * flange[:, 2]
        np.testing.assert_allclose(tips - flange @ [0, 0, 0.163, 1], [*error, 0], atol=3e-4)
        np.testing.assert_allclose(world.joints, target[0], atol=1e-3)


def test_readings_have_the_drivers_quirks() -> None:
    world = World(nominal())
    target = world.kinematics.home[None] + 0.2 * np.eye(7)[2]
    world.follow(Trajectory(world.kinematics.names, (SECOND // 2,), target, 0 * target))
    world.advance(SECOND)
    reading = world.reading()
    assert reading.position[2] == pytest.approx(0.2 - np.pi, abs=1e-3)
    assert np.isnan(reading.effort[-1]) and reading.velocity[-1] == 0


def test_the_seed_places_the_object_uniformly_and_fixes_the_frame() -> None:
    world, starts = World(nominal("sim.placement_m=0.03", "sim.placement_deg=15")), []
    for seed in range(300):
        world.reset(seed, move_arm=True)
        pose = world.physics.named.data.qpos["object"]
        yaw = Rotation.from_quat(pose[3:], scalar_first=True).as_rotvec(degrees=True)[2]
        starts.append([*(pose[:2] - world.task.start_m) / 0.03, yaw / 15])
    assert np.abs(starts).max() <= 1
    quartiles = np.quantile(starts, [0, 0.25, 0.5, 0.75, 1], axis=0).T
    np.testing.assert_allclose(quartiles, [[-1, -0.5, 0, 0.5, 1]] * 3, atol=0.15)
    first, second = world.frame().image, world.frame().image
    world.reset(299, move_arm=True)
    assert first.shape == (240, 320, 3) and np.any(first != second)
    np.testing.assert_array_equal(world.frame().image, first)


def test_a_runs_world_is_drawn_at_the_stated_sizes_and_then_kept() -> None:
    config = set_up(nominal("sim.placement_m=0.03", "sim.placement_deg=15"))[0]
    draw = config.sim.draw
    sizes = [
        np.linalg.norm(v) for v in (draw.tool_error_m, draw.camera_turn_deg, draw.camera_shift_m)
    ]
    assert sizes == pytest.approx([0.025, 1, 0.01])
    assert 0.5 <= draw.mass_scale <= 2 and 0.5 <= draw.friction_scale <= 2
    drawn, plain = (
        World(replace(config, sim=replace(config.sim, draw=d))) for d in (draw, WorldDraw())
    )
    for column, scale in (("body_mass", draw.mass_scale), ("geom_friction", draw.friction_scale)):
        now, was = (
            np.ravel(getattr(w.physics.named.model, column)["object"])[0] for w in (drawn, plain)
        )
        assert now == pytest.approx(scale * was)
    cameras = [w.physics.named.data.cam_xmat["camera"].reshape(3, 3) for w in (drawn, plain)]
    assert Rotation.from_matrix(cameras[0] @ cameras[1].T).magnitude() == pytest.approx(
        np.radians(1)
    )
    assert sum(play_script(drawn, config, seed) for seed in range(10)) <= 3
    assert set_up(replace(config, seed=5))[0].sim.draw == draw
