"""What every node has: its executor, diagnostics, and calls that outlive a peer's restart."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter

from rl_robot.config.errors import UserError
from rl_robot.nodes import names

POLL_S = 0.1
RESEND_S = 1.0
SAY_WAITING_S = 8.0
GIVE_UP_S = 60.0

_log = logging.getLogger(__name__)
_signals: list[int] = []


def interrupt(number: int, _frame: object) -> None:
    """A signal handler. It only notes the signal, so no write is cut short."""
    _signals.append(number)


class Shell(Node):  # type: ignore[misc]
    def __init__(self, name: str, executor: Any = None, *, diagnostics: bool = True) -> None:
        super().__init__(
            name,
            enable_rosout=False,
            start_parameter_services=False,
            parameter_overrides=[Parameter("start_type_description_service", value=False)],
        )
        self.loop = executor or EventsExecutor()
        self.loop.add_node(self)
        self.counts: Counter[str] = Counter()
        """Events since the last diagnostics, which gives each as a rate."""
        if diagnostics:
            self._diagnostics = self.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)
            self._counted_from_s = time.monotonic()
            self.create_timer(1.0, self._diagnose)

    def run(self) -> Mapping[str, Any] | None:
        """The node's life. The leading node returns the job's result."""
        self.spin_until(lambda: False)
        return None

    def close(self) -> None:
        """Called however the node ends, while it can still publish."""

    def health(self) -> tuple[str, Mapping[str, object]]:
        """What is wrong, if anything, and figures for `diagnostics`."""
        return "", {}

    def spin_until(self, done: Callable[[], object], timeout_s: float = math.inf) -> bool:
        """Runs callbacks until `done`. Raises KeyboardInterrupt once a signal has come."""
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if _signals:
                raise KeyboardInterrupt
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            self.loop.spin_once(timeout_sec=min(left_s, POLL_S))
        return True

    def spin_in_thread(self, done: Callable[[], object] = lambda: False) -> threading.Thread:
        """Runs callbacks in the background, until `done` or a signal."""

        def spin() -> None:
            with suppress(KeyboardInterrupt):
                self.spin_until(done)

        thread = threading.Thread(target=spin, daemon=True)
        thread.start()
        return thread

    def serve(
        self, kind: Any, name: str, handler: Callable[[Any], Mapping[str, Any] | None]
    ) -> None:
        """Offers a service whose handler returns the response's fields.

        Callers repeat a request until it is answered, so a repeat gets the stored response.
        """
        last_id, last_response = 0, kind.Response()

        def respond(request: Any, _: Any) -> Any:
            nonlocal last_id, last_response
            if request.id < last_id:
                return kind.Response(error="the request is stale")
            if request.id > last_id:
                try:
                    last_id, last_response = request.id, kind.Response(**(handler(request) or {}))
                except UserError as error:
                    last_id, last_response = request.id, kind.Response(error=str(error))
            return last_response

        self.create_service(kind, name, respond)

    def _diagnose(self) -> None:
        now_s, (problem, figures) = time.monotonic(), self.health()
        rates = {f"{k}_hz": n / (now_s - self._counted_from_s) for k, n in self.counts.items()}
        self.counts, self._counted_from_s = Counter(dict.fromkeys(self.counts, 0)), now_s
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK,
            name=f"rl_robot/{self.get_name()}",
            message=problem or "ok",
            values=[
                KeyValue(key=key, value=f"{value:.4g}" if isinstance(value, float) else str(value))
                for key, value in {**rates, **figures}.items()
            ],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


class Peer:
    """A service of another of our nodes, which may be starting, or starting again."""

    def __init__(self, shell: Shell, kind: Any, name: str, node: str) -> None:
        self._shell, self._kind, self._node = shell, kind, node
        self._client = shell.create_client(kind, name)

    def call(self, *, takes_s: float = 0.0, **fields: Any) -> Any:
        return self.start(takes_s=takes_s, **fields)()

    def start(self, *, takes_s: float = 0.0, **fields: Any) -> Callable[[], Any]:
        """Sends a request that should take up to `takes_s`. Call the result for the response."""
        request = self._kind.Request(id=time.monotonic_ns(), **fields)
        futures = [self._client.call_async(request)] if self._client.service_is_ready() else []

        @cache
        def response() -> Any:
            began_s, said = time.monotonic() + takes_s, False
            while not self._shell.spin_until(
                lambda: any(future.done() for future in futures), RESEND_S if futures else 0.02
            ):
                if (late_s := time.monotonic() - began_s) > GIVE_UP_S:
                    raise UserError(f"the {self._node} node has not answered for {late_s:.0f} s")
                if late_s > SAY_WAITING_S and not said:
                    said = True
                    _log.warning(f"waiting for the {self._node} node, at {self._client.srv_name}")
                if self._client.service_is_ready():
                    futures.append(self._client.call_async(request))
            for future in futures:
                self._client.remove_pending_request(future)
            answer = next(future for future in futures if future.done()).result()
            if answer.error:
                raise UserError(answer.error)
            return answer

        return response
