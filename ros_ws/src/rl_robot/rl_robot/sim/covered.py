"""A task whose object the camera sees only as the episode begins."""

from dm_control import mjcf

from rl_robot.robot.kinematics import Kinematics
from rl_robot.sim.tasks import Pick

LOWERED_M = 0.02
"""How far the tool comes down from home before the cover is drawn."""
HALF_SIDE_M, CLEARANCE_M = 0.2, 0.015


class CoveredPick(Pick):
    """Once the arm sets off, an opaque layer covers the cube and all the table around it.

    The layer stops nothing but light, so a cube that is lifted comes out of it.
    """

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        super().add_object(scene, mass_scale, friction_scale)
        scene.worldbody.add(
            "geom",
            name="cover",
            type="box",
            size=[HALF_SIDE_M, HALF_SIDE_M, 2 * self._half_m[2] + CLEARANCE_M],
            pos=[*self.start_m, 0],
            rgba=[0.62, 0.6, 0.55, 0],
            contype=0,
            conaffinity=0,
        )

    def before_frame(self, physics: mjcf.Physics, kinematics: Kinematics) -> None:
        joints = physics.data.qpos[: len(kinematics.home)]
        home_m, now_m = (kinematics.forward(at).tool_pose[2] for at in (kinematics.home, joints))
        physics.model.ptr.geom("cover").rgba[3] = home_m - now_m > LOWERED_M
