"""The operator's decisions: from the run's terminal, the console, a gamepad or a service call."""

import logging
import os
import select
import termios
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rl_msgs.msg import OperatorStatus
from rl_msgs.srv import Decide
from std_srvs.srv import Trigger

from rl_robot.config.errors import UserError
from rl_robot.nodes import names
from rl_robot.nodes.shell import Shell
from rl_robot.workflows.console.typed import ENTER, parse_decision

STDIN = 0
CONFIRM = "confirm"

_log = logging.getLogger(__name__)


class Decision(NamedTuple):
    name: str
    region: list[int]


class Operator:
    """Only a decision made after its question counts, and never one piped in."""

    def __init__(self, shell: Shell, task: str) -> None:
        self._shell, self._terminal = shell, os.isatty(STDIN)
        self.status = OperatorStatus(task=task)
        self._choices: Sequence[str] = ()
        self._on_decision: Callable[[Decision], None] = print
        self._statuses = shell.create_publisher(OperatorStatus, names.OPERATOR_STATUS, 1)
        shell.create_service(Decide, names.DECIDE, self._on_decide)
        shell.create_service(Trigger, names.CONFIRM, self._on_confirm)
        shell.create_timer(0.1, self._poll)

    def ask(self, question: str, choices: Sequence[str] = (CONFIRM,)) -> Decision:
        decisions: list[Decision] = []
        with self.offering(question, choices, decisions.append):
            self._shell.spin_until(lambda: decisions)
        return decisions[0]

    @contextmanager
    def offering(
        self, question: str, choices: Sequence[str], on_decision: Callable[[Decision], None]
    ) -> Iterator[None]:
        """Takes decisions while the caller spins: one for a question, and any number without."""
        self._shell.spin_until(lambda: False, 0.02)  # turns away what has queued up
        if self._terminal:
            termios.tcflush(STDIN, termios.TCIFLUSH)
        if question:
            words = [word + " (Enter)" * (self._terminal and word in ENTER) for word in choices]
            _log.warning(f"waiting for the operator: {question} [{', '.join(words)}]")
        self.status.question, self._choices, self._on_decision = question, choices, on_decision
        self._publish()
        try:
            yield
        finally:
            self.status.question, self._choices = "", ()
            self._publish()

    def explain(self, reason: str) -> None:
        """Shows why nothing happens yet."""
        if reason and reason != self.status.reason:
            _log.warning(f"waiting: {reason}")
        self.status.reason = reason

    def wait_while_paused(self) -> bool:
        """Whether it was paused."""
        if paused := self.status.paused:
            self.ask("paused")
            self.status.paused = False
        return bool(paused)

    def _decide(self, name: str, region: Sequence[int] = ()) -> tuple[bool, str]:
        if name == "pause":
            self.status.paused = True
            return True, "the run will pause before the next episode"
        if name not in self._choices:
            return False, f"'{name}' is not a choice now; choose from: {', '.join(self._offered())}"
        if self.status.question:
            self.status.question, self._choices = "", ()
        self._on_decision(Decision(name, list(region)))
        return True, name

    def _offered(self) -> list[str]:
        return [*self._choices, *["pause"] * (not self.status.paused)]

    def _on_decide(self, request: Any, response: Any) -> Any:
        response.accepted, response.message = self._decide(request.decision, request.region)
        return response

    def _on_confirm(self, _: Any, response: Any) -> Any:
        response.success, response.message = self._decide(CONFIRM)
        return response

    def _poll(self) -> None:
        self._publish()
        if self._terminal and self._choices and select.select([STDIN], [], [], 0)[0]:
            line = os.read(STDIN, 1024).decode(errors="replace")
            self._terminal = bool(line)  # it has closed
            if line:
                self._on_line(line)

    def _on_line(self, line: str) -> None:
        try:
            accepted, message = self._decide(*parse_decision(line, self._offered()))
        except UserError as error:
            accepted, message = False, str(error)
        if not accepted:
            _log.warning(message)

    def _publish(self) -> None:
        self.status.choices = self._offered()
        self._statuses.publish(self.status)
