from dataclasses import replace

import numpy as np
import pytest

from rl_robot.data.demonstration import Demonstration
from rl_robot.data.poses import difference
from rl_robot.sim.tasks import CLOSED
from rl_robot.sim.world import World
from rl_robot.vision.tracker import Tracker
from rl_robot.workflows.simulation import set_up
from tests.sim.worlds import nominal, play_script


def played(task, change, *words):
    config = nominal(f"task={task}", "sim.demonstrated_m=[0,0.1,0]", *words)
    world = World(config)
    script = change(world.task.script())
    world.task.script = lambda: script
    return play_script(world, config, seed=3)


def test_the_pedestal_stays_where_it_is_when_the_cube_starts_elsewhere():
    assert played("place", list, "sim.placement_m=0.03")


def test_a_cube_that_is_still_held_on_the_pedestal_is_not_placed():
    assert not played("place", lambda script: [*script[:6], script[6]._replace(gripper=CLOSED)])


@pytest.mark.parametrize(("turn_deg", "success"), [(48, False), (52, True), (72, False)])
def test_the_box_must_turn_to_within_ten_degrees(turn_deg, success):
    def change(script):
        return [*script[:3], *(point._replace(turn_deg=turn_deg) for point in script[3:])]

    assert played("turn", change, "sim.placement_deg=15") is success


def test_retargeting_turns_the_tool_as_the_box_is_turned_and_the_camera_judges_the_angle():
    config, episode, _ = set_up(nominal("task=turn", "sim.draw={}"))
    demo = Demonstration(episode.arrays, config)
    world = World(replace(config, sim=replace(config.sim, placement_m=0.03, placement_deg=15)))
    tracker = Tracker(demo.image, demo.box)
    for seed in range(8):
        world.reset(seed, move_arm=True)
        start = demo.path_of(np.array(tracker.locate(world.frame().image)))
        yaw_rad = difference(demo.actions_from(start), demo.actions)[-1, 5]
        assert np.degrees(yaw_rad) == pytest.approx(world.object_start_deg, abs=4)
    track = episode["object_track"].copy()
    track[-1, 2] += np.radians(12)
    assert not demo.achieved(track)
