from pathlib import Path

import numpy as np
import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.sim.world import World

EXAMPLE = (Path(__file__).parents[2] / "examples" / "can_on_tray.xml").read_text()
OTHERS = """<worldbody>
  <body pos="0.3 0.2 0.02"><freejoint/><geom size="0.02"/></body>"""


def world(tmp_path, xml, *words):
    (tmp_path / "scene.xml").write_text(xml)
    return World(compose(["task=own", f"task.scene.path={tmp_path / 'scene.xml'}", *words]))


@pytest.mark.parametrize("xml", [EXAMPLE, EXAMPLE.replace("<worldbody>", OTHERS)])
def test_the_object_is_placed_rests_and_has_the_drawn_dynamics(tmp_path, xml):
    scene = world(tmp_path, xml, "sim.draw={mass_scale: 2, friction_scale: 0.5}")
    scene.reset(3, move_arm=True)
    scene.advance(10**9)
    assert 0 < np.abs(scene.object_m[:2] - [0.45, -0.07]).max() <= 0.03
    np.testing.assert_allclose(scene.displacement_m(), 0, atol=5e-4)
    model = scene.physics.model.ptr
    assert model.body("object").mass[0] == pytest.approx(0.2)
    assert model.geom_friction[model.body("object").geomadr[0], 0] == pytest.approx(0.3)


def test_a_scenes_own_time_step_is_not_used(tmp_path):
    xml = EXAMPLE.replace("<worldbody>", '<option timestep="0.05"/><worldbody>')
    assert world(tmp_path, xml).step_ns == World(compose([])).step_ns


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('name="object"', 'name="can"', "body named 'object'"),
        ("<freejoint/>", "", "free joint"),
        ("</worldbody>", "", "cannot use the scene"),
        ("<worldbody>", '<compiler angle="radian"/><worldbody>', "degrees"),
        ('name="tray"', 'name="table"', "table"),
    ],
)
def test_a_scene_that_cannot_be_used_is_refused_with_the_cause(tmp_path, old, new, cause):
    with pytest.raises(UserError, match=cause):
        world(tmp_path, EXAMPLE.replace(old, new))


def test_the_box_about_a_round_object_is_that_of_its_pixels(tmp_path):
    scene = world(tmp_path, EXAMPLE, "sim.placement_m=0", "sim.placement_deg=0")
    red, green, _ = scene.frame().image.astype(int).transpose(2, 0, 1)
    rows, columns = np.nonzero(green > red + 30)
    x, y, width, height = scene.camera.object_box()
    drawn = [columns.min(), rows.min(), columns.max(), rows.max()]
    np.testing.assert_allclose([x, y, x + width - 1, y + height - 1], drawn, atol=5)
