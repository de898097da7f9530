import pytest

from tests.graph.harness import QUICK, Run


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """A run with no episodes, in a world where its demonstration succeeds. Copy it to change it."""
    folder = tmp_path_factory.mktemp("untrained") / "run"
    words = ("episodes=0", "graph=false", "sim.camera_error_deg=0", "sim.placement_m=0.02")
    with Run("train", *QUICK, *words, f"run_dir={folder}", "--json") as run:
        run.result()
    return folder
