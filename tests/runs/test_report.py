import base64
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from rl_robot.data.episode import REQUIRED, Episode, video_path
from rl_robot.runs import plots
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.report import write_report
from rl_robot.vision.video import write_video

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

TRAIN = {
    "kind": "train",
    "episode": 1,
    "return": 2.0,
    "success": None,
    "outcome": "finished",
    "robot_seconds": 605.0,
    "wall_seconds": 59.7,
}
EVALUATION = {"kind": "evaluation", "episode": 1, "return": 3.0, "success": 0.5, "best": True}
COMPARISON = {
    "kind": "comparison",
    "episode": 1,
    "episodes": 50,
    "base_success": 0.12,
    "success": 0.96,
    "base_interval": [0.06, 0.24],
    "interval": [0.87, 0.99],
    "base_return": 4.0,
    "return": 31.0,
    "labels": "simulator",
}


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path)


def report(folder, rows, *, title="pick", simulated=True, plan=None):
    folder.metrics.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return write_report(folder, title=title, simulated=simulated, plan=plan).read_text()


def tracked(**arrays):
    track = np.linspace([10, 10, 0, 1], [40, 30, 0.3, 1], 9)
    return Episode({**dict.fromkeys(REQUIRED, np.zeros(9)), "object_track": track, **arrays})


def test_a_full_report_embeds_every_figure_and_video_and_refers_to_nothing_else(folder):
    image = np.zeros((48, 64, 3), np.uint8)
    tracked(object_image=image, object_box=np.array([5, 5, 10, 10])).save(folder.demo)
    videos = [video_path(folder.example(name)) for name in ("base", "learned")]
    for length, video in enumerate(videos, start=2):
        tracked().save(video.with_suffix(".npz"))
        write_video(video, [image] * length, 10)
    page = report(folder, [TRAIN, EVALUATION, COMPARISON], plan=np.eye(8))
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)', page))
    assert page.count("<img") == 3
    embedded = re.findall('video/mp4;base64,([^"]*)', page)
    assert list(map(base64.b64decode, embedded)) == [video.read_bytes() for video in videos]


def test_the_headline_gives_the_last_comparison_and_where_it_came_from(folder):
    page = report(folder, [TRAIN, COMPARISON | {"success": 0.33}, COMPARISON])
    for text in (">12%<", ">96%<", "87% to 99%", "in simulation", "ground truth", "10 min 5 s"):
        assert text in page
    assert ">33%<" not in page


def test_a_real_run_does_not_speak_of_simulation(folder):
    page = report(folder, [TRAIN, COMPARISON | {"labels": "operator"}], simulated=False)
    assert "judged by the operator" in page
    assert "simulat" not in page.lower()


def test_the_users_text_is_escaped(folder):
    page = report(folder, [TRAIN | {"outcome": "<b>stop</b>"}], title="<script>{{ 7 * 7 }}")
    assert "&lt;script&gt;{{ 7 * 7 }}" in page
    assert "&lt;b&gt;stop" in page


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [TRAIN],
        [TRAIN | {"return": None}],
        [EVALUATION | {"success": None}],
        [COMPARISON | {"success": None, "return": None, "base_interval": [None, None]}],
    ],
)
def test_any_part_may_be_absent(folder, rows):
    assert "None" not in re.sub('src="[^"]*', "", report(folder, rows, plan=np.zeros((0, 5))))


def test_a_damaged_episode_is_named_and_the_rest_is_reported(folder, caplog):
    folder.demo.write_bytes(b"damaged")
    tracked().save(folder.example("learned"))
    assert "Object tracks" in report(folder, [])
    assert "demo.npz" in caplog.text


def test_the_star_marks_the_last_policy_that_was_kept():
    rows = [EVALUATION | {"episode": k, "best": k < 30} for k in (10, 20, 30)]
    axes = Figure().subplots()
    plots.mark_best(axes, rows, "return", colour="red", label="kept")
    assert axes.lines[0].get_xydata().tolist() == [[20, 3.0]]


def test_the_running_mean_uses_only_the_past():
    assert plots.trailing_mean(np.array([2.0, 4, 6, 8]), 2).tolist() == [2, 3, 5, 7]
