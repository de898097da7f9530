"""The life of a node's process."""

import ctypes
import gc
import json
import os
import pkgutil
import signal
from collections.abc import Sequence

from rl_robot.config.errors import UserError, unknown
from rl_robot.data.files import reserve_stdout
from rl_robot.workflows.job import VARIABLE, Job
from rl_robot.workflows.shared_memory import take_fresh_ports
from rl_robot.workflows.stages import Progress

NODES = {
    "sim": "sim:SimNode",
    "arm": "arm:ArmNode",
    "camera": "camera:CameraNode",
    "policy": "policy:PolicyNode",
    "console": "console:ConsoleNode",
    "teleop": "teleop:TeleopNode",
    "bag_writer": "bag_writer:BagWriterNode",
    "rewarder": "workers:RewarderNode",
    "replay_writer": "workers:ReplayWriterNode",
    "learner": "workers:LearnerNode",
}
LEADERS = {
    "doctor": "doctor:DoctorNode",
    "calibrate": "calibrator:CalibratorNode",
    "play": "listener:ListenerNode",
}
"""The verbs that have a coordinator of their own."""
PR_SET_PDEATHSIG = 1


def run_node(name: str, ros_arguments: Sequence[str], progress: Progress) -> None:
    """Runs one node of the job in the environment, and prints its result if it has one."""
    _die_with_parent()
    for number in (signal.SIGINT, signal.SIGTERM):  # an exception inside an import is a traceback
        signal.signal(number, signal.SIG_DFL)
    if VARIABLE not in os.environ:
        raise UserError("nodes are started by the other commands, or by a launch file")
    job = Job.from_json(os.environ[VARIABLE])
    if name != "sim":  # or MuJoCo loads GLFW, which starts a process of its own
        os.environ["MUJOCO_GL"] = "disable"
    results = reserve_stdout()
    take_fresh_ports()

    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from rl_robot.nodes.shell import interrupt

    arguments = ["rl-robot", *ros_arguments, "--ros-args", "--disable-external-lib-logs"]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    if name in NODES:
        node = pkgutil.resolve_name(f"rl_robot.nodes.{NODES[name]}")(job)
    elif name == "coordinator":
        leader = LEADERS.get(job.verb, "coordinator:CoordinatorNode")
        node = pkgutil.resolve_name(f"rl_robot.nodes.{leader}")(job, progress)
    else:
        raise unknown("node", name, [*NODES, "coordinator"])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    gc.freeze()  # a full collection over all that was imported would cost a control period
    try:
        print(json.dumps(node.run()), file=results, flush=True)
    finally:
        node.close()


def _die_with_parent() -> None:
    """A kill is safe: the arm's last trajectory ends at rest, and every write is atomic."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.environ.get("RL_ROBOT_PARENT", str(os.getppid())) != str(os.getppid()):
        raise KeyboardInterrupt  # it died first
