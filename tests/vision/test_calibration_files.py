"""The pages to print, intrinsics from pictures of the board, and other tools' transforms."""

import re

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrateConfig
from rl_robot.vision import printing
from rl_robot.vision.board import lens_from_board
from rl_robot.vision.marker import Marker
from rl_robot.vision.transform_file import read_transform
from rl_robot.vision.video import write_video

MATRIX = np.array([[520, 0, 325], [0, 520, 235], [0, 0, 1.0]])
DISTORTION = np.array([-0.15, 0.05, 0, 0])


def test_the_marker_and_its_ruler_print_at_true_size(tmp_path):
    marker = Marker(CalibrateConfig(marker_m=0.09))
    page = printing.marker_page(marker)
    printing.save_page(page, tmp_path / "marker.pdf")
    box = re.search(rb"/MediaBox \[ ?0 0 ([\d.]+)", (tmp_path / "marker.pdf").read_bytes())
    mm_per_px = float(box[1]) / 72 * 25.4 / page.width
    corners = 4 * marker.find(np.array(page.convert("RGB").reduce(4)))
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    np.testing.assert_allclose(sides * mm_per_px, 90, atol=0.2)
    below = ~np.array(page)[page.height * 4 // 5 :]
    assert below.sum(1).max() * mm_per_px == pytest.approx(100, abs=0.3)


@pytest.fixture(scope="module")
def photograph():
    """Takes a picture of the printed board, by tracing each pixel's ray to the page."""
    page = cv2.GaussianBlur(np.array(printing.board_page().convert("L").reduce(8)), (0, 0), 1.2)
    grid = np.indices((480, 640), float)[::-1].reshape(2, -1).T
    rays = np.insert(cv2.undistortPoints(grid[:, None], MATRIX, DISTORTION).reshape(-1, 2), 2, 1, 1)

    def take(turn_deg, shift_m):
        turn = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
        hits = rays @ np.linalg.inv(np.column_stack([turn[:, :2], shift_m])).T
        where = hits[:, :2] / hits[:, 2:] * 2500 + [262, 320]
        where = where.reshape(480, 640, 2).astype(np.float32)
        return cv2.remap(page, where, None, cv2.INTER_LINEAR, borderValue=128)

    return take


@pytest.fixture(scope="module")
def photos(photograph):
    return [
        photograph([25 * y, -25 * x, 10 * x], [0.11 * x, 0.05 * y, 0.42])
        for x in (-1, 0, 1)
        for y in (-1, 0, 1)
    ]


def folder_of(images, folder):
    for index, image in enumerate(images):
        cv2.imwrite(str(folder / f"{index}.png"), image)
    return folder


@pytest.mark.parametrize("filmed", [False, True])
def test_the_board_gives_intrinsics_and_distortion(photos, tmp_path, filmed):
    path = tmp_path / "board.mp4" if filmed else folder_of(photos, tmp_path)
    if filmed:
        write_video(path, (np.dstack([image] * 3) for image in photos for _ in range(3)), 30)
    lens, _ = lens_from_board(path)
    assert lens.image_size == [640, 480]
    np.testing.assert_allclose(lens.intrinsics, [520, 520, 325, 235], atol=3)
    assert lens.distortion[0] == pytest.approx(DISTORTION[0], abs=0.02)


def test_pictures_that_cannot_fix_a_lens_are_refused(photograph, photos, tmp_path):
    with pytest.raises(UserError, match="seen in 3 pictures"):
        lens_from_board(folder_of(photos[:3], tmp_path))
    flat = [photograph([0, 0, 5 * i], [0.03 * i, 0.01 * i, 0.42]) for i in range(-4, 4)]
    with pytest.raises(UserError, match="tilt it"):
        lens_from_board(folder_of(flat, tmp_path))
    with pytest.raises(UserError, match="320x240 and 640x480"):
        lens_from_board(folder_of([photos[0][::2, ::2]], tmp_path))


# A level camera at (1, 0.2, 0.3) that looks back along the base's x axis.
OPTICAL_AXES = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
PLAIN = "xyz: [1, 0.2, 0.3]\nquaternion: [-0.5, -0.5, 0.5, 0.5]\n"
EASY_HANDEYE = """parameters:
  eye_on_hand: false
  robot_base_frame: base_link
  tracking_base_frame: camera_color_optical_frame
transformation: {qw: 0.5, qx: -0.5, qy: -0.5, qz: 0.5, x: 1.0, y: 0.2, z: 0.3}
"""
EASY_HANDEYE_2 = """parameters: {calibration_type: eye_on_base, tracking_base_frame: camera_link}
transform:
  translation: {x: 1.0, y: 0.2, z: 0.3}
  rotation: {x: 0.0, y: 0.0, z: 1.0, w: 0.0}
"""
MATRIX_ROWS = "T: [[0, 0, -1, 1], [1, 0, 0, 0.2], [0, -1, 0, 0.3], [0, 0, 0, 1]]"


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        (PLAIN, "optical"),
        ("\ufeff" + PLAIN.replace("\n", "\r\n").replace("0.2", "2e-1"), "optical"),
        ("xyz: [1, 0.2, 0.3]\nquaternion_wxyz: [0.5, -0.5, -0.5, 0.5]", "optical"),
        (MATRIX_ROWS, "optical"),
        ("m: {rows: 4, data: [-1, 0, 0, 1, 0, -1, 0, 0.2, 0, 0, 1, 0.3, 0, 0, 0, 1]}", "link"),
        (EASY_HANDEYE, None),
        (EASY_HANDEYE_2, "link"),
    ],
)
def test_each_way_of_writing_a_transform_gives_the_same_pose(tmp_path, text, frame):
    (tmp_path / "t.yaml").write_text(text)
    pose = read_transform(tmp_path / "t.yaml", frame)
    np.testing.assert_allclose(pose[:3], [1, 0.2, 0.3])
    np.testing.assert_allclose(Rotation.from_quat(pose[3:]).as_matrix(), OPTICAL_AXES, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "frame", "cause"),
    [
        (PLAIN, None, "--frame optical"),
        (EASY_HANDEYE_2, None, "axes of camera_link"),
        (EASY_HANDEYE, "link", "contradicts"),
        (PLAIN + "frame_id: camera\nchild_frame_id: base_link", "optical", "must be the camera's"),
        (EASY_HANDEYE.replace("false", "true"), None, "on the hand"),
        (EASY_HANDEYE.replace("qx: -0.5, ", ""), None, "lacks 'qx'"),
        (PLAIN.replace("[1, 0.2, 0.3]", "[1000, 200, 300]"), "optical", "in metres"),
        (PLAIN.replace("0.5]", "5]"), "optical", "length is not 1"),
        (PLAIN.replace("0.2", "null"), "optical", "not finite"),
        ("xyz: [1, 0.2, 0.3]\nrotation: [0, 0, 3.14]", "link", "4 numbers"),
        ("T: [[0, 1, 0, 0], [0, 0, -1, 0], [-1, 0, 0, 0], [1, 0.2, 0.3, 1]]", "link", "transposed"),
        (MATRIX_ROWS.replace("-1", "-2"), "link", "not hold a rotation"),
        (PLAIN + MATRIX_ROWS, "optical", "2 transforms"),
        ("name: mine", "optical", "0 transforms"),
    ],
)
def test_a_doubtful_transform_is_refused(tmp_path, text, frame, cause):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_transform(tmp_path / "t.yaml", frame)
