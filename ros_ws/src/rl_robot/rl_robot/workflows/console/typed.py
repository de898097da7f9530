"""Decisions as they are typed, in the run's own terminal or in `rl-robot console`."""

from collections.abc import Sequence
from contextlib import suppress

from rl_robot.config.errors import UserError

ENTER = ("confirm", "finish")
MAX_PX = 100_000


def parse_decision(line: str, choices: Sequence[str]) -> tuple[str, list[int]]:
    """A choice, by its first letters, and a region. An empty line is the first, if Enter may be."""
    entered = choices[0] if choices[0] in ENTER else "Enter"
    word, *rest = line.replace(",", " ").split() or [entered]
    named = [choice for choice in choices if choice.startswith(word.lower())]
    return named[0] if len(named) == 1 else word, parse_region(",".join(rest))


def parse_region(text: str) -> list[int]:
    with suppress(ValueError, OverflowError):
        numbers = [round(float(part)) for part in text.replace(",", " ").split()]
        if all(abs(number) < MAX_PX for number in numbers):
            return numbers
    raise UserError(f"a region is X,Y or X,Y,W,H in pixels, not {text!r}")
