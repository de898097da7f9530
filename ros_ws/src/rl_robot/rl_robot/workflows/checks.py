"""What `doctor` makes of what it heard on the graph, and how each failure is mended."""

from collections.abc import Sequence
from typing import Any

from rl_robot.config.schema import Config
from rl_robot.data.types import Frame

Check = dict[str, Any]
TRACKED = "camera"
MIN_JOINT_HZ = 50
START_DRIVER = "start Kinova's driver with its gripper, as docs/hardware.md shows"


def check(name: str, ok: object, found: str, mend: str) -> Check:
    return {"name": name, "ok": bool(ok), "found": found, "mend": "" if ok else mend}


def discovery(other_nodes: int) -> Check:
    mend = (
        "give the drivers the same ROS_DOMAIN_ID and RMW; for drivers on another machine, "
        "add robot.network=true"
    )
    return check("discovery", other_nodes, f"{other_nodes} other nodes", mend)


def joints(config: Config, reported: Sequence[str], rate_hz: float) -> Check:
    if not rate_hz:
        return check("joint states", False, "none", START_DRIVER)
    from rl_robot.robot.kinematics import Kinematics  # the command itself needs no MuJoCo

    kinematics = Kinematics(config.robot)
    wanted = [*kinematics.names, kinematics.gripper_name]
    if missing := [name for name in wanted if name not in reported]:
        mend = f"check robot.model and robot.joint_prefix, and {START_DRIVER}"
        return check("joint states", False, f"without {', '.join(missing)}", mend)
    mend = f"{MIN_JOINT_HZ} Hz are needed: use a wired link, and a machine with less load"
    return check("joint states", rate_hz >= MIN_JOINT_HZ, f"{rate_hz:.0f} Hz", mend)


def camera(config: Config, name: str, frame: Frame, rate_hz: float) -> Check:
    size = [frame.image.shape[1], frame.image.shape[0]]
    found = f"{size[0]}x{size[1]} at {rate_hz:.0f} Hz"
    if name == TRACKED and config.camera.calibration.image_size not in (None, size):
        return check(name, False, found, "use the calibrated resolution, or calibrate again")
    enough = rate_hz >= 2 / config.safety.frame_timeout_s
    return check(name, enough, found, "raise its frame rate, or lower its resolution")


def no_camera(name: str, why: str) -> Check:
    return check(name, False, why, "start the camera, and check camera.source")


def driver(controllers: str, gripper: str, faulted: bool) -> list[Check]:
    """From the problem of each, which is "" where there is none."""
    switch = f"{START_DRIVER}, or use 'ros2 control switch_controllers --activate NAME'"
    clear = "remove the cause; a run clears the fault once you confirm"
    return [
        check("controllers", not controllers, controllers or "active", switch),
        check("gripper", not gripper, gripper or "its action answers", START_DRIVER),
        check("driver fault", not faulted, "set" if faulted else "none reported", clear),
    ]
