"""The fixture's labels and the safety filter are the same on the graph as in one process."""

import pytest

from rl_robot.data.dataset import Dataset
from tests.graph.evidence import differences
from tests.graph.harness import QUICK, Run
from tests.workflows.gate_filter import WORLD, made_filter


@pytest.mark.long
def test_the_graph_filters_and_marks_contacts_as_one_process_does(tmp_path):
    made_filter(0.018).save(tmp_path / "filter")  # too lax, so that a post is still grazed
    words = ("--json", *QUICK, *WORLD, "episodes=4", f"safety_filter={tmp_path / 'filter'}")
    words += ("learner.search_episodes=0", "explorer.std=0.5", "log.videos=false")
    for graph in ("true", "false"):
        with Run("train", *words, f"graph={graph}", f"run_dir={tmp_path / graph}") as run:
            run.result()
    assert differences(tmp_path / "true", tmp_path / "false") == []
    episodes = list(Dataset(tmp_path / "true"))
    assert any(episode["filtered"].any() for episode in episodes)
    assert any(episode["constraint"][:-1].any() for episode in episodes)
