"""Speaks to a console's server, as its page does. It needs nothing of ROS."""

import itertools
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand

QUICK_S, PATIENT_S = 1.0, 8.0


class Unreachable(UserError):
    """The server does not answer, as while its node restarts."""


class Client:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port or 80
        except ValueError as error:
            raise UserError(f"'{url}' is not a URL: {error}") from None
        if parts.scheme != "http" or self._host not in ("127.0.0.1", "localhost", "::1"):
            raise UserError(
                f"a console is at http://127.0.0.1, not '{url}': reach another machine's by ssh"
            )
        self._prefix = parts.path.rstrip("/")
        self._driver, self._sequence = secrets.token_hex(8), itertools.count()
        self._ahead_s = 0.0

    def state(self, timeout_s: float = PATIENT_S) -> dict[str, Any]:
        state = self._request("state", None, timeout_s)
        self._ahead_s = state.pop("clock_s") - time.monotonic()
        return state

    def stop(self) -> dict[str, Any]:
        try:
            return self._request("stop", {}, PATIENT_S)
        except UserError as error:
            message = f"the stop was NOT acknowledged ({error}): use the arm's emergency stop"
            return {"ok": False, "message": message}

    def decide(
        self, name: str, region: Sequence[int] = (), question: str | None = None
    ) -> dict[str, Any]:
        """`stop` counts as a decision here. With a `question`, it answers that one or none."""
        if name == "stop":
            return self.stop()
        asked = {} if question is None else {"question": question}
        return self._request("decide", {"decision": name, "region": region, **asked}, PATIENT_S)

    def drive(self, hand: Hand, at_s: float) -> dict[str, Any]:
        """Sends where the hand was at `at_s`, by `time.monotonic`. Needs an earlier `state`."""
        order = {"driver": self._driver, "sequence": next(self._sequence)}
        message = {**hand._asdict(), **order, "stamp_s": at_s + self._ahead_s}
        return self._request("drive", message, QUICK_S)

    def _request(self, name: str, body: Mapping[str, Any] | None, timeout_s: float) -> Any:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            with closing(HTTPConnection(self._host, self._port, timeout=timeout_s)) as connection:
                connection.request(method, f"{self._prefix}/{name}", content)
                response = connection.getresponse()
                answer = json.loads(response.read())
        except (OSError, HTTPException, ValueError) as error:
            raise Unreachable(f"no console answers on port {self._port}: {error}") from None
        if not isinstance(answer, dict) or not answer.keys() & {"message", "clock_s"}:
            raise Unreachable(f"what answers on port {self._port} is not a console")
        if response.status != 200:
            raise UserError(answer["message"])
        return answer
