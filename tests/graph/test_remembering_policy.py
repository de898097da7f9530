"""A policy with memory acts on the graph as it does in one process."""

import numpy as np
import pytest

from tests.graph.evidence import episode_paths, read_episode
from tests.graph.harness import QUICK, Run

TASK = ("method=ppo", "task=hidden_pick", "steps=100", "method.batch_steps=100")


def result(*words):
    with Run(*words, "--json") as run:
        return run.result()


@pytest.mark.long
@pytest.mark.parametrize("pixels", ["pixels=false", "pixels=true"])
def test_alone_and_as_a_base_it_acts_alike_on_the_graph_with_the_cube_hidden(tmp_path, pixels):
    base, runs = tmp_path / "base", [tmp_path / "true", tmp_path / "false"]
    result("pretrain", *TASK, *QUICK, pixels, f"run_dir={base}")
    alone = [result("eval", base, "episodes=2", f"graph={run.name}") for run in runs]
    assert alone[0] == alone[1]
    for run in runs:
        result("train", f"base={base}", *QUICK, "episodes=2", f"graph={run.name}", f"run_dir={run}")
    on_graph, in_process = ([*map(read_episode, episode_paths(run))] for run in runs)
    assert len(on_graph) == 2
    for ours, theirs in zip(on_graph, in_process, strict=True):
        np.testing.assert_array_equal(ours["base_action"], theirs["base_action"])
        assert ours["object_track"][:3, 3].all() and not ours["object_track"][8:15, 3].any()
