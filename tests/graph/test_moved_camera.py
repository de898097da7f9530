"""The check of the scene before a start, on a recording whose camera has been knocked."""

from contextlib import contextmanager
from itertools import product
from unittest.mock import Mock

import numpy as np
import safetensors.numpy
from rl_msgs.msg import ArmCommand

from rl_robot.config.compose import compose
from rl_robot.data.dataset import Dataset
from rl_robot.nodes import names
from rl_robot.nodes.episodes import Episodes
from rl_robot.sim.world import World
from rl_robot.workflows.recording import OBJECT
from tests.graph.harness import Run
from tests.graph.player import PATIENT, SCENE, answer_until


def taped(scene):
    """The table with marks all over it, since a bare one has nothing to compare."""
    rng, marks = np.random.default_rng(0), ""
    for x, y in product(np.arange(-0.1, 0.7, 0.09), np.arange(-0.45, 0.3, 0.09)):
        (dx, dy), (a, b) = rng.uniform(-0.02, 0.02, 2), rng.uniform(0.006, 0.022, 2)
        grey, turn = rng.choice([0.05, 0.25, 1.0]), rng.uniform(0, 90)
        marks += (
            f'<geom type="box" size="{a} {b} 0.0002" pos="{x + dx} {y + dy} 0" euler="0 0 {turn}" '
            f'rgba="{grey} {grey} {grey} 1" contype="0" conaffinity="0"/>'
        )
    return scene.replace("<worldbody>", f"<worldbody>{marks}")


def test_a_moved_camera_holds_the_start_until_it_is_accepted(tmp_path):
    (scene := tmp_path / "scene.xml").write_text(taped(SCENE.read_text()))
    words = ["task=own", f"task.scene.path={scene}"]
    yesterday = World(compose(words))
    image, box = np.ascontiguousarray(yesterday.frame().image), yesterday.camera.object_box()
    (demos := tmp_path / "demos").mkdir()
    selected = {"object_image": image, "object_box": np.array(box)}
    safetensors.numpy.save_file(selected, demos / OBJECT)

    knocked = "sim.draw={camera_turn_deg: [0, 0, 1.5]}"
    with Run("record", "--to", demos, *words, knocked, *PATIENT, "--json") as run:
        probe = run.join()
        commands = probe.watch(ArmCommand, names.COMMAND)
        answer_until(run, probe, lambda status: "the camera has moved" in status.reason)
        assert not any("finish" in probe.status().choices for _ in range(10))
        assert not commands
        answer_until(run, probe, lambda status: "finish" in status.choices, "accept")
        run.until(lambda: commands)
        answer_until(run, probe, lambda status: "1 recorded" in status.question, "finish")
        run.said("kept, but marked as failed")
        assert probe.decide("redo")
        answer_until(run, probe, lambda status: "0 recorded" in status.question)
        probe._press("quit")
        assert run.result()["episodes"] == 0
    assert not len(Dataset(demos)) and list(demos.glob("discarded/*/000000.npz"))
    assert list(demos.glob("bags/*/*.mcap"))


def test_accepting_the_scene_does_not_accept_what_comes_into_it_later():
    @contextmanager
    def accepted_at_once(question, choices, on_decision):
        on_decision("accept")
        yield

    episodes = Mock(config=Mock(lockstep=False), operator=Mock(offering=accepted_at_once))
    problems = ["", "the scene is not still", "something new is in view", ""]
    episodes._check.call.side_effect = [Mock(problem=problem) for problem in problems]
    assert Episodes.scene_problem(episodes, lambda _: "", 60) == ""
    asked = [call.kwargs["accept"] for call in episodes._check.call.call_args_list[1:]]
    assert asked == [True, False, False]
