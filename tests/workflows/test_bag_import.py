import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import RobotConfig
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import video_path
from rl_robot.data.formats import bag_cuts
from rl_robot.data.formats.bag_markers import episode_marker, verdict_marker
from rl_robot.data.formats.bag_writer import BagWriter, Topic
from rl_robot.rewards.base import score
from rl_robot.robot.kinematics import Kinematics
from rl_robot.vision.video import read_frames
from rl_robot.workflows.demos import read_demonstration
from rl_robot.workflows.importing import import_sources
from rl_robot.workflows.relabelling import relabel
from tests.data import bags
from tests.data.bags import ARM, BOX, GRIPPER, angles, frame, joints, ns, session, write_bag
from tests.data.foreign import contents, quiet

OBJECT = f"object={BOX}"


@pytest.fixture
def load(tmp_path):
    """Imports messages, or a bag, and returns all that the dataset then holds."""

    def load(source, *words, to="data", storage="mcap"):
        if isinstance(source, list):
            source = write_bag(tmp_path / f"b{len([*tmp_path.iterdir()])}", source, storage)
        load.bag, load.dataset = source, Dataset(tmp_path / to)
        load.result = import_sources([source], tmp_path / to, words, quiet)
        return list(load.dataset)

    return load


def seconds(episode):
    return (episode.meta["start_ns"] - ns(0)) / 1e9 + episode["stamp"]


def spans(episodes):
    return [tuple(seconds(episode)[[0, -1]].round(3)) for episode in episodes]


@pytest.mark.parametrize("seed", range(len(bags.STORAGES)))
def test_rows_follow_the_motion_whatever_the_storage_rates_and_gaps(load, seed):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.uniform([0.3, 0.4], [2.5, 3], (3, 2)))
    stretches = [(0, edges[0]), *edges[1:5].reshape(2, 2)]
    step_s, rate_hz = 1 / rng.choice([20, 40, 250]), rng.choice([5, 10, 30])
    times = [np.arange(*stretch, step_s) for stretch in stretches]
    times = [each + rng.uniform(0, step_s / 2, len(each)) for each in times]
    messages = [*map(joints, np.concatenate(times))]
    episodes = load(messages, f"robot.rate_hz={rate_hz}", storage=bags.STORAGES[seed])
    assert [e.steps for e in episodes] == [int((t[-1] - t[0]) * rate_hz) for t in times]
    for episode, each in zip(episodes, times, strict=True):
        expected_s = each[0] + np.arange(episode.steps + 1) / rate_hz
        assert np.allclose(seconds(episode), expected_s, rtol=0, atol=1e-6)
        assert np.allclose(episode["joint_position"], angles(expected_s), rtol=0, atol=1e-6)
        assert np.array_equal(episode["action"], episode["observation"][:, :8])
        assert episode.meta["rewarded"] is False and episode["discount"].all()


def test_a_strangers_bag_is_tracked_filmed_and_serves_as_a_demonstration(load, tmp_path):
    (shown,) = load(session(0, 3), OBJECT, to="shown")
    assert np.allclose(shown["object_track"][:, 0], 30 + np.arange(31), atol=0.7)
    assert np.allclose(shown["frame_stamp"], shown["stamp"], atol=1e-6)  # though they came later
    frames = [each.image for each in read_frames(video_path(load.dataset.path(0)))]
    errors = [np.abs(image - 1.0 * bags.picture(i / 10)).mean() for i, image in enumerate(frames)]
    assert len(frames) == 31 and max(errors) < 3
    config = compose([])
    assert Demonstration(read_demonstration(tmp_path / "shown", config).arrays, config).size_m > 0.1

    (alike,) = load(session(0, 3), f"demo={tmp_path / 'shown'}")
    still = [frame(0, late_s=t / 10, stamp_ns=ns(t / 10)) for t in range(40, 71)]
    _, untouched = load([*session(4, 7, camera_hz=0), *still])  # the demonstration is kept
    assert alike.meta["rewarded"] and untouched.meta["rewarded"] and not alike["discount"][-1]
    assert alike.total_reward > 0.5 > 0.05 > untouched.total_reward
    assert (alike.meta["success"], untouched.meta["success"]) == (True, False)


def test_candidates_are_listed_and_a_choice_is_kept_for_the_next_bag(load, tmp_path):
    def messages(first_s):
        times = first_s + np.arange(11) / 10
        topics = ("/wrist/image", "/side/image", "/side/image/compressed", "/side/depth")
        wheels = [joints(t, ["left", "right"], topic="/base/joint_states") for t in times]
        return [*map(joints, times), *wheels, *(frame(t, name) for t in times for name in topics)]

    listed = "topics.camera= one of: /side/image, /side/image/compressed, /wrist/image, none"
    with pytest.raises(UserError, match=listed):
        load(messages(0))
    assert not (tmp_path / "data").exists()
    load(messages(0), "topics.camera=/side/image", OBJECT)
    first = load.bag
    assert load(messages(2))[1]["object_track"][0, 0] == pytest.approx(50, abs=0.7)

    before = contents(tmp_path / "data")
    load(first)
    assert (load.result["episodes"], load.result["duplicates"]) == (0, 1)
    for source, words, cause in (
        (first, ["object=18,28,24,20"], "already, with other topics or another object"),
        (first, ["robot.rate_hz=5"], "has robot.rate_hz=10.0, and this import 5.0"),
        (first, ["topics.camra=x"], "unknown key 'topics.camra'"),
        (session(5, 6), [], "no camera at /side/image; give topics.camera= one of: /camera/"),
        (session(5, 6, camera_hz=0), [OBJECT], "has no images"),
        ([joints(0, ["shoulder", "elbow"])], [], "/joint_states has elbow, shoulder"),
        ([frame(0)], [], "no messages of type sensor_msgs/msg/JointState"),
        ([], [], "has no messages"),
    ):
        with pytest.raises(UserError, match=cause):
            load(source, *words)
    assert contents(tmp_path / "data") == before


def test_actions_come_from_the_commands_while_there_are_any(load):
    ahead = [bags.command(t / 10, angles(t / 10 + 5), 0.2) for t in range(5)]
    (episode,) = load([*session(0, 3, camera_hz=0), *ahead, bags.command(1, angles(3), 1)])
    expected_s = np.r_[0, np.arange(5) / 10 + 5, 5.4, 5.4, 0.8, 0.9, 1]
    expected_s = np.r_[expected_s, np.minimum(1.4 + np.arange(11) / 5, 3), np.arange(22, 31) / 10]
    kinematics = Kinematics(RobotConfig())
    expected = [kinematics.forward(each).tool_pose[:3] for each in angles(expected_s)]
    assert np.allclose(episode["action"][:, :3], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("topic", ["/joint_states", "/gripper/joint_states"])
def test_a_gripper_with_its_own_publisher_keeps_squeezing_what_it_stopped_on(load, topic):
    times = np.arange(101) / 50
    closed_rad = np.interp(times, [0.4, 0.8, 1.4, 1.8], [0, 0.4, 0.4, 0])
    arm = [joints(t, [f"left_{name}" for name in ARM[:6]], [0.5] * 6) for t in times]
    fingers = [joints(t, [GRIPPER], [at], topic) for t, at in zip(times, closed_rad, strict=True)]
    (episode,) = load(arm + fingers)
    opening = 1 - closed_rad[::5] / 0.8
    assert episode["joint_position"].shape == (21, 6) and np.allclose(episode["gripper"], opening)
    assert np.allclose(
        episode["action"][:, 7], np.where(np.isin(range(21), range(9, 15)), 0, opening)
    )


@pytest.mark.parametrize("stamp", [lambda t: 0, lambda t: round(1e9 * (t + 5))])
def test_a_camera_with_no_stamps_or_another_clock_is_paired_by_receipt(load, stamp):
    frames = [frame(t, late_s=0.001, stamp_ns=stamp(t)) for t in np.arange(61) / 30]
    (episode,) = load([*session(0, 2, camera_hz=0), *frames], OBJECT, "log.videos=false")
    assert not video_path(load.dataset.path(0)).exists()
    assert np.allclose(episode["object_track"][:, 0], 30 + np.arange(21), atol=0.7)


def test_episodes_end_at_a_silent_camera_bad_readings_a_clock_reset_and_their_limit(
    load, monkeypatch, caplog
):
    blind = [*session(0, 1), *session(1.01, 5.99, camera_hz=0), *session(6, 7)]
    assert spans(load(blind, to="a")) == [(0, 1.1), (5.88, 6.98)]
    assert "67% of its joint states are left out" in caplog.text
    bad = [joints(t / 100, position=[np.nan] * 8 if 45 < t < 55 else None) for t in range(101)]
    assert spans(load(bad, to="b")) == [(0, 0.4), (0.55, 0.95)]
    again = [joints(t / 10, stamp_ns=ns(t % 30 / 10)) for t in range(60)]
    assert spans(load(again, to="c")) == [(0, 2.9), (0, 2.9)]
    monkeypatch.setattr(bag_cuts, "MAX_STEPS", 20)
    assert spans(load(session(0, 5, 10, 0), to="d")) == [(0, 2), (2, 4), (4, 5)]


def test_no_transition_spans_a_damaged_file_however_short(load, tmp_path, caplog):
    """The parts are as Humble writes them, with no message definitions."""
    (split := tmp_path / "split").mkdir()
    for index, span in enumerate([(0, 1), (1.01, 1.04), (1.05, 2.05)]):
        part = write_bag(tmp_path / f"{index}", session(*span, camera_hz=0), "sqlite3")
        file = next(part.glob("*.db3")).rename(split / f"split_{index}.db3")
        with closing(sqlite3.connect(file)) as database:
            database.execute("DROP TABLE message_definitions")
    assert spans(load(split, to="whole")) == [(0, 2)]
    (split / "split_1.db3").write_bytes(b"damage" * 1000)
    assert spans(load(split)) == [(0, 1), (1.1, 2)]
    assert "split_1.db3" in caplog.text


def test_no_motion_is_added_twice_as_a_bag_grows(load, tmp_path):
    def grown(*stretches):
        shutil.rmtree(tmp_path / "monday", ignore_errors=True)
        return write_bag(tmp_path / "monday", [m for s in stretches for m in session(*s, 20, 0)])

    load(grown((0, 1)))
    assert spans(load(grown((0, 1), (3, 4)))) == [(0, 1), (3, 4)]
    before, bag = contents(tmp_path / "data"), grown((0, 1), (3, 5))
    for source in (bag, session(3.55, 6, 20, 0)):
        with pytest.raises(UserError, match=r"000001\.npz has part of \S+ already"):
            load(source)
    assert contents(tmp_path / "data") == before
    with pytest.raises(UserError, match="and monday hold the same motion"):
        import_sources([bag, load.bag], tmp_path / "both", [], quiet)
    load.dataset.path(1).unlink()
    assert spans(load(bag)) == [(0, 1), (3, 5)]
    other_arm = [joints(t / 10, ARM, bags.HOME + 0.1) for t in range(30, 40)]
    assert spans(load(other_arm)) == [(0, 1), (3, 5), (3, 3.9)]


def test_an_unreadable_command_or_gripper_reading_makes_no_gap(load):
    times = np.arange(11) / 10
    fingers = [joints(t, [GRIPPER], [0.4] if t < 0.5 else [], "/gripper") for t in times]
    short = bags.command(0.2, np.zeros(3), 1)
    (episode,) = load([*(joints(t, ARM) for t in times), *fingers, short])
    assert episode.steps == 10 and np.allclose(episode["gripper"], 0.5)
    assert np.array_equal(episode["action"], episode["observation"][:, :8])


def test_markers_cut_the_bag_and_carry_the_operators_verdicts(load, tmp_path):
    (whole,) = load(session(0, 1, camera_hz=0), to="whole")
    shown = whole.with_arrays(residual=np.arange(77.0).reshape(11, 7))
    settings = {"robot": {"rate_hz": 10.0, "driver": "kinova"}}

    def mark(start_s, outcome="finished"):
        return start_s + 1.1, episode_marker(
            type(shown)(shown.arrays, {"outcome": outcome}), ns(start_s), settings, "", None
        )

    markers = [mark(1), (2.2, verdict_marker(success=False)), mark(3), mark(5, "discarded")]
    markers += [(6.2, verdict_marker(outcome="discarded")), mark(7), mark(9, "contact")]
    text = bags.store().types["std_msgs/msg/String"]
    sensed = [
        (*m[:3], bags.serialised(m)) for m in session(0, 7.3, 50, 0) + session(7.7, 12, 50, 0)
    ]

    def record(markers):
        messages, writer = sensed.copy(), BagWriter(tmp_path / "bags")
        for at_s, marker in markers:
            data = bytes(bags.store().serialize_cdr(text(marker), text.__msgtype__))
            messages += [(ns(at_s), "/rl_robot/episode", text.__msgtype__, data)]
        for received_ns, topic, kind, data in sorted(messages):
            writer.write(Topic(topic, kind, "", "", []), data, received_ns)
        writer.flush()
        return writer

    writer = record(markers)
    killed = load(writer.folder, to="killed")
    assert spans(killed)[-1] == (10.02, 11.92) and killed[-1].interrupted
    writer.close()
    with (
        closing(record([*markers, mark(10.55)])) as grown,
        pytest.raises(UserError, match=r"000004\.npz has part of"),
    ):
        load(grown.folder, to="killed")

    episodes = load(writer.folder)
    assert spans(episodes) == spans(killed)[:-1] == [(1, 2), (7, 7.3), (7.7, 8), (9, 10)]
    outcomes = [episode.meta["outcome"] for episode in episodes]
    assert outcomes == ["finished", *["the bag has a gap"] * 2, "contact"]
    assert [episode["discount"][-1] for episode in episodes] == [0, 1, 1, 0]
    assert episodes[0].meta["success"] is False
    assert np.array_equal(episodes[2]["residual"], shown["residual"][7:])
    slower = load(writer.folder, "robot.rate_hz=5", to="slower")[0]
    assert np.array_equal(slower["residual"], shown["residual"][::2])
    assert np.allclose(slower["joint_position"], angles(1 + np.arange(6) / 5))


def test_memory_is_flat_as_the_bag_grows_tenfold(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_cuts, "MAX_STEPS", 19)
    peaks = []
    for length_s in (1, 4, 40):  # the first loads the modules
        messages = [*map(joints, np.arange(0, length_s, 0.05))]
        messages += [frame(t, "/image") for t in np.arange(0, length_s, 0.2)]
        bag = write_bag(tmp_path / f"{length_s}", messages, "ros1", chunk_bytes=100_000)
        tracemalloc.start()
        import_sources([bag], tmp_path / f"to{length_s}", ["robot.rate_hz=5"], quiet)
        peaks += [tracemalloc.get_traced_memory()[1]]
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_another_arm_is_refused_even_if_it_numbers_its_joints_alike(load):
    times = np.arange(11) / 10
    for names, at, cause in (
        ([f"iiwa_{name}" for name in ARM], bags.HOME, "iiwa_joint_1 is not a joint of gen3"),
        ([f"j2s7s300_{name}" for name in ARM], bags.HOME, "j2s7s300_joint_1 is not"),
        (ARM, [0, 3, 0, 0, 0, 0, 0], "joint_2 is at 3.00 rad, which a gen3 cannot reach"),
        (ARM, np.degrees(bags.HOME), "not radians"),
    ):
        with pytest.raises(UserError, match=cause):
            load([joints(t, names, at) for t in times])
    assert load([joints(t, ARM, bags.HOME % (2 * np.pi)) for t in times])


def test_a_gripper_that_starts_late_or_reads_nan_does_not_count_as_open(load, caplog):
    times = np.arange(61) / 10
    arm = [joints(t, ARM, stamp_ns=0) for t in times]
    fingers = [joints(t, [GRIPPER], [np.nan if t == 5 else 0.4], stamp_ns=0) for t in times[40:]]
    (episode,) = load(arm + fingers)
    assert np.allclose(episode["gripper"], 0.5) and not caplog.text
    load([joints(t, [*ARM, "hand_e_left"]) for t in times], to="unknown")
    assert "no known gripper is among ['hand_e_left']" in caplog.text


@pytest.mark.parametrize("topic", ["/image", "/image/compressed"])
def test_a_damaged_frame_is_dropped_unless_none_is_whole(load, caplog, topic):
    frames = [frame(t / 10, topic) for t in range(11)]
    for index in (0, 5):
        frames[index][4]["data"] = np.zeros(9, np.uint8)
    (episode,) = load([*session(0, 1, 10, 0), *frames], OBJECT)
    shown = [1, 1, 2, 3, 4, 4, 6, 7, 8, 9, 10]
    assert np.allclose(episode["object_track"][:, 0], 30 + np.array(shown) - 1, atol=0.7)
    assert "2 frames are damaged" in caplog.text
    for each in frames:
        each[4]["data"] = np.zeros(9, np.uint8)
    with pytest.raises(UserError, match=f"cannot read {topic}: .* 9"):
        load([*session(0, 1, 10, 0), *frames], to="none")


def test_relabelling_a_persons_slow_episode_gives_what_its_import_did(load, tmp_path):
    load(session(0, 2, 20, 10), OBJECT, to="shown")
    slow = [frame(t / 30, late_s=t / 15, stamp_ns=ns(t / 10)) for t in range(61)]
    (scored,) = load([*session(0, 6, 20, 0), *slow], f"demo={tmp_path / 'shown'}")
    relabel(tmp_path / "data", tmp_path / "again", [], quiet)
    load(load.bag, OBJECT, to="plain")
    relabel(tmp_path / "plain", tmp_path / "later", [f"demo={tmp_path / 'shown'}"], quiet)
    config = compose(["task=own"])
    demo = Demonstration(read_demonstration(tmp_path / "shown", config).arrays, config)
    assert scored.total_reward != pytest.approx(
        score(scored, demo, build(config.reward)).total_reward
    )
    for name in ("again", "later"):
        relabelled = Dataset(tmp_path / name).load(0)
        assert all(np.allclose(relabelled[key], scored[key]) for key in ("reward", "discount"))
    load(load.bag, to="unseen")
    with pytest.raises(UserError, match="shows the object"):
        relabel(tmp_path / "unseen", tmp_path / "x", [f"demo={tmp_path / 'shown'}"], quiet)
