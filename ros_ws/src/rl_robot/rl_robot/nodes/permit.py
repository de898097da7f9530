"""Gets the arm node's leave to move, with the operator's word where that is needed."""

import time

from rl_msgs.srv import Resume

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.nodes import names
from rl_robot.nodes.operator import Operator
from rl_robot.nodes.shell import GIVE_UP_S, SAY_WAITING_S, Peer, Shell

QUIET_S = 1.0


class Permit:
    def __init__(self, shell: Shell, config: Config, operator: Operator) -> None:
        self._shell, self._attended, self._operator = shell, config.operator, operator
        self._resume = Peer(shell, Resume, names.RESUME, "arm")
        self._quiet_s = SAY_WAITING_S if config.simulated else QUIET_S  # for it to start

    def refusal(self) -> str:
        """Why the arm will not move now, without asking anyone; "" if it will."""
        return str(self._resume.call(takes_s=5).refusal)

    def wait(self) -> bool:
        """Returns once the arm will move: whether the operator had to be asked."""
        asked, confirmed, since_s = False, False, 0.0
        while (answer := self._resume.call(confirmed=confirmed, takes_s=5)).refusal:
            confirmed, since_s = answer.needs_operator, since_s or time.monotonic()
            if answer.needs_operator:
                self._operator.explain("")
                self._operator.ask(f"{answer.refusal}. Confirm to let the arm move")
                asked, since_s = True, 0.0
                continue
            if time.monotonic() - since_s > GIVE_UP_S and not self._attended:
                raise UserError(f"the arm cannot move: {answer.refusal}")
            if time.monotonic() - since_s > self._quiet_s:
                self._operator.explain(answer.refusal)
            self._shell.spin_until(lambda: False, 0.1)
        self._operator.explain("")
        self._quiet_s = QUIET_S
        return asked
