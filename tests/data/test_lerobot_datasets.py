"""LeRobotDataset v3: round trips of our episodes, and strangers' datasets."""

import json

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode, video_path
from rl_robot.vision.video import read_frames, write_video
from rl_robot.workflows.exporting import export
from tests.data.foreign import contents, imported, quiet

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def greys(values):
    return (np.full((32, 48, 3), value, np.uint8) for value in values)


def shades(path):
    return [frame.image.mean() for frame in read_frames(path)]


def ours(root, seed=0, rate_hz=10):
    """Three episodes, whose two cameras grow lighter and darker by the row."""
    rng, dataset = np.random.default_rng(seed), Dataset(root)
    for index in range(3):
        rows = int(rng.integers(4, 12))
        shapes = {"observation": (5,), "action": (3,), "reward": (), "residual": (7,)}
        shapes |= {"joint_position": (7,), "gripper": (), "others": (2, 1), f"odd_{index}": (1,)}
        arrays = {key: rng.normal(size=(rows, *shape)) for key, shape in shapes.items()}
        arrays |= {"stamp": np.arange(rows) / rate_hz, "intervened": rng.random(rows) < 0.5}
        arrays |= {"discount": np.append(np.ones(rows - 1), index % 2), "object_box": np.arange(4)}
        meta = {"index": index, "outcome": "finished", "success": index == 1, "task": f"é{index}"}
        dataset.commit(Episode(arrays, meta))
        for camera, values in (("", 20 * np.arange(rows)), ("wrist", 250 - 20 * np.arange(rows))):
            write_video(video_path(dataset.path(index), camera), greys(values), rate_hz)
    return list(dataset)


def strangers(root, names=("a", "b"), **more):
    """Episodes of 4 and 5 frames in one file and one video. Each value is ten times its frame's."""
    index, vector = np.arange(9), {"dtype": "float32", "shape": [2], "names": list(names)}
    state = (10.0 * index[:, None] + [ord(name) for name in names]).tolist()
    frame, camera = np.r_[0:4, 0:5], "observation.images.top"
    data = {"observation.state": state, "action": state, "timestamp": frame / 5, **more}
    data |= {"frame_index": frame, "episode_index": (index >= 4).astype(int)}
    video = {"chunk_index": [0, 0], "file_index": [0, 0]}
    video |= {"from_timestamp": [0, 0.8], "to_timestamp": [0.8, 1.8]}
    episodes = {"episode_index": [0, 1], "length": [4, 5], "tasks": [["stack"]] * 2}
    episodes |= {f"videos/{camera}/{key}": values for key, values in video.items()}
    for folder, table in (("data", data), ("meta/episodes", episodes)):
        (root / folder / "chunk-000").mkdir(parents=True)
        pq.write_table(pa.table(table), root / folder / "chunk-000" / "file-000.parquet")
    write_video(root / "videos" / camera / "chunk-000" / "file-000.mp4", greys(10 * index), 5)
    features = {"observation.state": vector, "action": vector, camera: {"dtype": "video"}}
    place = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    info = {"codebase_version": "v3.0", "fps": 5, "features": features, "video_path": place}
    (root / "meta" / "info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize(("seed", "rate_hz"), [(0, 10), (1, 12.4), (2, 30)])
def test_seeded_round_trips_keep_every_column_label_and_frame(tmp_path, seed, rate_hz):
    originals = ours(tmp_path / "ours", seed, rate_hz)
    result = export(tmp_path / "ours", tmp_path / "lerobot", ["format=lerobot"], quiet)
    assert result["transitions"] == sum(episode.steps for episode in originals)
    _, episodes = imported(tmp_path / "lerobot", tmp_path / "back")
    for was, now in zip(originals, episodes, strict=True):
        assert now.arrays.keys() == was.arrays.keys() and was.meta.items() <= now.meta.items()
        for key, array in was.arrays.items():
            single = key in ("observation", "action", "reward")
            np.testing.assert_array_equal(now[key], array.astype("f4") if single else array)
        path, values = Dataset(tmp_path / "back").path(now.meta["index"]), np.arange(was.steps + 1)
        np.testing.assert_allclose(shades(video_path(path)), 20 * values, atol=5)
        np.testing.assert_allclose(shades(video_path(path, "wrist")), 250 - 20 * values, atol=5)
    assert imported(tmp_path / "lerobot", tmp_path / "ours")[0]["episodes"] == 0


def test_a_frame_pairs_a_state_with_the_action_taken_in_it(tmp_path):
    episodes = ours(tmp_path / "ours")
    export(tmp_path / "ours", tmp_path / "out", [], quiet)
    table = pq.read_table(tmp_path / "out/data/chunk-000/file-000.parquet").to_pydict()
    stats = json.loads((tmp_path / "out/meta/stats.json").read_text())
    for column, key, part in [
        ("observation.state", "observation", np.s_[:-1]),
        ("action", "action", np.s_[1:]),
        ("next.reward", "reward", np.s_[1:]),
    ]:
        rows = np.concatenate([episode[key][part] for episode in episodes])
        np.testing.assert_allclose(table[column], rows, atol=1e-6)
        for name, measure in (("std", np.std), ("mean", np.mean), ("q50", np.median)):
            np.testing.assert_allclose(stats[column][name], measure(rows, axis=0), atol=1e-6)
    values = np.concatenate([20 * np.arange(episode.steps + 1) for episode in episodes]) / 255
    for name, measure in (("std", np.std), ("mean", np.mean), ("q50", np.median)):
        seen = stats["observation.images.tracked"][name]
        np.testing.assert_allclose(seen, np.full((3, 1, 1), measure(values)), atol=0.02)
    assert (sum(table["next.done"]), sum(table["next.truncated"])) == (2, 1)


def test_one_episode_without_rewards_or_video_costs_the_others_nothing(tmp_path):
    first, second, third = ours(tmp_path / "ours")
    dataset = Dataset(tmp_path / "ours")
    second.with_meta(rewarded=False).save(dataset.path(1))
    third.with_meta(outcome="no frames").save(dataset.path(2))
    for path in dataset.root.glob("episodes/000002.*mp4"):
        path.unlink()
    result = export(dataset.root, tmp_path / "out", [], quiet)
    assert (result["episodes"], result["cameras"]) == (2, ["tracked", "wrist"])
    assert "next.reward" not in (tmp_path / "out/meta/info.json").read_text()
    _, episodes = imported(tmp_path / "out", tmp_path / "back")
    np.testing.assert_array_equal(episodes[0]["reward"], first["reward"])


def test_an_absurdly_wide_frame_is_refused_from_the_footer(tmp_path):
    wide = pa.FixedSizeListArray.from_arrays(np.zeros(9 * 600_000, np.int8), 600_000)
    with pytest.raises(UserError, match="the most is 500,000"):
        imported(strangers(tmp_path / "theirs", wide=wide), tmp_path / "out")


def test_a_failed_export_leaves_nothing_and_none_replaces_a_folder(tmp_path):
    ours(tmp_path / "ours")
    (tmp_path / "ours/episodes/000002.mp4").write_text("damaged")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"000002\.mp4"):
        export(tmp_path / "ours", tmp_path / "new" / "out", [], quiet)
    with pytest.raises(UserError, match="exists already"):
        export(tmp_path / "ours", tmp_path / "ours", [], quiet)
    assert contents(tmp_path) == before


def test_a_strangers_states_actions_and_video_are_enough(tmp_path):
    _, [first, second] = imported(strangers(tmp_path / "theirs"), tmp_path / "out")
    assert (first.steps, second.steps) == (3, 4) and second["discount"].all()
    assert (second.meta["rewarded"], second.meta["task"]) == (False, "stack")
    np.testing.assert_array_equal(second["action"][1:], second["observation"][:-1])
    seen = shades(tmp_path / "out/episodes/000001.mp4")
    np.testing.assert_allclose(seen, second["observation"][:, 0] - ord("a"), atol=3)


def test_a_strangers_terminal_keeps_its_last_reward(tmp_path):
    more = {"next.reward": np.arange(9.0), "next.done": np.arange(9) == 3}
    _, [first, second] = imported(strangers(tmp_path / "theirs", **more), tmp_path / "out")
    assert first["reward"].tolist() == [0, 0, 1, 2, 3] and first["discount"][-1] == 0
    assert second["reward"].tolist() == [0, 4, 5, 6, 7] and second["discount"][-1] == 1
    np.testing.assert_allclose(first["stamp"], np.arange(5) / 5)
    seen = shades(tmp_path / "out/episodes/000000.mp4")
    np.testing.assert_allclose(seen, [0, 10, 20, 30, 30], atol=3)


def test_joints_are_matched_by_name_across_imports(tmp_path):
    imported(strangers(tmp_path / "one"), tmp_path / "out")
    result, _ = imported(strangers(tmp_path / "two", names=("b", "a")), tmp_path / "out")
    assert (result["episodes"], result["duplicates"]) == (0, 2)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("meta/info.json", lambda b: b.replace(b"v3.0", b"v2.1"), "LeRobotDataset v2.1"),
        ("meta/info.json", lambda b: b.replace(b'"videos/', b'"../'), "outside the dataset"),
        ("meta/info.json", lambda b: b.replace(b'"fps": 5', b'"fps": 2'), "no frame at"),
        ("meta/info.json", lambda b: b.replace(b'"fps": 5', b'"fps": null'), "fps is null"),
        ("data/*/*", lambda b: b[:-20], r"file-000\.parquet"),
        ("data/*/*", None, "episode 0 are missing"),
        ("videos/*/*/*", lambda b: b[:-20], r"file-000\.mp4"),
        ("videos/*/*/*", None, r"file-000\.mp4: No such file"),
    ],
)
def test_a_damaged_or_older_dataset_is_named(tmp_path, name, damage, cause):
    [path] = strangers(tmp_path / "theirs").glob(name)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(UserError, match=cause):
        imported(tmp_path / "theirs", tmp_path / "out")
    assert not (tmp_path / "out").exists()
