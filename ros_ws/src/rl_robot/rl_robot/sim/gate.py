"""A task with a fixture that must not be touched."""

from dm_control import mjcf

from rl_robot.sim.tasks import CLOSED, FIXTURE, OPEN, STIFF, Task, Waypoint

GRIPPER_RADIUS_M = 0.0375


class Gate(Task):
    """Lift the cube and carry it 20 cm, to between two posts that stay where they are.

    The demonstration passes 1.5 cm from each.
    """

    CLEARANCE_M, RADIUS_M, HEIGHT_M, AWAY_M, LIFT_M = 0.015, 0.005, 0.22, 0.19, 0.05

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        super().add_object(scene, mass_scale, friction_scale)
        (x_m, y_m), half_m = self.start_m, GRIPPER_RADIUS_M + self.CLEARANCE_M + self.RADIUS_M
        for name, side in (("near", -1), ("far", 1)):
            scene.worldbody.add(
                "geom",
                name=f"{FIXTURE}_{name}",
                type="capsule",
                size=[self.RADIUS_M, self.HEIGHT_M / 2],
                pos=[x_m + side * half_m, y_m + self.AWAY_M, self.HEIGHT_M / 2],
                rgba=[0.25, 0.4, 0.6, 1],
                **STIFF,
            )

    def script(self) -> list[Waypoint]:
        through = (0, self.AWAY_M + 0.01, self.LIFT_M)
        return [
            Waypoint(0.8, (0, 0, 0.08), OPEN),
            Waypoint(1.5, (0, 0, 0.004), OPEN),
            Waypoint(2.6, (0, 0, 0.004), CLOSED),
            Waypoint(3.1, (0, 0, self.LIFT_M), CLOSED),
            Waypoint(4.8, through, CLOSED, fixed=True),
            Waypoint(5.0, through, CLOSED, fixed=True),
        ]
