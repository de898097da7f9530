import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.data.demonstration import Demonstration
from rl_robot.policies import features
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import SETTINGS, TENSORS, Bundle
from rl_robot.policies.residual import Actor
from tests.data.demonstrations import OVERHEAD, push, seen


@pytest.fixture(scope="module")
def bundle() -> Bundle:
    config = compose(["robot.speed=0.5", "residual.limit=[0.03,0.03,0,0,0,0,0]"])
    config = replace(config, camera=replace(config.camera, calibration=OVERHEAD))
    rng, arrays = np.random.default_rng(0), Actor([features.SIZE, 8, 2]).arrays()
    for name in arrays:
        if name.startswith("weights"):
            arrays[name] = rng.normal(0, 0.3, arrays[name].shape).astype(np.float32)
    return Bundle(meaning(config), push(), safetensors.numpy.save(arrays), {"episode": 7})


def actions(bundle: Bundle) -> np.ndarray:
    config = compose([], bundle.settings)
    policies = Policies(config, Demonstration(bundle.demo, config))
    policy = policies.for_episode(bundle.weights, 0, 0, explore=False)
    policy.reset(0)
    return np.array([policy.act(seen(0.02, 0)).vector() for _ in range(30)])


def test_a_moved_bundle_acts_the_same(bundle: Bundle, tmp_path: Path) -> None:
    bundle.save(tmp_path / "here")
    loaded = Bundle.load((tmp_path / "here").rename(tmp_path / "there"))
    np.testing.assert_array_equal(actions(loaded), actions(bundle))
    assert np.any(actions(loaded) != actions(replace(bundle, weights=b"")))
    assert loaded.notes == {"episode": 7}


def test_saving_over_another_bundle_leaves_nothing_of_it(bundle: Bundle, tmp_path: Path) -> None:
    replace(bundle, settings={"seed": 9}, notes={}).save(tmp_path)
    bundle.save(tmp_path)
    assert Bundle.load(tmp_path).settings == bundle.settings


def foreign(**metadata: str) -> bytes:
    return safetensors.numpy.save({"model.layer.weight": np.zeros(3)}, metadata or None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (SETTINGS, None, "policy.json"),
        (SETTINGS, b"{", "policy.json"),
        (SETTINGS, b"[]", "policy.json"),
        (SETTINGS, b"[" * 100_000, "policy.json"),
        (SETTINGS, b'{"format": 1, "settings": []}', "policy.json"),
        (SETTINGS, b'{"format": 99, "settings": {}}', "format 99"),
        (TENSORS, None, "policy.safetensors"),
        (TENSORS, b"", "policy.safetensors"),
        (TENSORS, foreign()[:-5], "policy.safetensors"),
        (TENSORS, foreign(), "not an rl_robot policy"),
        (TENSORS, foreign(notes="{}"), "not an rl_robot policy"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_or_foreign_file_is_named(
    bundle: Bundle, tmp_path: Path, name: str, content: bytes | None, cause: str
) -> None:
    bundle.save(tmp_path)
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        Bundle.load(tmp_path)


def test_weights_for_other_axes_are_refused(bundle: Bundle) -> None:
    with pytest.raises(UserError, match="do not fit"):
        actions(replace(bundle, settings={**bundle.settings, "residual": {"limit": [0.01] * 7}}))


def test_opening_a_bundle_runs_none_of_its_code(
    bundle: Bundle, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    mark = tmp_path / "ran"

    class Marker:
        def __reduce__(self) -> tuple:
            return Path.touch, (mark,)

    (tmp_path / "their_base.py").write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    bundle.save(tmp_path)
    theirs = {**bundle.settings, "base": {"_target_": "their_base.Base"}}
    (tmp_path / SETTINGS).write_text(json.dumps({"format": 1, "settings": theirs}))
    with pytest.raises(UserError, match=r"would run their_base\.Base"):
        actions(Bundle.load(tmp_path))
    (tmp_path / TENSORS).write_bytes(pickle.dumps(Marker()))
    with pytest.raises(UserError, match="cannot read"):
        Bundle.load(tmp_path)
    assert not mark.exists()
