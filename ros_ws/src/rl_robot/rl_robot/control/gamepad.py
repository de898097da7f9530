"""From a gamepad's or SpaceMouse's axes and buttons to what the operator means by them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from rl_robot.config.errors import UserError
from rl_robot.config.schema import within
from rl_robot.config.structure import structure
from rl_robot.data.types import DEAD_MAN_S

NONE = -1
STOP = "stop"
DIRECTIONS = ("x", "y", "z", "roll", "pitch", "yaw")


def _index() -> Any:
    return within(NONE, NONE, 255)


@dataclass
class Axes:
    x: int = _index()
    y: int = _index()
    z: int = _index()
    roll: int = _index()
    pitch: int = _index()
    yaw: int = _index()


@dataclass
class Decisions:
    """Of several on one button, the first that is on offer is made."""

    confirm: int = _index()
    finish: int = _index()
    success: int = _index()
    failure: int = _index()
    redo: int = _index()
    discard: int = _index()
    accept: int = _index()
    pause: int = _index()
    quit: int = _index()


@dataclass
class Layout:
    """Places in a `sensor_msgs/Joy`. One button for `open` and `close` toggles the gripper."""

    joy_topic: str = ""
    deadman: int = _index()
    stop: int = _index()
    open: int = _index()
    close: int = _index()
    dead_zone: float = within(0.1, 0.01, 0.9)
    axes: Axes = field(default_factory=Axes)
    invert: list[str] = field(default_factory=list, metadata={"choices": DIRECTIONS})
    decisions: Decisions = field(default_factory=Decisions)


class Hand(NamedTuple):
    """On any controls, a console's too. Its fields are those of `rl_msgs/Drive`."""

    enabled: bool = False
    twist: tuple[float, ...] = (0.0,) * 6
    gripper: int = 0


def check_devices(devices: Mapping[str, Any]) -> dict[str, Layout]:
    """The layouts of `teleop.devices`, without those set to null."""
    layouts: dict[str, Layout] = {}
    for name, settings in devices.items():
        if settings is None:
            continue
        key = f"teleop.devices.{name}"
        layout = structure(Layout, settings, f"{key}.")
        if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", layout.joy_topic, re.ASCII):
            raise UserError(f"{key}.joy_topic must name a ROS topic, not '{layout.joy_topic}'")
        if any(other.joy_topic == layout.joy_topic for other in layouts.values()):
            raise UserError(f"{key}.joy_topic is '{layout.joy_topic}', which another device has")
        if layout.deadman == NONE:
            raise UserError(f"{key}.deadman must be a button, since nothing moves without it")
        decisions = {f"decisions.{k}": button for k, button in asdict(layout.decisions).items()}
        gripper = {"open": layout.open, "close": layout.close}
        _check_apart(key, [{"deadman": layout.deadman}, {STOP: layout.stop}, gripper, decisions])
        _check_apart(f"{key}.axes", [{k: axis} for k, axis in asdict(layout.axes).items()])
        layouts[name] = layout
    return layouts


def _check_apart(key: str, groups: Sequence[Mapping[str, int]]) -> None:
    """Only members of one group may share a number."""
    taken: dict[int, str] = {}
    for group in groups:
        for name, number in group.items():
            if number != NONE and number in taken:
                raise UserError(
                    f"{key}.{taken[number]} and {key}.{name} are both {number}; "
                    f"move one, or set it to {NONE}"
                )
        taken |= {number: name for name, number in group.items()}


class Device:
    """What is held when the device appears, or comes back, counts only after a release."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._axes = layout, asdict(layout.axes)
        self._commands = {STOP: layout.stop, **asdict(layout.decisions)}
        self._heard_s, self._driving, self._toggled = -math.inf, False, 0
        self._down: set[int] = set()
        self._free_buttons: set[int] = set()
        self._free_axes: set[str] = set()

    def read(
        self, axes: Sequence[float], buttons: Sequence[int], now_s: float, opening: float = 1.0
    ) -> tuple[Hand | None, list[list[str]]]:
        """The hand to publish, if any, and for each button just pressed the names it stands for.

        `opening` is the gripper's present goal, from which a toggle starts.
        """
        layout = self._layout
        if now_s - self._heard_s > DEAD_MAN_S:
            self._forget()
            self._driving, self._down = False, set()
        self._heard_s = now_s
        down = {button for button, value in enumerate(buttons) if value}
        fresh, self._down = down - self._down, down
        sticks = {name: self._deflection(axes, axis) for name, axis in self._axes.items()}
        if layout.deadman < len(buttons) and not any(map(math.isnan, sticks.values())):
            self._free_buttons |= set(range(len(buttons))) - down
            self._free_axes |= {name for name, value in sticks.items() if not value}
        else:
            self._forget()
        held = down & self._free_buttons
        pressed = fresh & (held | {layout.stop})  # a stop always counts
        presses = [[k for k, at in self._commands.items() if at == one] for one in sorted(pressed)]
        presses = [names for names in presses if names]

        was_driving, self._driving = self._driving, layout.deadman in held
        if not self._driving:
            self._toggled = 0
            return Hand() if was_driving else None, presses
        twist = tuple(
            (-value if name in layout.invert else value) if name in self._free_axes else 0.0
            for name, value in sticks.items()
        )
        return Hand(True, twist, self._gripper(held, pressed, opening)), presses

    def _forget(self) -> None:
        self._free_buttons, self._free_axes = set(), set()

    def _deflection(self, axes: Sequence[float], axis: int) -> float:
        """From -1 to 1, rising from 0 at the dead zone's edge. NaN where it cannot be read."""
        if axis == NONE:
            return 0.0
        if axis >= len(axes) or not math.isfinite(value := axes[axis]):
            return math.nan
        dead_zone = self._layout.dead_zone
        return math.copysign(max(min(abs(value), 1) - dead_zone, 0) / (1 - dead_zone), value)

    def _gripper(self, held: set[int], pressed: set[int], opening: float) -> int:
        layout = self._layout
        if layout.open != layout.close:
            return (layout.open in held) - (layout.close in held)
        # A toggle lasts until the goal has followed, so that a tap between two ticks is not lost.
        if layout.open in pressed:
            self._toggled = -self._toggled or (-1 if opening > 0.5 else 1)
        elif abs(opening - (self._toggled > 0)) < 0.01:
            self._toggled = 0
        return self._toggled
