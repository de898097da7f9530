"""What every shipped base policy promises, and how the nearest demonstration is chosen."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.config.plugins import build
from rl_robot.config.resources import resource
from rl_robot.data.demonstration import STACKED, Demonstration
from rl_robot.data.episode import BASE_POLICY
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.features import SIZE
from rl_robot.policies.nearest import Nearest
from rl_robot.policies.residual import Actor
from rl_robot.robot.preview import check_path
from tests.data.demonstrations import push, seen, settings

NAMES = sorted(path.stem for path in resource("configs", "base").glob("*.yaml"))
STARTS_M = (0, 0.03, -0.03, 0.005)
assert_close = partial(np.testing.assert_allclose, atol=1e-9)


def shown(dx_m):
    """The push with its object further along x. The image features are the object's pixel."""
    arrays = push()
    arrays["tool_pose"][0, :3] = 0.42, 0, 0.18
    arrays["action"][:, 0] += dx_m * np.minimum(np.arange(41) / 10, 1)
    arrays["object_track"][:, 0] += 500 * dx_m
    return arrays | {"image_features": arrays["object_track"][:, :2]}


def several(first, *others, **robot):
    keys = STACKED.keys() & first.keys() if others else ()
    stacked = {STACKED[key]: np.stack([other[key] for other in others], 1) for key in keys}
    return Demonstration(first | stacked, settings(**robot))


def played(policy, places_m):
    policy.reset(0)
    views = [seen(*place_m) for place_m in places_m]
    views = [replace(view, image_features=np.array(view.object_track[:2])) for view in views]
    return np.array([policy.act(view).vector() for view in views])


@cache
def plugin(name):
    return compose([f"base={name}"]).base


def built(name, demo):
    if name != "bundle":
        return build(plugin(name), demo)
    weights = safetensors.numpy.save(Actor([SIZE, 8, 4]).arrays())
    bundle = Bundle(meaning(replace(settings(), base=plugin("nearest"))), demo.source, weights, {})
    carrying = Demonstration(demo.source | {BASE_POLICY: bundle.pack()}, settings())
    return build(plugin(name) | {"digest": bundle.digest}, carrying)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("count", [1, 4])
def test_it_reaches_the_end_without_a_jump_whatever_it_sees(name, count):
    policy = built(name, several(*map(shown, STARTS_M[:count])))
    still = played(policy, [(0, 0)] * 42)
    assert_close(still, push()["action"][[*range(1, 41), 40, 40]])
    for seed in range(4):
        places_m = np.random.default_rng(seed).uniform(-0.04, 0.04, (40, 2))
        actions = played(policy, places_m)
        assert np.linalg.norm(np.diff(actions[:, :3], axis=0), axis=1).max() < 0.02
        assert_close(actions[-1, :2], still[-1, :2] + places_m[0])
        np.testing.assert_array_equal(actions, played(policy, places_m))


@pytest.mark.parametrize("features", ["object", "image"])
def test_it_plays_the_nearest_and_changes_only_to_one_within_reach(features):
    everyone = [shown(dx_m) for dx_m in STARTS_M]
    policy = Nearest(several(*everyone), features, retarget=False)
    for arrays, dx_m in zip(everyone, STARTS_M, strict=True):
        assert_close(played(policy, [(dx_m + 0.002, 0)] * 40), arrays["action"][1:])
    moved = [(0, 0)] * 12 + [(0.03, 0)] * 28
    assert_close(played(policy, moved)[-1], everyone[3]["action"][-1])
    everyone[3]["action"][11, 7] = 1  # it grasps a step later
    policy = Nearest(several(*everyone), features, retarget=False)
    assert_close(played(policy, moved), everyone[0]["action"][1:])


def test_a_further_demonstration_is_slowed_like_the_first():
    other = several(shown(0), shown(0.03), speed=0.4).each()[1]
    np.testing.assert_array_equal(other.actions, several(shown(0.03), speed=0.4).actions)


def test_a_further_demonstration_that_leaves_the_envelope_is_refused():
    with pytest.raises(UserError, match=r"further demonstrations goes past.*highest x"):
        check_path(settings(), several(shown(0), shown(0.25)))
