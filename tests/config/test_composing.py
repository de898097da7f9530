import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import pytest
import yaml

from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.groups import GROUPS
from rl_robot.config.meaning import check_same_meaning, meaning
from rl_robot.config.plugins import build
from rl_robot.config.reading import read_settings
from rl_robot.config.resources import resource
from rl_robot.config.schema import Config
from rl_robot.config.structure import structure
from tests.config.keys import schema_keys

TEXTS = [
    *("${oc.env:HOME}", "${seed}", "a, b", "two words", "<b>bold</b> & [red]", "a: b # c", "???"),
    *(
        "007",
        "09",
        "1e3",
        "1.10",
        "1:30",
        "2026-01-31",
        "no",
        "[1]",
        "'q'",
        "é√",
        "a=b",
        "=",
        " x\n",
    ),
]


def stored(tmp_path: Path, *words: str) -> dict:
    (tmp_path / "config.yaml").write_text(to_yaml(compose(words)), "utf-8")
    return read_settings(tmp_path / "config.yaml")


def resume(settings: dict, *words: str) -> Config:
    config = compose(words, settings)
    check_same_meaning(config, settings)
    return config


def wrong_values(field: dataclasses.Field) -> Iterator[tuple[Any, str]]:
    """Each value that a key must refuse, and something that the refusal must offer."""
    kind = get_args(field.type)[0] if type(None) in get_args(field.type) else field.type
    rules, listed = field.metadata, get_origin(kind) is list
    item = get_args(kind)[0] if listed else kind
    wrong: list[tuple[Any, str]] = [([[1]], "must be")]
    if item in (int, float, bool):
        wrong += [(value, "must be") for value in ("fast", float("nan"), float("inf"), "0,5")]
        wrong += [(2 if item is bool else True, "must be")]
    if item is int:
        wrong += [(rules.get("low", 0) + 0.5, "whole")]
    if "choices" in rules:
        wrong += [("unheard_of", ", ".join(sorted(rules["choices"])))]
    for bound, step in (("low", -1), ("high", 1)):
        if np.isfinite(rules.get(bound, np.inf)):
            wrong += [(rules[bound] + step, str(rules[bound]))]
    for value, offer in wrong:
        yield [value] * (rules.get("length") or 1) if listed else value, offer
    if listed:
        yield 1, "square brackets"
    if rules.get("length"):
        yield [1] * (rules["length"] - 1), f"list of {rules['length']}"


def test_every_key_refuses_wrong_types_ranges_and_lists_by_name() -> None:
    for key, field in schema_keys():
        for value, offer in wrong_values(field):
            for name in reversed(key.split(".")):
                value = {name: value}
            with pytest.raises(UserError, match=f"{re.escape(key)} .*{re.escape(offer)}"):
                structure(Config, value)


@pytest.mark.parametrize("group", GROUPS)
def test_an_unknown_choice_lists_the_groups_files(group: str) -> None:
    names = ", ".join(sorted(path.stem for path in resource("configs", group).glob("*.yaml")))
    with pytest.raises(UserError, match=f"^unknown {group} 'a,b'; choose from: {names}$"):
        compose([f"{group}=a,b"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("pick", "expected key=value"),
        ("episode=3", "unknown key 'episode'.* episodes,"),
        ("learner.hiden=3", "unknown key.* learner.hidden,"),
        ("+safety.speed=1", "unknown key.* safety.tool_speed_m_s,"),
        ("sim.draw.mass=2", "unknown key.* sim.draw.mass_scale,"),
        ("seed.x=1", "seed has no parts"),
        ("safety=3", "must be a set of keys"),
        ("learner.hidden=1.5", "must be a whole number"),
        ("base.retarget=maybe", "true or false"),
        ("robot.speed=0,5", "decimals take a point"),
        ("robot.speed=", "must be a number"),
        ("sim.object_rgb=[1,0", "cannot read sim.object_rgb"),
        ("sim.object_rgb=1,0,0", "square brackets"),
        ("config_dir=/no/such/folder", "does not exist"),
        ("settings=/no/such/file", "cannot read /no/such/file"),
    ],
)
def test_a_wrong_word_names_its_cause(word: str, message: str) -> None:
    with pytest.raises(UserError, match=message):
        compose([word])


def test_later_layers_win_and_lose_nothing_else(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    (tmp_path / "a").write_text("seed: 2\nepisodes: 2\nsafety.tool_speed_m_s: 0.1\ntask.plane_m: 1")
    (tmp_path / "b").write_text("seed: 3\nepisodes: 3\ntask.tolerance_m: 0.07")
    words = ["seed=010", f"settings={tmp_path}/a", f"settings={tmp_path}/b", "task=push"]
    words += ["safety={effort_margin: 0.3}", *(f"safety.frame_timeout_s={s}" for s in (1, 2))]
    config = compose(words, {"seed": 1, "episodes": 1, "eval": {"every": 1}})
    assert (config.seed, config.episodes, config.eval.every) == (10, 3, 1)
    assert (config.task.name, config.task.plane_m, config.task.tolerance_m) == ("push", 1, 0.07)
    assert (config.safety.tool_speed_m_s, config.safety.effort_margin) == (0.1, 0.3)
    assert "safety.frame_timeout_s is given twice: 2 replaces 1" in caplog.text


def test_another_plug_in_takes_none_of_the_old_ones_keys(tmp_path: Path) -> None:
    assert compose(["+reward.k=2", "reward._target_=lab.R"]).reward == {"_target_": "lab.R", "k": 2}
    words = ["camera=opencv", "camera.source.address=/dev/video2", "+camera.extra.side.topic=side"]
    run = stored(tmp_path, *words)
    assert compose([], run).camera.source == {**run["camera"]["source"], "address": "/dev/video2"}
    camera = compose(["camera=ros"], run).camera
    assert (list(camera.source), camera.extra) == (
        ["topic", "depth_topic"],
        {"side": {"topic": "side"}},
    )


@pytest.mark.parametrize("seed", range(len(TEXTS) // 3 + 1))
def test_random_settings_are_taken_as_typed_and_survive_saving(seed: int, tmp_path: Path) -> None:
    rng, given = np.random.default_rng(seed), {}
    for key, field in schema_keys():
        rules, kind = field.metadata, str(field.type)
        if "low" in rules and rng.random() < 0.7:
            low, high = max(rules["low"], -9), min(rules["high"], 1e4)
            numbers = low + (high - low) * rng.random(rules["length"] or 2) ** 9
            numbers = numbers.astype(int if "int" in kind else float).tolist()
            given[key] = numbers if "list" in kind else numbers[0]
        elif field.type is bool:
            given[key] = bool(rng.integers(2))
        elif "choices" in rules and field.type is str and key != "robot.driver":
            given[key] = str(rng.choice(rules["choices"]))
    texts = np.resize(np.roll(TEXTS, -3 * seed), 3).tolist()
    given |= dict(zip(("task.name", "log.wandb_project", "camera.source.path"), texts, strict=True))
    files = {g: sorted(resource("configs", g).glob("*.yaml")) for g in ("task", "reward", "base")}
    words = [f"{group}={rng.choice(paths).stem}" for group, paths in files.items()]
    words += ["camera=video", *(f"{key}={value}" for key, value in given.items())]
    config = dataclasses.replace(compose(words), explorer={"_target_": "lab.E", "labels": TEXTS})
    path = tmp_path / "config.yaml"
    path.write_text(to_yaml(config), "utf-8")
    for key, value in given.items():
        found = yaml.safe_load(path.read_bytes())
        for name in key.split("."):
            found = found[name]
        assert found == value, key
    assert compose([f"settings={path}"]) == config
    alone = dataclasses.replace(config.ray, workers=0, evaluators=0)  # these are never inherited
    resumed = resume(read_settings(path), "explorer._target_=lab.E")
    assert resumed == dataclasses.replace(config, ray=alone)


@pytest.mark.parametrize(
    ("word", "key"),
    [
        ("seed=4", "seed"),
        ("task=pick", "task."),
        ("reward=distance", "reward._target_"),
        ("robot.model=gen3_lite", "robot.model"),
        ("robot.rate_hz=20", "robot.rate_hz"),
        ("residual.limit=[0.1,0,0,0,0,0,0]", "residual.limit"),
        ("sim.object_scale=1.2", "sim.object_scale"),
        ("+reward.scale=2", "reward.scale"),
    ],
)
def test_a_resume_refuses_to_change_what_the_data_means(
    word: str, key: str, tmp_path: Path
) -> None:
    with pytest.raises(UserError, match=f"this run was made with {key}"):
        resume(stored(tmp_path, "task=push"), word)


def test_a_resume_takes_the_same_words_or_none_and_keeps_the_limits(tmp_path: Path) -> None:
    words = ["robot=kinova", "robot.speed=0.5", "task=push", "task.tolerance_m=0.05", "seed=3"]
    words += ["learner.critic_lr=2e-3", "safety.table_height_m=0.1"]
    run, first = stored(tmp_path, *words), compose(words)
    assert resume(run, *words) == resume(run, "robot=kinova", "task=push") == first
    assert resume(run, "robot=kinova", "episodes=500", "safety.tool_speed_m_s=0.1").episodes == 500
    del run["learner"]["tau"], run["sim"]["pixel_noise"]  # as if from an earlier release
    assert resume(run, "robot=kinova") == first
    assert "safety" not in meaning(first) and "source" not in meaning(first)["camera"]


def test_only_robot_kinova_on_the_command_line_selects_hardware(tmp_path: Path) -> None:
    run = stored(tmp_path, "robot=kinova")
    (tmp_path / "robot").mkdir()
    (tmp_path / "robot/lab.yaml").write_text("driver: kinova")
    for words, settings in (
        ([], run),
        (["robot=sim"], run),
        (["robot.driver=kinova"], None),
        ([f"settings={tmp_path}/config.yaml"], None),
        ([f"config_dir={tmp_path}", "robot=lab"], None),
    ):
        with pytest.raises(UserError, match="moves only with robot=kinova"):
            compose(words, settings)
    with pytest.raises(UserError, match="for the simulator"):
        compose(["robot=kinova"], stored(tmp_path))
    real = compose(["robot=kinova"])
    assert real.safety.workspace_min_m is None and real.operator and real.robot.speed == 0.25


@pytest.mark.parametrize("key", ["reward", "task.scene", "camera.source", "camera.extra.side"])
def test_a_stored_target_that_is_not_ours_must_be_named_again(key: str, tmp_path: Path) -> None:
    word = f"{key}._target_=lab.Thing"
    run = stored(tmp_path, word)
    with pytest.raises(UserError, match=r"would run lab\.Thing; name it again"):
        compose(["task.name=lab.Thing"], run)
    assert resume(run, word) == compose([word])


@pytest.mark.parametrize("key", ["reward", "camera.encoder"])
def test_a_stored_class_of_ours_runs_only_in_its_own_place(key: str, tmp_path: Path) -> None:
    camera = compose(["camera=opencv"]).camera.source["_target_"]
    with pytest.raises(UserError, match="name it again"):
        compose([], stored(tmp_path, f"{key}._target_={camera}"))
    assert compose([], {"camera": {"extra": {"side": {"_target_": camera}}}})


def test_a_users_own_groups_compose_build_and_resume(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    own = tmp_path / "my configs, é"
    for name, text in {
        "lab_parts.py": "def part(*args, **settings):\n    return settings",
        "reward/mine.yaml": "_target_: lab_parts.part\nscale: 1e-3\nlabel: ${oc.env:HOME}",
        "base/mine.yml": "_target_: lab_parts.part",
        "camera/left one.yaml": "source:\n  _target_: lab_parts.part\n  serial: '0042'",
        "task/2024.yaml": "defaults: [push]\nname: 007\ngoal: world",
        "robot/kinova.yaml": "# @package _global_\nrobot.driver: kinova\nrobot.speed: 0.1",
    }.items():
        (own / name).parent.mkdir(exist_ok=True)
        (own / name).write_text(text)
    monkeypatch.syspath_prepend(own)
    words = [
        f"config_dir={own}",
        "reward=mine",
        "base=mine",
        "camera=left one",
        "task=2024",
        "robot=kinova",
    ]
    config, run = compose(words), stored(tmp_path, *words)
    assert build(config.reward) == {"scale": 0.001, "label": "${oc.env:HOME}"}
    assert (build(config.base), build(config.camera.source)) == ({}, {"serial": "0042"})
    assert (config.task.name, config.task.goal, config.task.tolerance_m) == ("007", "world", 0.025)
    assert config.robot.speed == 0.1
    assert resume(run, *words) == config
    (own / "reward/mine.yaml").write_text("_target_: lab_parts.part\nscale: 2")
    with pytest.raises(UserError, match=r"made with reward\.scale=0\.001"):
        resume(run, *words)


@pytest.mark.parametrize(
    "plugin",
    [
        {},
        {"_target_": "no_such.Thing"},
        {"_target_": "json.nothing"},
        {"_target_": "textwrap.dedent", "k": 1},
    ],
    ids=str,
)
def test_a_target_that_cannot_be_built_is_named(plugin: dict) -> None:
    with pytest.raises(UserError, match=f"cannot use _target_={plugin.get('_target_')}"):
        build(plugin)
