"""What every scripted task must do, on every arm."""

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.resources import resource
from rl_robot.data.demonstration import Demonstration
from rl_robot.robot.preview import check_path
from rl_robot.sim.tasks import Pick
from rl_robot.sim.world import World
from rl_robot.workflows.simulation import set_up
from tests.robot.arms import MODELS
from tests.sim.worlds import nominal, play_script

FILES = resource("configs", "task").glob("*.yaml")
TASKS = sorted({path.stem for path in FILES if "\nenv:" not in path.read_text()} - {"own"})
MOVES_M = {
    "pick": ([0, 0.11, 0.08], 0.04),
    "push": ([0, 0.16, 0], 0.025),
    "place": ([0, 0.14, 0.07], 0.035),
    "turn": ([0, 0.1, 0], 0.03),
    "gate": ([0, 0.2, 0.046], 0.04),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("task", TASKS)
def test_the_scripted_demonstration_succeeds_in_the_nominal_scene(task: str, model: str) -> None:
    config, episode, _ = set_up(nominal(f"task={task}", f"robot.model={model}", "sim.draw={}"))
    assert 4 <= episode.seconds <= 6
    if task in MOVES_M:
        np.testing.assert_allclose(config.sim.demonstrated_m, MOVES_M[task][0], atol=0.01)
        assert config.task.tolerance_m == MOVES_M[task][1]
    demo = Demonstration(episode.arrays, config)
    check_path(config, demo)
    assert demo.achieved(episode["object_track"]), "the camera must see it succeed"
    world = World(config)
    world.advance(10**9)
    assert np.abs(world.displacement_m()).max() < 1e-3 and not world.succeeded()
    assert play_script(world, config)


@pytest.mark.parametrize(
    ("member", "mistake", "cause"),
    [
        ("add_object", lambda *_: None, "needs a body named 'object'"),
        ("script", lambda _: [], "times that increase"),
        ("script", lambda _, right=Pick.script: right(_)[::-1], "times that increase"),
        ("start_m", (0.45, 0.9), "out of the camera's view"),
    ],
)
def test_a_mistake_in_a_new_task_is_named(member, mistake, cause, monkeypatch) -> None:
    monkeypatch.setattr(Pick, member, mistake, raising=False)
    with pytest.raises(UserError, match=cause):
        set_up(nominal("task=pick"))
