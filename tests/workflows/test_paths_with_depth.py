"""From rendered depth to paths, rewards and retargeting."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.types import DEPTH
from rl_robot.rewards.base import score
from rl_robot.sim.scene import CAMERA_AT_M
from rl_robot.sim.world import World
from rl_robot.vision.depth import DepthTracker
from rl_robot.vision.tracker import Tracker
from rl_robot.workflows.cameras import check_camera, height_problem
from rl_robot.workflows.simulation import set_up, without_errors
from tests.data.demonstrations import push, settings
from tests.rewards.toy import toy_episode


def with_depth(arrays, depth_m):
    track = arrays["object_track"].copy()
    track[:, DEPTH] = depth_m
    return {**arrays, "object_track": track}


def test_a_cube_slid_along_the_line_of_sight_passes_for_a_lifted_one_only_without_depth():
    config, shown, _ = set_up(without_errors(compose(["task=pick", "sim.depth=true"])))
    demo, world = Demonstration(shown.arrays, config), World(config)
    np.testing.assert_allclose(
        (demo.path[-1] - demo.path[0])[[0, 1, 3]], shown.meta["true_displacement_m"], atol=0.008
    )
    flat = Demonstration(with_depth(shown.arrays, 0), config)
    lifted = world.object_m + (demo.path - demo.path[0])[:, [0, 1, 3]]
    rays = lifted - CAMERA_AT_M
    slid = CAMERA_AT_M + rays * rays[0, 2] / rays[:, 2:]
    tracker, matcher = DepthTracker(Tracker(demo.image, demo.box), config), build(config.reward)

    def scores(positions):
        rows = []
        for position in positions:
            world.object_m[:] = position
            mujoco.mj_forward(world.physics.model.ptr, world.physics.data.ptr)
            rows.append((tracker.update if rows else tracker.locate)(world.frame()))
        return [score(toy_episode(np.array(rows)), one, matcher) for one in (flat, demo)]

    (lifted_flat, lifted_deep), (slid_flat, slid_deep) = scores(lifted), scores(slid)
    assert slid_flat.total_reward == pytest.approx(lifted_flat.total_reward, abs=0.05)
    assert slid_flat.meta["success"] and lifted_flat.meta["success"]
    assert lifted_deep.total_reward > 0.8 and lifted_deep.meta["success"]
    assert slid_deep.total_reward < 0.4 and not slid_deep.meta["success"]


@pytest.mark.parametrize(("depth_m", "rise_m"), [(0.93, 0.05), (1.1, -0.01), (0.3, 0.1)])
def test_the_tool_follows_a_raised_object_but_no_reading_drives_it_down(depth_m, rise_m):
    demo = Demonstration(with_depth(push(), 0.98), settings())
    start = np.array([160, 120, 0, 1, depth_m])
    shift = demo.actions_from(demo.path_of(start)) - demo.actions
    np.testing.assert_allclose(shift[-1, :3], [0, 0, rise_m], atol=1e-9)
    assert bool(height_problem(demo, start)) == (depth_m != 0.93)


def test_paths_with_and_without_depth_are_never_mixed(caplog):
    colour_only = settings()
    deep_camera = replace(colour_only, sim=replace(colour_only.sim, depth=True))
    flat, deep = (Demonstration(with_depth(push(), m), colour_only) for m in (0, 0.98))
    with pytest.raises(UserError, match=r"sim\.depth=true"):
        check_camera(colour_only, deep)
    with pytest.raises(UserError, match="this episode has none"):
        deep.path_of(push()["object_track"])
    with pytest.raises(UserError, match="some do not"):
        Demonstration(with_depth(push(), np.arange(41) > 5), colour_only)
    check_camera(deep_camera, flat)
    assert "depth is not used" in caplog.text
    np.testing.assert_array_equal(flat.path_of(deep.arrays["object_track"]), flat.path)
