"""The simulated person picks the cube up, and the arm does the same from what was recorded."""

import pickle
import shutil

import cv2
import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import WorldDraw
from rl_robot.control.env import RobotEnv
from rl_robot.control.local import LocalHardware
from rl_robot.control.rollout import run_episode
from rl_robot.data.formats.keypoints import COLUMNS
from rl_robot.policies.replay import Playback
from rl_robot.sim.scene import nominal_calibration, true_camera_pose
from rl_robot.sim.world import World
from rl_robot.vision.video import write_video
from rl_robot.workflows import prepare
from rl_robot.workflows.demos import load_demonstration
from tests.sim.person import Person

RATE_HZ = 8
CAMERA = nominal_calibration([320, 240])
MARKER_POSE = np.array([0.58, 0.0, 0, 0, 0, np.sin(0.2), np.cos(0.2)])


class Shown:
    def __init__(self, camera):
        person = Person(compose([]), 0.8, (0, 0), camera)
        self.time_s, moments, self.images = np.arange(0, person.seconds, 0.25 / RATE_HZ), [], []
        for index, time_s in enumerate(self.time_s):
            moments.append(person.at(time_s))
            self.images += [person.picture()] if index % 4 == 0 else []
        self.points = np.array([moment.keypoints for moment in moments])
        self.points += np.random.default_rng(0).normal(0, 0.002, self.points.shape)
        self.moved_m = moments[-1].object_m - moments[0].object_m
        self.object = f"human.object={','.join(map(str, person.box))}"

    def within(self, pose):
        return (self.points - pose[:3]) @ Rotation.from_quat(pose[3:]).as_matrix()

    def write(self, folder, points=None, late_s=0.0):
        write_video(folder / "hand.mp4", self.images, RATE_HZ)
        points = self.points if points is None else points
        rows = np.c_[self.time_s + late_s, points.reshape(-1, 12)]
        np.savetxt(folder / "keypoints.csv", rows, "%.5f", ",", header=",".join(COLUMNS))

    def job(self, folder, *words):
        with prepare.replay_job(folder, [self.object, *words]) as job:
            return job


@pytest.fixture(scope="module")
def shown():
    return Shown(WorldDraw())


@pytest.fixture(scope="module")
def usual(shown, tmp_path_factory):
    shown.write(folder := tmp_path_factory.mktemp("person"))
    return shown.job(folder, "human.frame=base")


def assert_alike(job, usual, pixels=0.5):
    found, expected = load_demonstration(job), load_demonstration(usual)
    for one in (found, expected):
        one.keys = one.actions[[one.actions[:, 7].argmin(), -1]]
    np.testing.assert_allclose(found.keys[:, :3], expected.keys[:, :3], atol=0.004)
    ends = [one.arrays["object_track"][[0, -1], :2] for one in (found, expected)]
    np.testing.assert_allclose(*ends, atol=pixels)


def test_the_arm_moves_the_object_as_the_person_did(shown, usual):
    demo, world = load_demonstration(usual), World(usual.config)
    env = RobotEnv(usual.config, LocalHardware(usual.config, world, None), demo.steps)
    env.retreat(0)
    env.begin(0, checked=False)
    assert run_episode(env, Playback(demo.actions), 0)[0].finished
    assert shown.moved_m[2] > 0.07
    np.testing.assert_allclose(world.displacement_m(), shown.moved_m, atol=0.01)


def test_a_run_keeps_the_demonstration_and_resumes_without_the_folder(shown, tmp_path):
    (folder := tmp_path / "person").mkdir()
    shown.write(folder)
    words = [f"run_dir={tmp_path / 'run'}", f"demo={folder}", shown.object, "human.frame=base"]
    with prepare.training_job(words) as job:
        actions = load_demonstration(job).actions
    shutil.rmtree(folder)
    with prepare.training_job(words) as job:
        np.testing.assert_array_equal(load_demonstration(job).actions, actions)
    with pytest.raises(UserError, match="keeps the run's"):
        prepare.training_job([*words, "human.frame=camera"]).__enter__()


def test_keypoints_in_the_cameras_frame_give_the_same(shown, usual, tmp_path):
    shown.write(tmp_path, shown.within(np.array(CAMERA.pose)))
    assert_alike(shown.job(tmp_path, "human.frame=camera"), usual)
    with pytest.raises(UserError, match="do not go with the object"):
        shown.job(tmp_path, "human.frame=base")
    with pytest.raises(UserError, match="say which frame"):
        shown.job(tmp_path)


@pytest.mark.parametrize(
    ("late_s", "cause"), [(1.0, "do not go with the object"), (1.7e9, "seconds since the first")]
)
def test_keypoints_on_another_clock_are_refused(shown, tmp_path, late_s, cause):
    shown.write(tmp_path, late_s=late_s)
    with pytest.raises(UserError, match=cause):
        shown.job(tmp_path, "human.frame=base")


def test_a_hudor_folder_gives_the_same_by_its_marker_or_by_a_pose(shown, usual, tmp_path):
    epoch_s, headset = 1.7e9, np.array([0.9, 0.3, 0.4, 0, 0, 0.6, 0.8])
    forward, left, up = shown.within(headset).T
    raw = np.ones((len(shown.time_s), 24, 3), np.float32)
    raw[:, [2, 19, 20, 21]] = np.array([-left, up, forward]).T
    with h5py.File(tmp_path / "keypoints.h5", "w") as file:
        file["timestamps"], file["keypoint_status"] = (
            epoch_s + shown.time_s,
            [epoch_s, epoch_s + 99],
        )
        file["original_keypoints"] = np.pad(raw.reshape(-1, 72), [(0, 0), (1, 0)])
    rows, names = range(0, len(raw), 4), ("wrist", "thumb", "index", "middle")
    in_marker = shown.within(MARKER_POSE)[rows[20:], ..., None]
    times_ms = 1000 * (epoch_s + shown.time_s[rows])
    for name, value in {
        "keypoint_indices.pkl": [(0, row) for row in rows],
        "demo_in_aruco.pkl": [dict(zip(names, step, strict=True)) for step in in_marker],
        "cam_0_rgb_video.metadata": {"timestamps": times_ms.tolist()},
    }.items():
        (tmp_path / name).write_bytes(pickle.dumps(value))
    large = (with_marker(cv2.resize(image, (960, 720))) for image in shown.images)
    write_video(tmp_path / "cam_0_rgb_video.mp4", large, 30)  # not the rate it was filmed at
    (tmp_path / "oculus_0.avi").touch()
    box = f"human.object={','.join(str(3 * int(n)) for n in shown.object[13:].split(','))}"
    assert_alike(shown.job(tmp_path, box, "human.frame=marker"), usual, pixels=1)
    posed = shown.job(tmp_path, box, "human.frame=unity", f"human.pose={headset.tolist()}")
    assert_alike(posed, usual, pixels=1)


def with_marker(image):
    code = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250).generateImageMarker(189, 80)
    card = np.pad(code, 20, constant_values=255)[..., None].repeat(3, 2)
    corners = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) * 0.025
    corners = Rotation.from_quat(MARKER_POSE[3:]).apply(corners) + MARKER_POSE[:3]
    seen = (corners - CAMERA.pose[:3]) @ Rotation.from_quat(CAMERA.pose[3:]).as_matrix()
    pixels = 3 * CAMERA.intrinsics[0] * seen[:, :2] / seen[:, 2:] + [479.5, 359.5]
    square = np.float32([[20, 20], [100, 20], [100, 100], [20, 100]]) - 0.5
    matrix = cv2.getPerspectiveTransform(square, np.float32(pixels))
    return cv2.warpPerspective(card, matrix, (960, 720), image, borderMode=cv2.BORDER_TRANSPARENT)


def test_a_lift_filmed_from_elsewhere_needs_that_cameras_calibration(usual, tmp_path):
    moved = {"camera_shift_m": [-0.02, -0.25, 0.06], "camera_turn_deg": [0, 0, -28]}
    (phone := Shown(WorldDraw(**moved))).write(tmp_path)
    with pytest.raises(UserError, match="do not go with the object"):
        phone.job(tmp_path, "human.frame=base")
    cv2.imwrite(str(tmp_path / "view.png"), World(usual.config).frame().image[..., ::-1])
    pose = true_camera_pose(compose([f"sim.draw={moved}"])).tolist()
    lens = {"image_size": CAMERA.image_size, "intrinsics": CAMERA.intrinsics, "pose": pose}
    words = f"human.calibration={lens}", f"human.view={tmp_path / 'view.png'}"
    assert_alike(phone.job(tmp_path, "human.frame=base", *words), usual, pixels=4)
