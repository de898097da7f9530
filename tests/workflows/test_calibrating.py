"""`calibrate` in one process, against the camera and the arm of the MuJoCo model."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import WorldDraw
from rl_robot.data.poses import difference
from rl_robot.nodes.convert import lens_of
from rl_robot.sim.scene import nominal_calibration
from rl_robot.sim.world import World
from rl_robot.workflows import calibration
from tests.graph.harness import Run

LENS = (
    "camera.calibration.image_size=[640,480]",
    "camera.calibration.intrinsics=[600,600,320,240]",
)


def assert_true_to_its_world(file):
    config = compose([f"settings={file}"])
    physics, pose = World(config).physics, config.camera.calibration.pose
    data = physics.named.data
    base = next(name for name in data.xpos.axes.row.names if name.endswith("base_link"))
    error_m = np.linalg.norm(data.cam_xpos["camera"] - data.xpos[base] - pose[:3])
    optical = Rotation.from_matrix(data.cam_xmat["camera"].reshape(3, 3) * [1, -1, -1])
    error_deg = np.degrees((optical * Rotation.from_quat(pose[3:]).inv()).magnitude())
    assert error_m < 0.005 and error_deg < 0.5
    assert config.sim.marker_mount is None
    return error_m, error_deg


def calibrate_locally(to, *words):
    job = calibration.calibration_job(["graph=false", *words], to, None, None, None)
    return calibration.save(job, calibration.calibrate_locally(job, lambda *_: None), to)


def test_a_camera_that_stands_elsewhere_is_found_unaided(tmp_path):
    position = np.array([0.35, -0.7, 0.45])
    turn, _ = Rotation.align_vectors([[0.45, 0, 0.1] - position, [1, 0, 0]], np.eye(3)[[2, 1]])
    nominal = np.array(nominal_calibration([640, 480]).pose)
    offset = difference(np.array([*position, *turn.as_quat()]), nominal)
    draw = replace(WorldDraw(), camera_shift_m=offset[:3].tolist())
    draw = replace(draw, camera_turn_deg=np.degrees(offset[3:]).tolist())
    words = (f"sim.draw={asdict(draw)}", "robot.model=gen3_6dof", "sim.image_size=[640,480]")
    calibrate_locally(tmp_path / "c.yaml", *words, "calibrate.poses=14")
    assert_true_to_its_world(tmp_path / "c.yaml")


def test_a_refused_fit_leaves_the_earlier_file(tmp_path):
    file, earlier = tmp_path / "c.yaml", "camera: {calibration: {}}\nsim: {draw: {}}\n"
    file.write_text(earlier)
    words = ("graph=false", "calibrate.tilt_deg=0", "calibrate.poses=12")
    with Run("calibrate", "--to", file, *words) as run:
        assert run.finish() == 2
    assert "too alike" in run.lines[-1]
    assert file.read_text() == earlier


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (LENS, "for 640x480, but the camera gives 320x240"),
        (LENS[:1], "together"),
        ((*LENS, "camera.calibration.distortion=[0.1]"), "has 1 values"),
        (("safety.workspace_max_m=[0.65,0.35,0.2]",), "no room 0.20 m above the table"),
        (("calibrate.marker_id=50",), "below 50"),
    ],
)
def test_settings_that_cannot_work_are_named(tmp_path, words, cause):
    with pytest.raises(UserError, match=cause):
        calibrate_locally(tmp_path / "c.yaml", *words)


def test_a_file_of_other_settings_is_not_replaced(tmp_path):
    (tmp_path / "lab.yaml").write_text("safety: {table_height_m: 0}\n")
    with pytest.raises(UserError, match="other settings under 'safety'"):
        calibrate_locally(tmp_path / "lab.yaml")


def test_an_import_needs_no_graph_and_refuses_a_camera_that_looks_away(tmp_path):
    (tmp_path / "t.yaml").write_text("xyz: [1.2, 0, 0.3]\nquaternion: [0, 0, 1, 0]\n")
    words = ("calibrate", "--json", "--import", "t.yaml", *LENS, "--frame")
    with Run(*words, "optical", cwd=tmp_path) as run:
        assert run.finish() == 2
    assert "sees none of the workspace" in run.log
    with Run(*words, "link", cwd=tmp_path) as run:
        run.result()
    assert "ROS graph" not in run.log
    pose = compose([f"settings={tmp_path / 'calibration.yaml'}"]).camera.calibration.pose
    np.testing.assert_allclose(Rotation.from_quat(pose[3:]).apply([0, 0, 1]), [-1, 0, 0], atol=1e-9)


def test_camera_info_is_read_as_its_topic_requires():
    info = CameraInfo(width=640, height=480, distortion_model="plumb_bob", d=[0.1, 0, 0, 0, 0.0])
    with pytest.raises(UserError, match="holds no intrinsics"):
        lens_of(info, "image_raw")
    info.k = np.array([600, 0, 320, 0, 601, 240, 0, 0, 1.0])
    info.p = np.array([580, 0, 322, 0, 0, 581, 242, 0, 0, 0, 1, 0.0])
    raw, rectified = lens_of(info, "color/image_raw"), lens_of(info, "color/image_rect_color")
    assert (raw.intrinsics, raw.distortion) == ([600, 601, 320, 240], [0.1, 0, 0, 0, 0])
    assert (rectified.intrinsics, rectified.distortion) == ([580, 581, 322, 242], None)
    info.distortion_model = "equidistant"
    with pytest.raises(UserError, match="'equidistant' is not supported"):
        lens_of(info, "image_raw")
