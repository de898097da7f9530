"""Between ROS messages and the project's own types."""

import array
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from nav_msgs.msg import Path
from rl_msgs.msg import ArmState
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from sensor_msgs.msg import Image as ImageMessage
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.joints import JointReading, Trajectory
from rl_robot.data.types import NS_PER_S, Array, Frame, Track
from rl_robot.nodes.names import COMPRESSED
from rl_robot.robot.status import ArmStatus

CAMERA_FRAME = "camera_color_optical_frame"
USE_BOARD = "film the --board and give --intrinsics"


def to_ns(stamp: Any) -> int:
    return int(stamp.sec * NS_PER_S + stamp.nanosec)


def to_time(stamp_ns: int, kind: Any = Time) -> Any:
    return kind(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def octets(content: Any) -> "array.array[int]":
    """rclpy takes this without checking each element, which is hundreds of times faster."""
    result = array.array("B")
    result.frombytes(content)
    return result


def doubles(values: Any) -> "array.array[float]":
    return array.array("d", np.asarray(values, float).tobytes())


def image_message(frame: Frame) -> ImageMessage:
    height, width, _ = frame.image.shape
    message = ImageMessage(height=height, width=width, encoding="rgb8", step=3 * width)
    message.header.stamp, message.header.frame_id = to_time(frame.stamp_ns), CAMERA_FRAME
    message.data = octets(frame.image.reshape(-1).data)
    return message


def image_kind(topic: str) -> Any:
    return CompressedImage if topic.endswith(COMPRESSED) else ImageMessage


def raw_fields(m: ImageMessage) -> tuple[Any, ...]:
    """The arguments of `decode_raw` and `decode_depth`."""
    return m.data, m.height, m.width, m.step, m.encoding, m.is_bigendian


def taken_ns(image: Any) -> int:
    """Some drivers leave the stamp empty, and then the time of arrival must do."""
    return to_ns(image.header.stamp) or time.time_ns()


def depth_message(depth_mm: Array, header: Any) -> ImageMessage:
    height, width = depth_mm.shape
    data = octets(depth_mm.astype("<u2").tobytes())
    return ImageMessage(
        header=header, height=height, width=width, encoding="16UC1", step=2 * width, data=data
    )


def track_of(message: Any) -> Track:
    return Track(message.x, message.y, message.angle, message.visible, message.depth)


def compressed_message(frame: Frame) -> CompressedImage:
    import cv2  # the arm node has no use for it

    message = CompressedImage(format="rgb8; jpeg compressed bgr8")
    message.header.stamp, message.header.frame_id = to_time(frame.stamp_ns), CAMERA_FRAME
    message.data = octets(cv2.imencode(".jpg", frame.image[..., ::-1])[1].data)
    return message


def camera_info_message(header: Any, calibration: CalibrationConfig) -> CameraInfo:
    width, height = calibration.image_size or (0, 0)
    fx, fy, cx, cy = calibration.intrinsics or [0.0] * 4
    matrix = np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]], float)
    return CameraInfo(
        header=header,
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=matrix[:, :3].flatten(),
        r=np.eye(3).flatten(),
        p=matrix.flatten(),
    )


def lens_of(info: Any, image_topic: str) -> CalibrationConfig:
    """A rectified topic's images follow the projection matrix, and have no distortion left."""
    rectified = "image_rect" in image_topic and info.p[0] > 0
    intrinsics = info.p[[0, 5, 2, 6]] if rectified else info.k[[0, 4, 2, 5]]
    if not all(intrinsics >= 1):
        raise UserError(f"the camera's camera_info holds no intrinsics; {USE_BOARD}")
    distortion = None if rectified or not any(info.d) else list(info.d)
    fisheye = info.distortion_model in ("equidistant", "fisheye") and not rectified
    if fisheye or (
        distortion and info.distortion_model not in ("plumb_bob", "rational_polynomial")
    ):
        raise UserError(
            f"the camera's distortion model '{info.distortion_model}' is not supported; "
            "use its image_rect topic"
        )
    return CalibrationConfig([info.width, info.height], intrinsics.tolist(), None, distortion)


def qos_words(qos: Any) -> dict[str, Any]:
    """A `QoSProfile`, as a bag's metadata has it."""

    def span(duration: Any) -> dict[str, int]:
        return dict(zip(("sec", "nsec"), divmod(duration.nanoseconds, NS_PER_S), strict=True))

    return {
        "history": qos.history.name.lower(),
        "depth": qos.depth,
        "reliability": qos.reliability.name.lower(),
        "durability": qos.durability.name.lower(),
        "deadline": span(qos.deadline),
        "lifespan": span(qos.lifespan),
        "liveliness": qos.liveliness.name.lower(),
        "liveliness_lease_duration": span(qos.liveliness_lease_duration),
        "avoid_ros_namespace_conventions": qos.avoid_ros_namespace_conventions,
    }


def path_message(poses: Iterable[Array], prefix: str) -> Path:
    message = Path()
    message.header.frame_id = f"{prefix}base_link"
    for pose in poses:
        x, y, z, *turn = pose.tolist()
        orientation = Quaternion(**dict(zip("xyzw", turn, strict=True)))
        step = Pose(position=Point(x=x, y=y, z=z), orientation=orientation)
        message.poses.append(PoseStamped(header=message.header, pose=step))
    return message


def joint_state_message(reading: JointReading) -> JointState:
    message = JointState(name=list(reading.names))
    message.header.stamp = to_time(reading.stamp_ns)
    for field in ("position", "velocity", "effort"):
        setattr(message, field, doubles(getattr(reading, field)))
    return message


def reading_of(message: JointState) -> JointReading:
    return JointReading(to_ns(message.header.stamp), message.name, message.position, message.effort)


def trajectory_message(trajectory: Trajectory) -> JointTrajectory:
    rows = zip(trajectory.times_ns, trajectory.positions, trajectory.velocities, strict=True)
    points = [
        JointTrajectoryPoint(
            positions=doubles(position),
            velocities=doubles(velocity),
            time_from_start=to_time(time_ns, Duration),
        )
        for time_ns, position, velocity in rows
    ]
    return JointTrajectory(joint_names=list(trajectory.names), points=points)


def trajectory_of(message: JointTrajectory) -> Trajectory:
    """Raises ValueError for what no `Trajectory` can hold: efforts, or ragged points."""
    if any(point.effort for point in message.points):
        raise ValueError("it has efforts")

    def column(field: str) -> Array:
        return np.array([getattr(point, field) for point in message.points])

    times_ns = [to_ns(point.time_from_start) for point in message.points]
    return Trajectory(message.joint_names, times_ns, column("positions"), column("velocities"))


def state_message(status: ArmStatus, attempt: int, tick: int) -> ArmState:
    message = ArmState(
        joint_position=doubles(status.joint_position),
        joint_effort=doubles(status.joint_effort),
        tool_pose=status.tool_pose,
        gripper=status.gripper,
        at_home=status.at_home,
        stop_reason=status.stop_reason,
        attempt=attempt,
        tick=tick,
        executed=status.executed,
    )
    message.header.stamp = to_time(status.stamp_ns)
    return message


def status_of(message: ArmState) -> ArmStatus:
    return ArmStatus(
        to_ns(message.header.stamp),
        np.array(message.joint_position),
        np.array(message.joint_effort),
        message.tool_pose,
        message.gripper,
        message.at_home,
        message.stop_reason,
        message.executed,
    )
