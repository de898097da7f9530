"""A task's waypoints as one action for each control step."""

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.poses import displaced
from rl_robot.data.types import Array
from rl_robot.sim.world import World


def scripted_actions(world: World, config: Config) -> Array:
    """(T, 8). It reads where the object truly starts, so it only ever makes demonstrations."""
    kinematics, rate_hz = world.kinematics, config.robot.rate_hz / config.robot.speed
    home = kinematics.forward(kinematics.home).tool_pose
    table_m = kinematics.fingertip_m - kinematics.tool_offset_m[2]
    offset, time_s, actions = np.zeros(6), 0.0, []
    script = world.task.script()
    times_s = [waypoint.time_s for waypoint in script]
    if not script or np.diff(times_s, prepend=0).min() <= 0:
        raise UserError(f"the task's script needs times that increase from 0, not {times_s}")
    for waypoint in script:
        start_m = world.task.start_m if waypoint.fixed else world.object_start_m[:2]
        yaw_deg = 0 if waypoint.turn_deg is None else world.object_start_deg + waypoint.turn_deg
        shift_m = np.add([*start_m, table_m], waypoint.offset_m) - home[:3]
        target = np.array([*shift_m, 0, 0, np.radians(yaw_deg)])
        steps = round(waypoint.time_s * rate_hz) - round(time_s * rate_hz)
        for share in np.arange(1, steps + 1) / steps:
            eased = share**2 * (3 - 2 * share)
            actions.append([*displaced(home, offset + eased * (target - offset)), waypoint.gripper])
        offset, time_s = target, waypoint.time_s
    return np.array(actions)
