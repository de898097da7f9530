import pytest

from rl_robot.config.errors import UserError
from rl_robot.workflows.console.typed import parse_decision

CHOICES = ["confirm", "success", "select", "pause"]


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("\n", ("confirm", [])),
        ("SU\n", ("success", [])),
        ("s\n", ("s", [])),
        ("sel 10, 20 30.4 39.6\n", ("select", [10, 20, 30, 40])),
    ],
)
def test_a_choice_is_typed_by_its_first_letters(line, decision):
    assert parse_decision(line, CHOICES) == decision


def test_enter_never_gives_a_verdict():
    assert parse_decision("\n", CHOICES[1:])[0] not in CHOICES


@pytest.mark.parametrize("line", ["select 10 20 here", "select 1 9999999999", "select 1 nan"])
def test_a_region_is_taken_whole_or_refused(line):
    with pytest.raises(UserError, match="X,Y"):
        parse_decision(line, CHOICES)
