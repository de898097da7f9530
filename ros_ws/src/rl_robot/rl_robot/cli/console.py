"""The `console` verb: the operator's controls in a bare terminal, or for a script.

It prints plain lines and reads single keys, so it needs nothing of the terminal's type.
"""

import argparse
import itertools
import os
import re
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand
from rl_robot.workflows.console.address import find
from rl_robot.workflows.console.client import QUICK_S, Client, Unreachable
from rl_robot.workflows.console.typed import parse_region

STDIN = 0
POLL_S = 0.2
LET_GO_S = 0.2
"""A terminal reports no key's release, so a key is up once it has not repeated for this long."""
REPEAT_S = 0.8
"""A decision's key is taken to be still held until it has been quiet for this long."""
GIVE_UP_S = 20.0
ESCAPE, END_OF_INPUT = "\x1b", "\x04"
SHORTCUTS = {"confirm": "\n", "finish": "\n", "success": "y", "failure": "n", "pause": "p"}
AXES = ("WS", "AD", "RF", "LJ", "IK", "QE", "OC")
"""The keys for plus and minus along the twist's six axes, and for the gripper."""
SPECIAL_KEYS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.)")
"""Arrows and the like, whose last letter must not drive."""
HELP = """\
STOP: Space or Esc.  Leave: Ctrl-C (the run goes on).  These keys again: ?
Decide: the key in brackets, or type :NAME and Enter, as in :redo or :select X,Y[,W,H]
Drive, holding Shift: W/S forward/back, A/D left/right, R/F up/down, O/C open/close,
  Q/E yaw, I/K pitch, L/J roll"""


def operate(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    if options.region and not options.decide:
        raise UserError("--region goes with --decide select")
    region = parse_region(options.region or "")
    client = Client(find(options.run))
    if options.decide:
        answer = client.decide(options.decide, region)
        return answer, plain(answer["message"])
    if options.status:
        state = client.state()
        return state, "\n".join(_describe(state))
    if not os.isatty(STDIN):
        raise UserError("the console needs a terminal (ssh -t); scripts use --decide or --status")
    terminal = Terminal(client)
    with suppress(KeyboardInterrupt), _single_keys():
        terminal.run()
    return {}, "left the console; the run goes on"


def plain(text: str) -> str:
    """With control characters spelled out, so that no one's text can command the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Terminal:
    def __init__(self, client: Client) -> None:
        self._client, self._state = client, client.state()
        self._heard_s = self._polled_s = time.monotonic()
        self._shown: list[str] = []
        self._typed: str | None = None
        self._held_s: float | None = None
        self._last_key, self._last_key_s, self._refusal = "", 0.0, ""
        self._deciding = ThreadPoolExecutor(1)  # so that a slow answer never delays a stop

    def run(self) -> None:
        _write(f"{HELP}\n")
        self._show(_describe(self._state))
        checked_s = time.monotonic()
        try:
            while True:
                ready = select.select([STDIN], [], [], 0.02)[0]
                since_s, checked_s = checked_s, time.monotonic()
                if ready and not self._take(_read(), since_s):
                    return
                if self._held_s is not None and checked_s - self._held_s > LET_GO_S:
                    self._let_go()
                if checked_s - self._polled_s > POLL_S:
                    self._poll()
        finally:
            self._let_go()
            self._deciding.shutdown(wait=False, cancel_futures=True)

    def _poll(self) -> None:
        try:
            self._state, self._heard_s = self._client.state(QUICK_S), time.monotonic()
            self._show(_describe(self._state))
        except Unreachable:
            if time.monotonic() - self._heard_s > GIVE_UP_S:
                raise UserError("the run has ended, or the connection to it is down") from None
            self._show(["lost the run, so nothing here reaches the arm; trying again"])
        self._polled_s = time.monotonic()

    def _take(self, keys: str, since_s: float) -> bool:
        """Acts on the keys that came after `since_s`. False means leave."""
        if ESCAPE in keys or (" " in keys and self._typed is None and keys[0] != ":"):
            self._typed = None
            self._say(self._client.stop()["message"])
            self._let_go()
        elif self._typed is None and keys and set(keys) <= set("".join(AXES)):
            self._drive(keys[-1], since_s)  # keys that queued up are not driven one by one
        else:
            for key in keys:
                self._type(key) if self._typed is not None else self._press(key)
        return END_OF_INPUT not in keys

    def _press(self, key: str) -> None:
        if self._repeats(key):
            return
        if key == ":":
            self._typed = ""
            _write(":")
        elif key == "?":
            _write(f"{HELP}\n")
            self._shown = []
        elif name := _by_key(self._state["choices"]).get(key):
            if name == "select":
                self._typed = "select "
                _write(f":{self._typed}")
            else:
                self._decide(name)

    def _type(self, key: str) -> None:
        typed = self._typed or ""
        if key == "\n":
            self._typed = None
            self._repeats(key)
            _write("\n")
            if typed.strip():
                self._decide(*typed.split(maxsplit=1))
        elif key in "\b\x7f":
            self._typed = typed[:-1]
            _write("\b \b" if typed else "")
        elif key.isprintable():
            self._typed = typed + key
            _write(key)

    def _repeats(self, key: str) -> bool:
        """A key that is held down must not answer the next question too."""
        repeats = key == self._last_key != ":" and time.monotonic() - self._last_key_s < REPEAT_S
        self._last_key, self._last_key_s = key, time.monotonic()
        return repeats

    def _decide(self, name: str, region: str = "") -> None:
        question = self._state["question"]

        def ask() -> None:
            try:
                answer = self._client.decide(name, parse_region(region), question)
                self._say(f"{'sent' if answer['ok'] else 'refused'}: {answer['message']}")
            except UserError as error:
                self._say(f"refused: {error}")

        self._deciding.submit(ask)

    def _drive(self, key: str, at_s: float) -> None:
        *twist, gripper = ((key == plus) - (key == minus) for plus, minus in map(tuple, AXES))
        try:
            refusal = self._client.drive(Hand(True, tuple(twist), gripper), at_s)["message"]
        except Unreachable as error:
            refusal = str(error)
        refusal = refusal if self._state["drivable"] else "nothing takes driving now"
        if refusal and refusal != self._refusal:
            self._say(refusal)
        self._held_s, self._refusal = time.monotonic(), refusal

    def _let_go(self) -> None:
        if self._held_s is not None:
            self._held_s = None
            with suppress(UserError):  # silence lets go too
                self._client.drive(Hand(), time.monotonic())

    def _show(self, lines: list[str]) -> None:
        if lines != self._shown:
            self._shown = lines
            self._say("", *lines)

    def _say(self, *lines: str) -> None:
        typing = "" if self._typed is None else f":{self._typed}"
        _write("\n" * bool(typing) + "".join(f"{plain(line)}\n" for line in lines) + typing)


def _describe(state: dict[str, Any]) -> list[str]:
    choices = (f"[{k.strip() or 'Enter'}] {name}" for k, name in _by_key(state["choices"]).items())
    lines = [
        f"{state['task']}: {state['phase'] or state['verb']}{', paused' * state['paused']}",
        "" if state["coordinator_heard"] else "no word from the coordinator",
        "" if state["arm_heard"] else "no word from the arm node",
        state["stop_reason"] and f"the arm is stopped: {state['stop_reason']}",
        state["reason"] and f"waiting: {state['reason']}",
        state["question"] and f"> {state['question']}",
        "  ".join(choices),
    ]
    return [plain(line) for line in lines if line]


def _by_key(choices: Sequence[str]) -> dict[str, str]:
    numbers = itertools.count(1)
    return {SHORTCUTS.get(name) or str(next(numbers)): name for name in choices}


def _read() -> str:
    try:
        keys = os.read(STDIN, 4096).decode(errors="ignore") or END_OF_INPUT
    except OSError:  # the connection has dropped
        return END_OF_INPUT
    return SPECIAL_KEYS.sub("", keys).replace("\r", "\n")


def _write(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


@contextmanager
def _single_keys() -> Iterator[None]:
    """Ctrl-S, Ctrl-Z and Ctrl-\\ are off, since each would take the stop key away."""
    before = termios.tcgetattr(STDIN)
    try:
        tty.setcbreak(STDIN)
        mode = termios.tcgetattr(STDIN)
        mode[tty.IFLAG] &= ~termios.IXON
        mode[tty.CC][termios.VSUSP] = mode[tty.CC][termios.VQUIT] = b"\0"
        termios.tcsetattr(STDIN, termios.TCSAFLUSH, mode)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSAFLUSH, before)
