"""The table bound holds the whole gripper, judged by MuJoCo's distances on its model."""

from dataclasses import replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.resources import resource
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.workspace import lowest_gripper_m
from tests.robot.arms import settings


def test_no_part_of_the_gripper_is_below_its_lowest_point_at_any_tilt_or_opening():
    spec = mujoco.MjSpec.from_file(str(resource("sim", "gripper.xml")))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1])
    model = spec.compile()
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    kinematics = Kinematics(settings().robot)
    home, spare_m = kinematics.forward(kinematics.home), []
    for turn in Rotation.random(2000, random_state=rng):
        model.body("base").pos, model.body("base").quat = [0, 0, 1], turn.as_quat(scalar_first=True)
        data.qpos[:] = rng.choice([0, 0.8, rng.uniform(0, 0.8)])
        mujoco.mj_kinematics(model, data)
        true_m = min(
            mujoco.mj_geomDistance(model, data, 0, g, 2, None) for g in range(1, model.ngeom)
        )
        flange = np.eye(4)
        flange[:3, :3], flange[2, 3] = turn.as_matrix(), 1
        tool = np.array([*(flange @ [*kinematics.tool_offset_m, 1])[:3], *turn.as_quat()])
        posture = replace(home, flange=flange, tool_pose=tool)
        spare_m.append(true_m - lowest_gripper_m(kinematics, posture))
    assert min(spare_m) > -1e-4
    assert np.median(spare_m) < 0.02
