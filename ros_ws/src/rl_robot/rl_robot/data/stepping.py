"""Environments whose observations and actions are plain arrays, and the agents that act in them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rl_robot.data.types import Array

SIDE_PX = 64
"""An observation that is a picture is this wide and high."""


class Step(NamedTuple):
    observation: Array
    reward: float
    terminal: bool
    """Whether it ended by itself, and not for lack of time."""
    last: bool
    success: bool | None = None
    violated: bool | None = None
    """Whether this state breaks the task's constraint, where it has one."""


class Environment(Protocol):
    """An observation is a vector, or an image of uint8. An action lies between `low` and `high`.

    One that can begin anywhere also has `scatter(seed)`, which is used in place of `reset`.
    It may have a `goal`, which the first numbers of an observation are to equal, and `draw(axes)`
    itself in the plane of the first two.
    """

    low: Array
    high: Array

    def reset(self, seed: int) -> Array: ...

    def step(self, action: Array) -> Step: ...


class Ask(NamedTuple):
    """One episode to play. The seed fixes its start, and all that is random in it."""

    seed: int
    explore: bool = False
    skill: int | None = None
    """One to hold throughout. By default the agent chooses."""
    anywhere: bool = False
    steps: int | None = None
    """Cuts an environment's episode short. The arm's always runs to its end."""
    task: str = ""
    """Which of the family's."""


class Spaces(NamedTuple):
    """What an agent sees, with its frames stacked, and the bounds of its actions."""

    shape: tuple[int, ...]
    low: Array
    high: Array

    def fits(self, other: "Spaces") -> bool:
        return (self.shape, self.low.shape) == (other.shape, other.low.shape)


class Acting(Protocol):
    """Plays several episodes at once, which all begin together."""

    def begin(self, asks: Sequence[Ask]) -> None: ...

    def act(self, observations: Array) -> dict[str, Array]:
        """A row for each episode: `action`, and any other column that the episodes are to keep."""
