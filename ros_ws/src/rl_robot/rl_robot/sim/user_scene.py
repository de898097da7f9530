"""A task on the user's own MJCF scene."""

from dm_control import mjcf

from rl_robot.config.errors import UserError
from rl_robot.config.schema import SimConfig
from rl_robot.sim.tasks import Task, Waypoint, object_in


class UserScene(Task):
    """The file holds what stands on the table, in the arm's base frame. Without one, the cube.

    Its body named `object` has a free joint, and is the one placed at each reset.
    """

    def __init__(self, sim: SimConfig, path: str) -> None:
        super().__init__(sim)
        self._path = path

    def add_object(self, scene: mjcf.RootElement, mass_scale: float, friction_scale: float) -> None:
        if not self._path:
            return super().add_object(scene, mass_scale, friction_scale)
        try:
            model = mjcf.from_path(self._path)
            mjcf.Physics.from_mjcf_model(model)
        except Exception as error:  # from the file system, the XML parser, dm_control or MuJoCo
            raise UserError(f"cannot use the scene {self._path}: {error}") from error
        body = object_in(model, self._path)
        if model.compiler.angle == "radian" or model.compiler.eulerseq not in (None, "XYZ"):
            raise UserError(f"{self._path} must give its angles in degrees, with eulerseq XYZ")
        if model.actuator.all_children():
            raise UserError(f"{self._path} may hold no actuators: the arm is added to it")
        for setting in (model.option, model.visual):  # the simulator's own are tuned to the arm
            setting.remove()
        try:
            scene.include_copy(model)
        except ValueError as error:  # a name or a setting that the table's model has too
            raise UserError(f"cannot put the scene {self._path} on the table: {error}") from error
        physics = mjcf.Physics.from_mjcf_model(model)
        for original, geom in zip(body.geom, scene.find("body", "object").geom, strict=True):
            geom.friction = physics.bind(original).friction * [friction_scale, 1, 1]
            geom.priority = 1
        compiled, copy = physics.bind(body), scene.find("body", "object")
        if copy.inertial is not None:
            copy.inertial.remove()
        copy.add(
            "inertial",
            pos=compiled.ipos,
            quat=compiled.iquat,
            mass=compiled.mass * mass_scale,
            diaginertia=compiled.inertia * mass_scale,
        )

    def script(self) -> list[Waypoint]:
        raise UserError("this task has no scripted demonstration: record one, and give demo=PATH")
