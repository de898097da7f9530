"""The solver, on views made by OpenCV's own projection of a known camera and mount."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.plane import TablePlane
from rl_robot.vision.hand_eye import View, solve

SIDE_M = 0.07
LENS = CalibrationConfig([640, 480], [600, 610, 325, 236], None, [-0.3, 0.1, 0.002, -0.001, 0])
MATRIX = np.array([[600, 0, 325], [0, 610, 236], [0, 0, 1.0]])
SQUARE = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) / 2


def project(points):
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, np.array(LENS.distortion))[0]


def scene(seed, count=24, turn_deg=(30, 30, 30), distance_m=0.7, noise_px=0.2, side_m=SIDE_M):
    """Any camera and any mount. Returns the views, and the camera's position and orientation."""
    rng = np.random.default_rng(seed)
    camera, mount = Rotation.random(2, rng)
    position, offset = rng.uniform(-1, 1, 3), rng.uniform(-0.1, 0.1, 3)
    views = []
    for _ in range(count):
        centre = rng.uniform(-0.2, 0.2, 3) + np.array([0, 0, distance_m])
        turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * turn_deg, degrees=True)
        turn = turn * Rotation.from_euler("x", np.pi)
        pixels = project(turn.apply(side_m * SQUARE) + centre).reshape(4, 2)
        tool = camera * turn * mount.inv()
        pose = np.array([*(position + camera.apply(centre) - tool.apply(offset)), *tool.as_quat()])
        views.append(View(pose, pixels + rng.normal(0, noise_px, (4, 2))))
    return views, position, camera


def assert_finds(views, position, camera):
    fit = solve(views, LENS, SIDE_M, 3.0)
    found = Rotation.from_matrix(fit.model.camera[:3, :3])
    assert np.linalg.norm(fit.model.camera[:3, 3] - position) < 0.003
    assert np.degrees((found * camera.inv()).magnitude()) < 0.2
    return fit


@pytest.mark.parametrize("seed", range(4))
def test_any_camera_and_mount_are_found_through_a_distorting_lens(seed):
    fit = assert_finds(*scene(seed))
    expected_mm = 1000 * 0.2 * np.sqrt(2) * 0.7 / 600
    assert fit.held_out_mm == pytest.approx(expected_mm, rel=0.35)


def test_a_distant_marker_whose_pose_is_ambiguous_still_places_the_camera():
    views, position, camera = scene(0, count=40, turn_deg=(20, 20, 40), distance_m=1.3)
    two_poses = [
        cv2.solvePnPGeneric(
            SIDE_M * SQUARE,
            v.corners_px,
            MATRIX,
            np.array(LENS.distortion),
            flags=cv2.SOLVEPNP_IPPE,
        )[3].ravel()
        for v in views
    ]
    assert sum(second < 2 * first for first, second in two_poses) > 10
    assert_finds(views, position, camera)


def test_outliers_are_left_out():
    views, position, camera = scene(1)
    views[0] = views[0]._replace(corners_px=views[0].corners_px + 150)
    views[7] = views[7]._replace(corners_px=np.roll(views[7].corners_px, 1, axis=0))
    views[9].corners_px[2] += 5
    assert assert_finds(views, position, camera).outliers == 3


def test_a_marker_printed_too_small_is_measured():
    fit = assert_finds(*scene(2, side_m=0.9 * SIDE_M))
    assert fit.model.side_m == pytest.approx(0.9 * SIDE_M, rel=0.01)


def nudged(views, since):
    return views[:since] + [v._replace(corners_px=v.corners_px + 8) for v in views[since:]]


@pytest.mark.parametrize(
    ("views", "cause"),
    [
        (scene(3, count=6)[0], "seen from 6 poses"),
        (scene(3, turn_deg=(0, 0, 60))[0], "too alike"),
        (scene(3, turn_deg=(0, 0, 0))[0], "too alike"),
        (scene(3, noise_px=4)[0], "held-out error"),
        (nudged(scene(3)[0], 12), "slip"),
        (nudged(scene(3)[0], 21), "camera moved"),
    ],
)
def test_a_fit_that_cannot_be_trusted_is_refused(views, cause):
    with pytest.raises(UserError, match=cause):
        solve(views, LENS, SIDE_M, 3.0)


def test_a_wrong_focal_length_is_noticed():
    with pytest.raises(UserError, match=r"focal length of (59|60)\d px"):
        solve(scene(4)[0], replace(LENS, intrinsics=[570, 579.5, 325, 236]), SIDE_M, 3.0)


def test_the_table_plane_undoes_distortion():
    turn, position = Rotation.from_euler("x", 170, degrees=True), np.array([0.4, -0.1, 0.8])
    table = np.array([[0.05, -0.2, 0], [0.75, 0.3, 0], [0.4, 0, 0]])
    pixels = project(turn.inv().apply(table - position)).reshape(-1, 2)
    calibration = replace(LENS, pose=[*position, *turn.as_quat()])
    plane = TablePlane(calibration, 0.0, np.zeros((480, 640, 3)))
    np.testing.assert_allclose(plane.project(pixels), table[:, :2], atol=1e-6)
    np.testing.assert_allclose(plane.project(pixels[0]), table[0, :2], atol=1e-6)
