"""Every topic and service. All are relative, so a simulated graph's namespace confines them."""

import posixpath

# Kinova's driver, or the simulator in its place.
JOINT_STATES = "joint_states"
ARM_CONTROLLER = "joint_trajectory_controller"
TRAJECTORY = f"{ARM_CONTROLLER}/joint_trajectory"
GRIPPER = "{controller}/gripper_cmd"
DRIVER_FAULT = "fault_controller/internal_fault"
RESET_FAULT = "fault_controller/reset_fault"
SWITCH_CONTROLLER = "controller_manager/switch_controller"
LIST_CONTROLLERS = "controller_manager/list_controllers"

# The simulator's extras.
CLOCK = "clock"
RESET_SCENE = "sim/reset_scene"
GROUND_TRUTH = "sim/ground_truth"
MARK_CONTACTS = "sim/mark_contacts"
SET_FAULT = "sim/set_fault"

# For people and their tools.
STOP = "rl_robot/stop"
CONFIRM = "rl_robot/confirm"
DECIDE = "rl_robot/decide"
OPERATOR_STATUS = "rl_robot/operator_status"
DRIVE = "rl_robot/drive"
RUN_POLICY = "rl_robot/run_policy"
DIAGNOSTICS = "diagnostics"
ANNOTATED_IMAGE = "rl_robot/annotated_image"
TOOL_PATH = "rl_robot/tool_path"

# Between our nodes.
COMMAND = "rl_robot/command"
ARM_STATE = "rl_robot/arm_state"
OBJECT_TRACK = "rl_robot/object_track"
RESUME = "rl_robot/resume"
LOCATE = "rl_robot/locate"
SELECT = "rl_robot/select_object"
CHECK_SCENE = "rl_robot/check_scene"
END_EPISODE = "rl_robot/end_episode"
SAVE_VIDEO = "rl_robot/save_video"
RESET_EPISODE = "rl_robot/reset_episode"
RUN_EPISODE = "rl_robot/run_episode"
SCORE = "rl_robot/score"
COMMIT = "rl_robot/commit"
LEARN = "rl_robot/learn"

COMPRESSED = "/compressed"


def camera_info(image_topic: str) -> str:
    return posixpath.join(posixpath.dirname(image_topic.removesuffix(COMPRESSED)), "camera_info")
