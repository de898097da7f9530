"""A job's graph as a ROS 2 launch description.

This runs under ROS's own Python, which may lack our dependencies. So `rl-robot plan` composes
and checks the settings, and only the standard library and `launch` are imported here.
"""

import atexit
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from rl_robot.config.errors import USER_ERROR_STATUS, UserError
from rl_robot.config.resources import resource
from rl_robot.workflows.graph import LEADER, reserve_graph
from rl_robot.workflows.job import Job

DRIVER_ARGUMENTS = {
    "robot_ip": ("", "start Kinova's driver for the arm at this address; needs robot:=kinova"),
    "realsense": ("false", "start the RealSense driver; needs robot:=kinova"),
    "gamepad": ("false", "start the gamepad's driver"),
}
KORTEX = {
    "gen3": ("gen3.launch.py", {"dof": "7", "gripper": "robotiq_2f_85"}),
    "gen3_6dof": ("gen3.launch.py", {"dof": "6", "gripper": "robotiq_2f_85"}),
    "gen3_lite": ("gen3_lite.launch.py", {}),
}
IMPORT_KEYS = ("demo", "object", "topics", "reward", "reward_demo", "human")
SHARED_KEYS = ("task", "robot", "camera", "settings", "config_dir")
"""Of offline training's arguments: those that only the import takes, and those that both do."""


def describe(verb: str) -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in DRIVER_ARGUMENTS.items()
    ]
    if verb != "train":
        arguments.append(DeclareLaunchArgument("path", description=f"the folder to {verb}"))
    return LaunchDescription([*arguments, OpaqueFunction(function=_start, args=[verb])])


def describe_offline() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="a bag, or a folder of them"),
            DeclareLaunchArgument("to", default_value="", description="the dataset; data/BAG"),
            DeclareLaunchArgument("play", default_value="false", description="play it on a graph"),
            OpaqueFunction(function=_start_offline),
        ]
    )


def _start_offline(context: Any) -> list[Any]:
    """No node of the arm's runs, whatever the bag holds."""
    given = dict(context.launch_configurations)
    bag = Path(given.pop("bag")).expanduser()
    verb = "play" if given.pop("play").lower() in ("true", "1") else "import"
    name = bag.resolve().parent.name if bag.name == "bags" else bag.resolve().stem
    data = given.pop("to") or str(Path("data", name))
    given.setdefault("method", "iql" if "demo" in given else "bc")
    words = [(word.lstrip("+").split("=")[0].split(".")[0], word) for word in _words(given)]
    importing = [word for key, word in words if key in (*IMPORT_KEYS, *SHARED_KEYS)]
    training = [word for key, word in words if key not in IMPORT_KEYS]
    offline = _step(["offline", f"data={data}", *training])
    return [_step([verb, str(bag), "--to", data, *importing], offline)]


def _step(words: list[str], then: Any = None) -> Any:
    def on_exit(event: Any, context: Any) -> Any:
        if event.returncode and not context.is_shutdown:
            raise UserError(f"rl-robot {words[0]} failed")  # so that the launch's status says so
        return None if event.returncode else then

    return ExecuteProcess(cmd=[_program(), *words], name=words[0], output="screen", on_exit=on_exit)


def _program() -> str:
    return str(Path(get_package_prefix("rl_robot"), "lib", "rl_robot", "rl-robot"))


def _words(given: dict[str, str]) -> list[str]:
    words = [f"settings={path}" for path in given.get("settings", "").split(",") if path]
    return words + [f"{key}={value}" for key, value in given.items() if key != "settings"]


def _start(context: Any, verb: str) -> list[Any]:
    given = dict(context.launch_configurations)
    drivers = {name: given.pop(name) for name in DRIVER_ARGUMENTS}
    starts_hardware = drivers["robot_ip"] or drivers["realsense"] == "true"
    if starts_hardware and given.get("robot") != "kinova":
        raise UserError("robot_ip and realsense start real drivers, so they need robot:=kinova")
    command = [_program(), "plan", verb, *_words(given)]
    plan = subprocess.run(command, capture_output=True, text=True)
    if plan.returncode:
        raise UserError(plan.stderr.strip().removeprefix("error: "))
    job, held = Job.from_json(plan.stdout), ExitStack()
    atexit.register(held.close)
    if job.writes:
        held.enter_context(job.folder.lock())
    graph = held.enter_context(reserve_graph(job))
    actions = [LogInfo(msg=graph.describe()), LogInfo(msg=f"folder: {job.folder.root}")]
    actions += [SetEnvironmentVariable(*item) for item in graph.network.items()]
    actions += _drivers(job, graph.namespace, drivers)
    for name in graph.nodes:
        node = Node(
            package="rl_robot",
            executable="rl-robot",
            exec_name=name,
            namespace=graph.namespace,
            arguments=["node", name],
            additional_env={**graph.environment, "RL_ROBOT_PARENT": str(os.getpid())},
            output="screen",
            respawn=name != LEADER,
            on_exit=Shutdown() if name == LEADER else _end_on_user_error,
        )
        actions.append(node)
    return actions


def _end_on_user_error(event: Any, _context: Any) -> Any:
    return Shutdown() if event.returncode == USER_ERROR_STATUS else None


def _drivers(job: Job, namespace: str, wanted: dict[str, str]) -> list[Any]:
    model, actions = job.config.robot.model, []
    if wanted["robot_ip"]:
        if model not in KORTEX:
            raise UserError(f"robot_ip starts Kinova's driver, which has no arm '{model}'")
        file, arguments = KORTEX[model]
        arguments = {
            **arguments,
            "robot_ip": wanted["robot_ip"],
            "launch_rviz": "false",
            "controllers_file": str(resource("configs", "controllers", f"{model}.yaml")),
        }
        actions.append(_include("kortex_bringup", file, arguments))
    if wanted["realsense"] == "true":
        depth = dict.fromkeys(
            ("enable_depth", "align_depth.enable"), str(job.config.has_depth).lower()
        )
        arguments = {"rgb_camera.color_profile": "640x480x30", **depth}
        actions.append(_include("realsense2_camera", "rs_launch.py", arguments))
    if wanted["gamepad"] == "true":
        actions.append(Node(package="joy", executable="game_controller_node", namespace=namespace))
    return actions


def _include(package: str, file: str, arguments: dict[str, str]) -> Any:
    """In a scope of its own, so that our arguments do not reach it."""
    path = Path(get_package_share_directory(package), "launch", file)
    source = PythonLaunchDescriptionSource(str(path))
    included = IncludeLaunchDescription(source, launch_arguments=arguments.items())
    return GroupAction([included], forwarding=False)
