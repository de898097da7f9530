"""The simulator node. It speaks as Kinova's driver and a camera do, quirks and all."""

import logging
import time
from typing import Any

import numpy as np
from example_interfaces.msg import Bool
from rl_msgs.srv import GroundTruth, ProcessEpisode, ResetScene, SetFault
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState
from trajectory_msgs.msg import JointTrajectory

from rl_robot.config.errors import UserError
from rl_robot.data.episode import Episode
from rl_robot.data.types import Frame
from rl_robot.nodes import convert, names
from rl_robot.nodes.shell import Shell
from rl_robot.nodes.sim_driver import SimDriverNode
from rl_robot.sim.faults import Faults
from rl_robot.sim.hand import MISPLACED_M, Hand
from rl_robot.sim.world import World
from rl_robot.workflows.job import Job

CYCLE_NS = 1_000_000
SLOW_CYCLES = 10
"""The clock and the fault flag go out once in so many cycles."""
REPEAT_S = 0.25

_log = logging.getLogger(__name__)


class SimNode(Shell):
    """In lockstep each trajectory advances one control period; otherwise the wall clock does."""

    def __init__(self, job: Job) -> None:
        self._config = config = job.config
        self._world, self._faults = World(config), Faults(config.seed)
        super().__init__("sim")
        self._driver = SimDriverNode(config, self._world, self._faults)
        self._world.now_ns = self._cycle_ns = self._frame_ns = time.time_ns()
        for fault in config.sim.faults:
            self._faults.switch(fault, True, self._world.now_ns)
        self._hand = Hand(self._world.physics) if config.sim.reset == "manual" else None
        self._seed: int | None = None
        self._sent: list[tuple[Any, Any]] = []
        self._sent_s = 0.0
        self._state: JointState | None = None
        topic = config.camera.source["topic"]
        self._joints = self.create_publisher(JointState, names.JOINT_STATES, 5)
        kind = convert.image_kind(topic)
        self._encode = convert.image_message if kind is Image else convert.compressed_message
        self._images = self.create_publisher(kind, topic, 2)
        self._infos = self.create_publisher(CameraInfo, names.camera_info(topic), 2)
        if config.has_depth:
            self._depths = self.create_publisher(Image, config.tracked_source["depth_topic"], 2)
        self._clocks = self.create_publisher(Clock, names.CLOCK, 1)
        self._flags = self.create_publisher(Bool, names.DRIVER_FAULT, 1)
        self.create_subscription(JointTrajectory, names.TRAJECTORY, self._on_trajectory, 5)
        self.serve(ResetScene, names.RESET_SCENE, self._reset)
        self.serve(GroundTruth, names.GROUND_TRUTH, self._truth)
        self.serve(ProcessEpisode, names.MARK_CONTACTS, self._mark)
        self.create_service(SetFault, names.SET_FAULT, self._set_fault)
        if config.lockstep:
            self.create_timer(REPEAT_S, self._repeat)
        else:
            self.create_timer(CYCLE_NS / 1e9, self._cycle)

    def close(self) -> None:
        self._driver.close()

    def _on_trajectory(self, message: JointTrajectory) -> None:
        if self._config.lockstep and self._seed is None:
            return  # it was meant for the simulator that ran before this one
        try:
            trajectory = convert.trajectory_of(message)
            start_ns = convert.to_ns(message.header.stamp)
            rejection = self._driver.refusal() or self._world.follow(trajectory, start_ns)
        except ValueError as error:
            rejection = str(error)
        if rejection:  # as on the real topic, the sender is not told
            _log.warning(f"the simulated driver rejected a trajectory: {rejection}")
        if self._config.lockstep:
            self._world.advance(self._config.period_ns)
            self._publish_step()

    def _reset(self, request: Any) -> dict[str, Any]:
        self._seed = request.seed
        self._world.reset(request.seed, move_arm=self._config.lockstep)
        if self._config.lockstep:
            self._publish_step()
        if self._hand:
            self._hand.reach(self._world.now_ns)
            self._world.object_m[:] += np.multiply(MISPLACED_M, "misplaced" in self._faults)
        return {"stamp": convert.to_time(self._world.now_ns + (not self._config.lockstep))}

    def _truth(self, request: Any) -> dict[str, Any]:
        known, moved_m = request.seed == self._seed, self._world.displacement_m()
        return {"known": known, "success": self._world.succeeded(), "displacement": moved_m}

    def _mark(self, request: Any) -> dict[str, Any]:
        episode = Episode.from_bytes(bytes(request.episode))
        marked = self._world.contacts.marked(episode, episode.meta["start_ns"])
        return {"episode": convert.octets(marked.to_bytes())}

    def _set_fault(self, request: Any, response: Any) -> Any:
        try:
            if self._config.lockstep:
                raise UserError("faults need sim.realtime=true")
            self._faults.switch(request.name, request.active, self._world.now_ns)
        except UserError as error:
            response.error = str(error)
        return response

    def _publish_step(self) -> None:
        self._sent_s = time.monotonic()
        state = convert.joint_state_message(self._world.reading())
        self._joints.publish(state)
        self._sent = [(self._joints, state), *self._publish_frame(self._world.frame())]
        self._publish_clock()

    def _repeat(self) -> None:
        """While time stands still, a node that has just started can still learn the state."""
        if time.monotonic() - self._sent_s > REPEAT_S:
            for publisher, message in self._sent:
                publisher.publish(message)

    def _cycle(self) -> None:
        world, now_ns = self._world, time.time_ns()
        down, faulted = self._faults.driver_down(now_ns), "driver_fault" in self._faults
        if steps := (now_ns - world.now_ns) // world.step_ns:
            world.frozen = down or faulted
            if down or not self._driver.active(names.ARM_CONTROLLER):
                world.controller.hold(world.joints)
            if self._hand:
                self._hand.move(now_ns, world.object_m, lingering="hand" in self._faults)
            world.advance(min(steps, 250) * world.step_ns)
            world.now_ns += max(0, steps - 250) * world.step_ns  # what a long stall has lost
            reading = self._faults.reading(world.reading())
            self._state = reading and convert.joint_state_message(reading)
        self._cycle_ns = max(self._cycle_ns, now_ns - 2 * SLOW_CYCLES * CYCLE_NS)
        while self._cycle_ns + CYCLE_NS <= now_ns:  # makes up for the cycles that a frame took
            self._cycle_ns += CYCLE_NS
            if self._state is not None:
                self._state.header.stamp = convert.to_time(self._cycle_ns)
                self._joints.publish(self._state)
            if self._cycle_ns // CYCLE_NS % SLOW_CYCLES == 0 and not down:
                self._flags.publish(Bool(data=faulted))
                self._publish_clock()
        if now_ns >= self._frame_ns:
            self._frame_ns = max(
                self._frame_ns + round(1e9 / self._config.sim.camera_rate_hz), now_ns
            )
            # Stamped once rendered, as a camera's driver stamps a frame that it has read out.
            for frame in self._faults.frames(world.frame()._replace(stamp_ns=time.time_ns())):
                self._publish_frame(frame)

    def _publish_frame(self, frame: Frame) -> list[tuple[Any, Any]]:
        message = self._encode(frame)
        sent = [(self._images, message)]
        if frame.depth_mm is not None:
            sent.append((self._depths, convert.depth_message(frame.depth_mm, message.header)))
        for publisher, each in sent:
            publisher.publish(each)
        if self._infos.get_subscription_count():
            self._infos.publish(
                convert.camera_info_message(message.header, self._config.camera.calibration)
            )
        return sent

    def _publish_clock(self) -> None:
        if self._clocks.get_subscription_count():
            self._clocks.publish(Clock(clock=convert.to_time(self._world.now_ns)))
