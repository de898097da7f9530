"""Files as people really save them give the same settings, or a message that names the cause."""

from pathlib import Path

import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config

TEXT = """\
# @package _global_
task:
  name: Würfel
safety:
  tool_speed_m_s: 0.1
  workspace_min_m: [0.25, -0.3, 0.0]
log:
  videos: false
learner:
  critic_lr: 0.002
"""
SAME = {
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16 and CRLF": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "exponents, no, quotes": TEXT.replace("0.002", "2e-3")
    .replace("false", "No")
    .replace("0.1", '"0.1"'),
    "dotted keys": TEXT.replace("log:\n  ", "log.").replace(
        "safety:\n  tool_speed_m_s: 0.1", "safety.tool_speed_m_s: .1\nsafety:"
    ),
    "no-break spaces": TEXT.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
    "empty sections": f"{TEXT}safety:\neval:\n  # every: 5\nreward: {{}}\n",
    "a section twice": TEXT.replace("  workspace", "safety:\n  workspace"),
}
REFUSED = {
    "tabs": (TEXT.replace("  tool", "\ttool"), "line 5.*spaces, not tabs"),
    "a key twice": (
        f"{TEXT}safety:\n  tool_speed_m_s: 0.5",
        "tool_speed_m_s is set twice.* 5 and 12",
    ),
    "dotted and nested": (f"{TEXT}safety.tool_speed_m_s: 0.5", "tool_speed_m_s is set twice"),
    "a section as a value": (f"{TEXT}safety: off", "safety is set twice"),
    "decimal comma": (TEXT.replace("0.1", "0,1"), "tool_speed_m_s.*'0,1'.*take a point"),
    "decimal commas in a list": (TEXT.replace("0.25", "0,25"), "workspace_min_m.*take a point"),
    "a unit": (TEXT.replace("0.1", "10 cm/s"), "tool_speed_m_s must be a number"),
    "lost indent": (TEXT.replace("  videos", "videos"), "unknown key 'videos'"),
    "Latin-1": (TEXT.encode("latin-1"), "save it as UTF-8"),
    "two documents": (f"{TEXT}---\nseed: 1", "line 11.*single document"),
    "a Python tag": (f"{TEXT}seed: !!python/name:len", "line 11 has the tag"),
    "words": ("seed=1\nepisodes=2", "no 'key: value'"),
    "empty": ("", "no 'key: value'"),
}


def read(folder: Path, content: str | bytes, route: str) -> Config:
    path = folder / "task" / "lab.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return compose(
        [f"settings={path}"] if route == "settings" else [f"config_dir={folder}", "task=lab"]
    )


@pytest.mark.parametrize("route", ["settings", "group"])
@pytest.mark.parametrize("form", SAME)
def test_the_settings_are_the_same(form: str, route: str, tmp_path: Path) -> None:
    config = read(tmp_path, SAME[form], route)
    assert (config.task.name, config.log.videos, config.eval.every) == ("Würfel", False, 10)
    assert (config.safety.tool_speed_m_s, config.safety.workspace_min_m) == (0.1, [0.25, -0.3, 0])
    assert config.learner["critic_lr"] == 0.002


@pytest.mark.parametrize(
    ("form", "route"),
    [*((form, "group") for form in REFUSED), ("a key twice", "settings"), ("tabs", "settings")],
)
def test_the_cause_is_named(form: str, route: str, tmp_path: Path) -> None:
    with pytest.raises(UserError, match=REFUSED[form][1]):
        read(tmp_path, REFUSED[form][0], route)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learner.hiden: 3", "unknown key 'learner.hiden'.* learner.hidden,"),
        ("learner.critic_lr: 0,002", "take a point"),
        ("task: push", "task=push"),
    ],
)
def test_a_settings_file_is_checked_against_the_plug_ins(
    text: str, cause: str, tmp_path: Path
) -> None:
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text, "settings")
