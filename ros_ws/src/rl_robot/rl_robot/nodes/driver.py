"""The client side of Kinova's driver: its gripper action, its controllers and its faults."""

from collections.abc import Callable
from typing import Any

from control_msgs.action import GripperCommand, ParallelGripperCommand
from controller_manager_msgs.srv import ListControllers, SwitchController
from example_interfaces.srv import Trigger
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from trajectory_msgs.msg import JointTrajectory

from rl_robot.config.schema import RobotConfig
from rl_robot.data.joints import Trajectory
from rl_robot.nodes import names
from rl_robot.nodes.convert import trajectory_message
from rl_robot.nodes.shell import Shell
from rl_robot.robot.models import MODELS

ACTIONS = {"parallel": ParallelGripperCommand, "classic": GripperCommand}
ANSWER_S = 1.0
RESET_S = 4.0


class GraphDriver:
    """`Driver` across the ROS graph."""

    def __init__(self, shell: Shell, robot: RobotConfig) -> None:
        gripper, self._controllers = Gripper(shell, robot), Controllers(robot)
        self.grip, self.gripper_problem = gripper.send, gripper.problem
        self.recover = self._controllers.recover
        self._trajectories = shell.create_publisher(JointTrajectory, names.TRAJECTORY, 5)

    def follow(self, trajectory: Trajectory) -> None:
        self._trajectories.publish(trajectory_message(trajectory))

    def problem(self, *, ask_controllers: bool) -> str:
        if not self._trajectories.get_subscription_count():
            return f"nothing listens on {self._trajectories.topic_name}"
        return (self._controllers.problem() if ask_controllers else "") or self.gripper_problem()


class Gripper:
    """The action's type differs between the driver's releases, so it is discovered."""

    def __init__(self, shell: Shell, robot: RobotConfig) -> None:
        self._shell, self._choice, arm = shell, robot.gripper_action, MODELS[robot.model]
        self._joint = robot.joint_prefix + arm.gripper_joint
        self._name = shell.resolve_topic_name(
            names.GRIPPER.format(controller=arm.gripper_controller)
        )
        self._client: Any = None

    def problem(self) -> str:
        if self._client is None:
            offered = self._shell.get_publishers_info_by_topic(f"{self._name}/_action/feedback")
            for choice, kind in ACTIONS.items():
                found = any(f"/{kind.__name__}_" in info.topic_type for info in offered)
                if self._choice == choice or (self._choice == "auto" and found):
                    self._kind, self._client = kind, ActionClient(self._shell, kind, self._name)
        ready = self._client is not None and self._client.server_is_ready()
        return "" if ready else f"no gripper action at {self._name}"

    def send(self, position_rad: float, answered: Callable[[bool], None]) -> None:
        goal = self._kind.Goal()
        if self._kind is GripperCommand:
            goal.command.position = position_rad
        else:
            goal.command.name, goal.command.position = [self._joint], [position_rad]
        future = self._client.send_goal_async(goal)
        future.add_done_callback(lambda done: answered(done.result().accepted))


class Controllers(Shell):
    """Its calls block, on an executor of their own. Use them only while the arm stands still."""

    def __init__(self, robot: RobotConfig) -> None:
        super().__init__("arm_controllers", SingleThreadedExecutor(), diagnostics=False)
        self._needed = [names.ARM_CONTROLLER, MODELS[robot.model].gripper_controller]
        self._list = self.create_client(ListControllers, names.LIST_CONTROLLERS)
        self._switch = self.create_client(SwitchController, names.SWITCH_CONTROLLER)
        self._reset = self.create_client(Trigger, names.RESET_FAULT)
        self._switched_off = False

    def problem(self) -> str:
        if (answer := self._call(self._list, ListControllers.Request())) is None:
            return f"no answer from {self._list.srv_name}; is the driver running?"
        states = {controller.name: controller.state for controller in answer.controller}
        for name in self._needed:
            if states.get(name) != "active" and not (self._switched_off and name in states):
                return f"the controller {name} is {states.get(name, 'not loaded')}"
        return ""

    def recover(self, *, faulted: bool) -> str:
        """Clears a fault with the controllers off, since a live one would resume its old target."""
        strict = SwitchController.Request.STRICT
        if faulted:
            if not self._switched_off:
                off = SwitchController.Request(
                    deactivate_controllers=self._needed, strictness=strict
                )
                if not getattr(self._call(self._switch, off, RESET_S), "ok", False):
                    return "the controllers could not be switched off, so the fault was left"
                self._switched_off = True
            if not getattr(self._call(self._reset, Trigger.Request(), RESET_S), "success", False):
                return "the driver's fault could not be cleared"
        if self._switched_off:
            on = SwitchController.Request(activate_controllers=self._needed, strictness=strict)
            if not getattr(self._call(self._switch, on, RESET_S), "ok", False):
                return "the controllers could not be switched on again"
            self._switched_off = False
        return ""

    def _call(self, client: Any, request: Any, timeout_s: float = ANSWER_S) -> Any:
        if not client.service_is_ready():
            return None
        future = client.call_async(request)
        self.spin_until(future.done, timeout_s)
        client.remove_pending_request(future)
        return future.result()
