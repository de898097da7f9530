"""A card slides on a made-up table, under the camera of `tests.data.demonstrations`."""

from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.config.schema import HumanConfig
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode
from rl_robot.workflows.reward_demo import with_reward_demo
from tests.data.demonstrations import push, settings

FINE = 2
_blots = np.random.default_rng(0).uniform(70, 190, (48, 64, 1)).astype(np.uint8).repeat(3, 2)
CLOTH = cv2.resize(_blots, (640, 480), interpolation=cv2.INTER_CUBIC)
PLAIN = np.full_like(CLOTH, 150)
START_M, MOVE_M = np.array([0.47, -0.02]), np.array([0.03, 0.08])
CORNERS = np.float32([[0, 0], [640, 0], [640, 480], [0, 480]])
SLANTED = cv2.getPerspectiveTransform(
    CORNERS, np.float32([[520, 400], [10, 370], [90, 20], [450, 50]])
)
VIEWS = {
    "larger": lambda image: image,
    "stretched": lambda image: cv2.resize(image, (640, 360), interpolation=cv2.INTER_AREA),
    "cropped": lambda image: image[40:400, 160:560],
    "elsewhere": lambda image: cv2.warpPerspective(image, SLANTED, (540, 420)),
}


def scene(place_m, table=CLOTH):
    x, y = np.rint(FINE * ([160, 120] + [500, -500] * (place_m - [0.45, 0]))).astype(int)
    image = table.copy()
    image[y - 20 : y + 20, x - 20 : x + 20] = (230, 90, 20)
    return image


def base(table=CLOTH, lift_m=0.0):
    arrays = push()
    picture = cv2.resize(scene(np.array([0.45, 0]), table), (320, 240), None, 0, 0, cv2.INTER_AREA)
    arrays["tool_pose"] = arrays["tool_pose"] + np.outer(arrays["stamp"], lift_m * np.eye(7)[2])
    zeros = dict.fromkeys(("observation", "reward", "discount"), np.zeros(41))
    return Episode({**arrays, **zeros, "object_image": picture})


def filmed(path, view, table=CLOTH, move_m=MOVE_M, lead_in_s=3.0):
    """As a phone saves it: on its side, at an uneven rate. The slide takes a second."""
    times_s = np.r_[0, lead_in_s + np.cumsum(np.random.default_rng(0).uniform(0.03, 0.12, 20))]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "threads": "1"})
        stream.width, stream.height = view(table).shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(90)
        for time_s in times_s:
            image = view(scene(START_M + np.clip(time_s - lead_in_s, 0, 1) * move_m, table))
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(image, -1)), "rgb24")
            frame.pts, frame.time_base = round(1000 * time_s), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def rewarded(video, shown=None, goal="object", **human):
    config = replace(settings(goal), human=HumanConfig(**human))
    return Demonstration(with_reward_demo(shown or base(), video, config).arrays, config)


@pytest.mark.parametrize("view", VIEWS)
def test_the_target_is_the_videos_way_at_the_bases_pace_from_any_viewpoint(tmp_path, view):
    demo, own = rewarded(filmed(tmp_path / "a.mp4", VIEWS[view])), Demonstration(push(), settings())
    share = np.maximum(np.arange(41) / 20 - 1, 0)[:, None]
    np.testing.assert_allclose(demo.path[:, :2], [0.45, 0] + share * MOVE_M, atol=0.005)
    np.testing.assert_allclose(demo.path[-1, :3], [0.48, 0.08, 0], atol=0.002)
    assert abs(demo.contact_step - own.contact_step) <= 1
    start = own.path[0] + 0.02 * np.eye(len(own.path[0]))[0]
    np.testing.assert_allclose(
        demo.actions_from(start)[15:], own.actions_from(start)[15:], atol=1e-9
    )


@pytest.mark.parametrize("selection", ["180,220", "158,198,44,44"])
def test_a_goal_in_the_world_is_where_the_chosen_object_ends(tmp_path, selection):
    demo = rewarded(filmed(tmp_path / "a.mp4", VIEWS["cropped"]), goal="world", object=selection)
    np.testing.assert_allclose(demo.path[[0, -1], :2], [[0.45, 0], START_M + MOVE_M], atol=0.002)


def test_a_viewpoint_that_cannot_be_shown_is_refused_unless_vouched_for(tmp_path):
    video = filmed(tmp_path / "a.mp4", VIEWS["larger"], PLAIN)
    with pytest.raises(UserError, match="too few features"):
        rewarded(video, base(PLAIN))
    assert rewarded(video, base(PLAIN), same_camera=True).size_m == pytest.approx(0.0854, abs=0.002)


def test_a_video_that_would_give_a_wrong_reward_is_refused(tmp_path):
    video, shifts = filmed(tmp_path / "a.mp4", VIEWS["elsewhere"]), iter(range(99))
    with pytest.raises(UserError, match="not a lift"):
        rewarded(video, base(lift_m=0.03))
    with pytest.raises(UserError, match="click at 9000,100 is outside"):
        rewarded(video, object="9000,100")
    with pytest.raises(UserError, match="does not move"):
        rewarded(video, span_s=[4.1, 9])
    with pytest.raises(UserError, match="16 cm from where the base"):
        rewarded(filmed(tmp_path / "b.mp4", VIEWS["larger"], move_m=np.array([-0.02, -0.06])))
    with pytest.raises(UserError, match="longer than 300 s"):
        rewarded(filmed(tmp_path / "d.mp4", lambda image: image[:64, :64], lead_in_s=400))
    with pytest.raises(UserError, match="must stand still"):
        rewarded(filmed(tmp_path / "c.mp4", lambda image: np.roll(image, next(shifts), axis=1)))
