import csv
import json
import re

import pytest

from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.runs import metrics
from rl_robot.runs.comparison import Run, write_comparison
from rl_robot.workflows.reporting import report_runs

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def run(root, rows, *words):
    root.mkdir()
    (root / "config.yaml").write_text(to_yaml(compose([*words, f"run_dir={root}"])))
    (root / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return root


def online(success):
    rows = []
    for episode in (10, 20):
        spent = {"episode": episode, "robot_seconds": 5 * episode, "wall_seconds": episode}
        found = {"episode": episode, "success": success, "return": 0.5, "robot_seconds": 25}
        rows += [{"kind": "train", **spent}, {"kind": "evaluation", **found}]
    return rows


def test_seeds_are_pooled_and_settings_are_named_by_what_differs(tmp_path):
    roots = [
        run(tmp_path / f"a{seed}", online(success), f"seed={seed}")
        for seed, success in enumerate([0.2, 1.0, 0.6])
    ]
    roots.append(run(tmp_path / "b", online(0.4), "reward=dtw"))
    result = report_runs(roots, [], tmp_path / "out")
    groups = [row["group"] for row in result["runs"]]
    assert groups[1:] == [groups[0], groups[0], "reward=dtw"]
    page = (tmp_path / "out/report.html").read_text()
    assert "<td>60% (20% to 100%)</td>" in page
    assert "<td>2 min 30 s</td>" in page  # 100 s of training and 50 s of validation
    points = list(csv.DictReader((tmp_path / "out/curves.csv").read_text().splitlines()))
    assert [(p["robot_seconds"], p["wall_seconds"]) for p in points[:2]] == [
        ("75.0", "10"),
        ("150.0", "20"),
    ]
    assert (tmp_path / "out/success.pdf").read_bytes().startswith(b"%PDF")


def test_unlike_and_empty_runs_of_one_seed_stay_apart_and_their_names_stay_text(tmp_path):
    stepped = [
        {"kind": "update", "step": 100, "wall_seconds": 2},
        {"kind": "update", "step": 200, "wall_seconds": 4},
        {"kind": "evaluation", "step": 100, "return": -3.0},
    ]
    roots = [
        run(tmp_path / "a", stepped, "method=bc", "env=gym:Pendulum-v1"),
        run(tmp_path / "<b>$x_$", online(1.0)),
        run(tmp_path / "c", []),
    ]
    runs = report_runs(roots, [], tmp_path / "out")["runs"]
    assert len({row["group"] for row in runs}) == 3
    assert (runs[0]["step"], runs[0]["return"]) == (200, -3)
    assert "<b>" not in (tmp_path / "out/report.html").read_text()


def test_a_comparison_never_replaces_a_runs_report(tmp_path):
    roots = [run(tmp_path / name, []) for name in "ab"]
    with pytest.raises(UserError, match="is a run's folder"):
        report_runs(roots, [], roots[0])


def test_a_result_is_that_of_the_policy_that_the_run_has_now():
    best = {"kind": "evaluation", "step": 1, "best": True}
    worse, test = {"kind": "evaluation", "step": 2, "best": False}, {"kind": "test", "step": 1}
    update, unranked = {"kind": "update", "step": 2}, {"kind": "evaluation", "step": 3}
    assert metrics.result([best, update, worse, test]) is test
    assert metrics.result([best, test, update, worse]) is best
    assert metrics.result([best, update, unranked]) is unranked
    assert metrics.best_evaluation([best, update, unranked]) is None
    assert metrics.result([best, test, test | {"changed": ["sim.placement_m=0.1"]}]) is test


def test_seeds_that_each_have_their_own_filter_are_pooled(tmp_path):
    roots = [run(tmp_path / f"{n}", [], f"seed={n}", f"safety_filter=sha256-{n}") for n in (0, 1)]
    runs = report_runs([*roots, run(tmp_path / "plain", [])], [], tmp_path / "out")["runs"]
    assert [row["group"] for row in runs] == ["filtered=true", "filtered=true", "filtered=false"]


def test_a_dozen_settings_each_have_a_line_of_their_own(tmp_path):
    runs = [Run(tmp_path, f"setting {n}", 0, "Simulation", online(n / 12)) for n in range(12)]
    write_comparison(runs, tmp_path)
    legend = (tmp_path / "success.svg").read_text().partition('id="legend_1"')[2]
    assert len(set(re.findall(r'style="(fill: none;[^"]*)', legend))) == 12
