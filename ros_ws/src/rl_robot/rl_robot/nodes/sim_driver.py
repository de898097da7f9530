"""The simulated driver's services and gripper action.

They run in a thread, on the ordinary executor: the events executor stalls an action server.
"""

import time
from typing import Any

from control_msgs.action import GripperCommand, ParallelGripperCommand
from controller_manager_msgs.msg import ControllerState
from controller_manager_msgs.srv import ListControllers, SwitchController
from example_interfaces.srv import Trigger
from rclpy.action import ActionServer, GoalResponse
from rclpy.executors import SingleThreadedExecutor

from rl_robot.config.schema import Config
from rl_robot.nodes import names
from rl_robot.nodes.shell import Shell
from rl_robot.robot.models import MODELS
from rl_robot.sim.faults import Faults
from rl_robot.sim.world import World

TOLERANCE_RAD = 0.01
STALL_NS = 1_000_000_000


class SimDriverNode(Shell):
    def __init__(self, config: Config, world: World, faults: Faults) -> None:
        super().__init__("sim_driver", SingleThreadedExecutor(), diagnostics=False)
        self._world, self._faults = world, faults
        self._gripper = MODELS[config.robot.model].gripper_controller
        self._inactive = {"twist_controller"}
        self._loaded = [
            *("joint_state_broadcaster", names.ARM_CONTROLLER, self._gripper),
            *("fault_controller", "twist_controller"),
        ]
        classic = config.sim.distro == "humble" or config.robot.model == "gen3_lite"
        self._kind = GripperCommand if classic else ParallelGripperCommand
        self._goal: Any = None
        self._goal_ns = 0
        self._server = ActionServer(
            self,
            self._kind,
            names.GRIPPER.format(controller=self._gripper),
            self._result,
            goal_callback=self._on_goal,
            handle_accepted_callback=self._on_accepted,
            result_timeout=1,  # finished goals would slow every later one
        )
        self.create_service(ListControllers, names.LIST_CONTROLLERS, self._list)
        self.create_service(SwitchController, names.SWITCH_CONTROLLER, self._switch)
        self.create_service(Trigger, names.RESET_FAULT, self._reset_fault)
        self.create_timer(0.1, self._check_goal)
        self._closing = False
        self._thread = self.spin_in_thread(lambda: self._closing)

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def active(self, controller: str) -> bool:
        return controller not in self._inactive and not self._faults.driver_down(time.time_ns())

    def refusal(self) -> str:
        return "" if self.active(names.ARM_CONTROLLER) else "the controller is not active"

    def _on_goal(self, goal: Any) -> Any:
        position = goal.command.position
        positions = [position] if self._kind is GripperCommand else position
        if len(positions) != 1 or not self.active(self._gripper):
            return GoalResponse.REJECT
        self._world.gripper_goal_rad = positions[0]
        return GoalResponse.ACCEPT

    def _on_accepted(self, goal: Any) -> None:
        old, self._goal, self._goal_ns = self._goal, goal, self._world.now_ns
        if old is not None:
            old.execute(lambda goal: self._result(goal, preempted=True))

    def _check_goal(self) -> None:
        """The driver never updates the gripper's velocity, so any goal "stalls" after a second."""
        if self._goal and (self._reached() or self._world.now_ns - self._goal_ns > STALL_NS):
            goal, self._goal = self._goal, None
            goal.execute()

    def _reached(self) -> bool:
        return abs(self._world.gripper_rad - self._world.gripper_goal_rad) < TOLERANCE_RAD

    def _result(self, goal: Any, *, preempted: bool = False) -> Any:
        goal.abort() if preempted else goal.succeed()
        return self._kind.Result(reached_goal=self._reached(), stalled=not self._reached())

    def _list(self, _: Any, response: Any) -> Any:
        response.controller = [
            ControllerState(name=name, state="active" if self.active(name) else "inactive")
            for name in self._loaded
        ]
        return response

    def _switch(self, request: Any, response: Any) -> Any:
        on, off = set(request.activate_controllers), set(request.deactivate_controllers)
        inactive = (self._inactive | off) - on
        clash = not inactive & {names.ARM_CONTROLLER, "twist_controller"}
        response.ok = (on | off) <= set(self._loaded) and not clash
        if response.ok:
            if self._gripper in off:
                self._world.gripper_goal_rad = self._world.gripper_rad
            self._inactive = inactive
            time.sleep(0.2)  # as long as the real switch blocks writes
        return response

    def _reset_fault(self, _: Any, response: Any) -> Any:
        """A controller left active keeps its old target, which the arm then makes for."""
        self._faults.switch("driver_fault", False, 0)
        time.sleep(0.05)
        response.success = True
        return response
