"""The simulated hardware: an arm behind its driver, an object, and a camera."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config, WorldDraw
from rl_robot.data.joints import JointReading, Trajectory
from rl_robot.data.seeds import generator
from rl_robot.data.types import Array, Frame
from rl_robot.robot.kinematics import Kinematics
from rl_robot.robot.models import GRIPPER_CLOSED_RAD
from rl_robot.sim.camera import Camera
from rl_robot.sim.contacts import Contacts
from rl_robot.sim.scene import LEAD_S, build_physics
from rl_robot.sim.tasks import Ending, Task
from rl_robot.sim.trajectory_controller import TrajectoryController, wrapped

GRIPPER_JOINTS = 4
GRIPPER_SPEED_RAD_S = 0.5
GRIPPER_LEAD_RAD = 0.1
"""How far the gripper's set point runs ahead of blocked fingers, which is past full force."""


class World:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.task: Task = build(config.task.scene, config.sim)
        if not isinstance(self.task, Task):
            raise UserError(f"task.scene of '{config.task.name}' is not a rl_robot.sim.tasks.Task")
        self.kinematics = Kinematics(config.robot)
        self.physics = build_physics(config, self.task, config.sim.draw or WorldDraw())
        self._model, self._data = self.physics.model.ptr, self.physics.data.ptr
        self._joints = len(self.kinematics.names)
        first = self._model.jnt_qposadr[self._model.body("object").jntadr[0]]
        self._object = slice(first, first + 7)
        self.step_ns = round(self._model.opt.timestep * 1e9)
        frames_a_step = 1 if config.lockstep else config.sim.camera_rate_hz / config.robot.rate_hz
        delay_frames = round(config.sim.camera_delay_steps * frames_a_step)
        self.camera = Camera(self.physics, config.sim, delay_frames)
        self.controller = TrajectoryController(self.kinematics, config.sim.distro)
        self.contacts = Contacts(self._model, self._data)
        self.now_ns = 0
        self.gripper_goal_rad = 0.0
        self.frozen = False
        """While true, as in a fault, the driver passes no command on to the arm or the gripper."""
        self.reset(0, move_arm=True)

    def reset(self, seed: int, *, move_arm: bool) -> None:
        """Places the object. With `move_arm`, the arm is put at home and no history remains."""
        data, sim = self._data, self._config.sim
        if move_arm:
            mujoco.mj_resetData(self._model, data)
            data.qpos[: self._joints] = data.ctrl[:-1] = self.kinematics.home
            self.controller.hold(self.kinematics.home)
            self.gripper_goal_rad = 0.0
            self.now_ns += 10**9
        x, y, turn = generator(seed, "placement").uniform(-1, 1, 3)
        nominal = self._model.qpos0[self._object]
        self.object_start_m = nominal[:3] + sim.placement_m * np.array([x, y, 0])
        self.object_start_deg = turn * sim.placement_deg
        yaw = Rotation.from_euler("z", self.object_start_deg, degrees=True)
        self._placed = turned = yaw * Rotation.from_quat(nominal[3:], scalar_first=True)
        scene = slice(self._joints + GRIPPER_JOINTS, None)
        data.qpos[scene], data.qvel[scene] = self._model.qpos0[scene], 0
        data.qpos[self._object] = [*self.object_start_m, *turned.as_quat(scalar_first=True)]
        mujoco.mj_forward(self._model, data)
        self.contacts.times_ns.clear()
        self.camera.reset(generator(seed, "pixel noise"))

    def follow(self, trajectory: Trajectory, start_ns: int = 0) -> str:
        """Starts a trajectory, at once if `start_ns` is 0. Returns why it was rejected, or ""."""
        start_ns = start_ns or self.now_ns
        rejection = self.controller.rejection(trajectory, start_ns, self.now_ns)
        if not rejection:
            self.controller.follow(
                trajectory, start_ns, self.joints, self._data.qvel[: self._joints]
            )
        return rejection

    def advance(self, duration_ns: int) -> None:
        """Steps the physics, for the whole number of its steps nearest to the duration."""
        model, data, steps = self._model, self._data, round(duration_ns / self.step_ns)
        times_ns = self.now_ns + self.step_ns * np.arange(1, steps + 1)
        positions, velocities = self.controller.sample(times_ns)
        reach = GRIPPER_SPEED_RAD_S * (times_ns - self.now_ns) / 1e9
        control, fingers = data.ctrl, self.gripper_rad
        setpoint = min(control[-1], fingers + GRIPPER_LEAD_RAD)
        goal = min(max(self.gripper_goal_rad, 0.0), GRIPPER_CLOSED_RAD)
        gripper = setpoint + np.clip(goal - setpoint, -reach, reach)
        touched = False
        for row in np.column_stack([positions + LEAD_S * velocities, gripper]):
            if not self.frozen:
                control[:] = row
            mujoco.mj_step(model, data)
            touched = touched or self.contacts.touching()
        self.now_ns += steps * self.step_ns
        if touched:
            self.contacts.times_ns.append(self.now_ns)

    @property
    def joints(self) -> Array:
        return np.array(self._data.qpos[: self._joints])

    @property
    def gripper_rad(self) -> float:
        return float(self._data.qpos[self._joints])

    def reading(self) -> JointReading:
        """As Kinova's driver reports: wrapped angles, and no gripper effort or velocity."""
        data, count = self._data, self._joints
        return JointReading(
            self.now_ns,
            [*self.kinematics.names, self.kinematics.gripper_name],
            wrapped(data.qpos[: count + 1]).tolist(),
            [*data.qfrc_actuator[:count].tolist(), np.nan],
            [*data.qvel[:count].tolist(), 0.0],
        )

    def frame(self) -> Frame:
        self.task.before_frame(self.physics, self.kinematics)
        image, depth_mm = self.camera.capture()
        return Frame(image, self.now_ns, depth_mm)

    @property
    def object_m(self) -> Array:
        """Ground truth: where the object is. Writing to it moves the object."""
        return np.asarray(self._data.qpos[self._object][:3])

    def displacement_m(self) -> Array:
        """Ground truth: from the object's start, or its nominal one where the goal stays put."""
        nominal_m, fixed = self._model.qpos0[self._object][:3], self._config.task.goal == "world"
        return np.array(self.object_m - (nominal_m if fixed else self.object_start_m))

    def ending(self) -> Ending:
        """Ground truth."""
        model, data = self._model, self._data
        body = model.body("object")
        now = Rotation.from_quat(data.qpos[self._object][3:], scalar_first=True)
        own = model.geom_bodyid[data.contact.geom] == body.id
        return Ending(
            self.displacement_m(),
            float((now * self._placed.inv()).as_rotvec(degrees=True)[2]),
            float(np.linalg.norm(data.qvel[body.dofadr[0] :][:3])),
            {model.geom(geom).name for geom in data.contact.geom[own[:, ::-1] & ~own]},
        )

    def succeeded(self) -> bool:
        """Ground truth, for reports only."""
        if self._config.sim.demonstrated_m is None:
            return False
        demonstrated = np.array(self._config.sim.demonstrated_m)
        return self.task.succeeded(self.ending(), demonstrated, self._config.task)
