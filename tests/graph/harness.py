"""Runs `rl-robot` as a user would, and joins its ROS graph.

    with Run("train", "operator=true", f"run_dir={folder}") as run:
        probe = run.join()
        states = probe.watch(ArmState, names.ARM_STATE)
        probe.answer()
        until(lambda: states and states[-1].tick > 5)
        run.kill("camera")
        run.said("the camera node ended")

Everything waits for an event. The deadlines are only there to end a test that has failed.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from rl_robot.nodes import names

T = TypeVar("T")
DEADLINE_S = 180.0
PROGRAM = (sys.executable, "-P", "-m", "rl_robot")
QUICK = ("eval.every=0", "eval.final_episodes=0", "sim.tool_error_m=0")
"""No evaluations, and no search for a world in which the demonstration fails."""


def until(found: Callable[[], T | None], what: str = "", timeout_s: float = DEADLINE_S) -> T:
    """Returns the first true value of `found`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := found()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what or found}"
        time.sleep(0.01)
    return value


def children(pid: int) -> dict[int, list[str]]:
    """The command line of each living child."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((path / "stat").read_text().rpartition(")")[2].split()[1]) == pid:
                found[int(path.name)] = (path / "cmdline").read_text().split("\0")
    return {child: words for child, words in found.items() if words[0]}


class Run:
    """One command. Its standard error is in `lines`, and is printed for pytest to show."""

    def __init__(
        self,
        *words: object,
        program: Sequence[str] = PROGRAM,
        env: Mapping[str, str] | None = None,
        echo: bool = True,
        **popen: Any,
    ) -> None:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(
            [*program, *map(str, words)],
            env={**os.environ, **(env or {})},
            text=True,
            start_new_session=True,
            **{**streams, "stderr": subprocess.PIPE, **popen},
        )
        self.lines: list[str] = []
        self.output: list[str] = []
        self._probes: list[Probe] = []
        self._readers = [
            threading.Thread(target=self._read, args=(stream, lines, echo), daemon=True)
            for stream, lines in (
                (self.process.stderr, self.lines),
                (self.process.stdout, self.output),
            )
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        for probe in self._probes:
            probe.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.process.kill()
        self.process.wait()

    @property
    def log(self) -> str:
        return "\n".join(self.lines)

    @property
    def over(self) -> bool:
        """Whether no process is left: each one that it starts inherits its standard error."""
        return not any(reader.is_alive() for reader in self._readers)

    def until(
        self, found: Callable[[], T | None], what: str = "", timeout_s: float = DEADLINE_S
    ) -> T:
        """As `until`, but fails at once if the command ends."""

        def check() -> T | None:
            over, value = self.over, found()
            assert value or not over, f"it ended before {what or found}:\n{self.log}"
            return value

        return until(check, what, timeout_s)

    def said(self, pattern: str, since: int = 0) -> re.Match[str]:
        """Waits for a match in `lines[since:]`."""
        return self.until(lambda: re.search(pattern, "\n".join(self.lines[since:])), pattern)

    def finish(self, timeout_s: float = 2 * DEADLINE_S) -> int:
        """Returns the exit status, once no process of the run is left."""
        status = self.process.wait(timeout_s)
        until(lambda: self.over, "the last of its processes to end", 20)
        return status

    def result(self) -> dict[str, Any]:
        """What a command with `--json` prints, once it has ended well."""
        assert self.finish() == 0, self.log
        assert "Traceback" not in self.log, self.log
        return dict(json.loads("".join(self.output)))

    def nodes(self) -> dict[str, int]:
        """The process of each node that is alive."""
        return {
            words[words.index("node") + 1]: pid
            for pid, words in children(self.process.pid).items()
            if "node" in words
        }

    def pid(self, node: str) -> int:
        return self.until(lambda: self.nodes().get(node), f"the {node} node")

    def kill(self, node: str, number: int = signal.SIGKILL) -> None:
        os.kill(self.pid(node), number)

    def graph(self) -> tuple[str, dict[str, str]]:
        """The namespace, and the variables that another ROS program needs to see it."""
        namespace, settings = self.said(r"ROS graph in (\S+), with (.*)").groups()
        return namespace, dict(w.split("=", 1) for w in shlex.split(settings) if "=" in w)

    def join(self) -> "Probe":
        """A node in this run's graph, until the run's `with` block ends."""
        self._probes.append(Probe(*self.graph(), until=self.until))
        return self._probes[-1]

    @staticmethod
    def _read(stream: Any, lines: list[str], echo: bool) -> None:
        for line in stream or ():
            lines.append(line.rstrip("\n"))
            if echo:
                with suppress(ValueError):  # pytest has closed that test's capture
                    print(line, end="", file=sys.stderr)
        if stream:
            stream.close()


class Probe:
    """A node that spins in a thread.

    Fast DDS reads its profile once in a process, so the tests' own joins only simulated graphs.
    """

    def __init__(
        self, namespace: str, variables: Mapping[str, str], until: Callable[..., Any] = until
    ) -> None:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.signals import SignalHandlerOptions
        from rl_msgs.msg import OperatorStatus

        self._until, self._context, self._closed = until, rclpy.Context(), False
        with mock.patch.dict(os.environ, variables):
            rclpy.init(
                args=["probe", "--ros-args", "--disable-external-lib-logs"],
                context=self._context,
                signal_handler_options=SignalHandlerOptions.NO,
            )
            self.node = rclpy.create_node(
                "probe",
                namespace=namespace,
                context=self._context,
                enable_rosout=False,
                start_parameter_services=False,
            )
        self._clients: dict[str, Any] = {}
        self._statuses = self.watch_sent(OperatorStatus, names.OPERATOR_STATUS, lambda m: m)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._thread.join()
            self._executor.shutdown()
            self.node.destroy_node()
            self._context.shutdown()

    def watch(self, kind: Any, topic: str, keep: Callable[[Any], Any] = lambda m: m) -> list[Any]:
        """A list that grows by `keep(message)`. It is best effort, so it slows no publisher."""
        return self._collect(kind, topic, lambda message, _: keep(message))

    def watch_sent(self, kind: Any, topic: str, keep: Callable[[Any], Any]) -> list[Any]:
        """As `watch`, in pairs: when it was published, in nanoseconds, and `keep(message)`."""
        return self._collect(kind, topic, lambda m, info: (info["source_timestamp"], keep(m)))

    def call(self, kind: Any, name: str, /, **fields: Any) -> Any:
        """Repeats the request until it is answered, since the first may outrun discovery."""
        client, futures, again_s = self._client(kind, name), [], 0.0

        def answered() -> Any:
            nonlocal again_s
            if done := [future for future in futures if future.done()]:
                return done
            if time.monotonic() > again_s and client.service_is_ready():
                futures.append(client.call_async(kind.Request(**fields)))
                again_s = time.monotonic() + 5

        return self._until(answered, f"an answer from {name}")[0].result()

    def stop(self) -> None:
        from std_srvs.srv import Trigger

        assert self.call(Trigger, names.STOP).success

    def set_fault(self, name: str, active: bool = True) -> None:
        from rl_msgs.srv import SetFault

        assert not self.call(SetFault, names.SET_FAULT, name=name, active=active).error

    def status(self) -> Any:
        """The next OperatorStatus."""
        return self._next_status(lambda _: True, "the operator's status")

    def question(self) -> Any:
        """The next OperatorStatus that waits for the operator."""
        return self._next_status(lambda status: status.question, "a question for the operator")

    def decide(self, decision: str, region: Sequence[int] = ()) -> bool:
        from rl_msgs.srv import Decide

        return bool(self.call(Decide, names.DECIDE, decision=decision, region=region).accepted)

    def answer(self, decision: str = "") -> str:
        """Waits for a question and returns it. The default answer is that of the Enter key."""
        while True:
            status = self.question()
            assert decision in ("", *status.choices), f"{decision} is not offered: {status}"
            if self.decide(decision or status.choices[0]):
                return str(status.question)

    def attend(self, done: Callable[[], T | None], what: str = "") -> T:
        """Presses Enter at every question until `done`."""

        def step() -> T | None:
            if not (value := done()) and self._statuses and self._statuses[-1][1].question:
                self._press(self._statuses[-1][1].choices[0])
            return value

        return self._until(step, what, 2 * DEADLINE_S)  # type: ignore[no-any-return]

    def _next_status(self, wanted: Callable[[Any], object], what: str) -> Any:
        """Goes by when it was sent: one from before a decision can arrive after the answer."""
        now_ns = time.time_ns()
        return self._until(
            lambda: [s for sent_ns, s in self._statuses[-1:] if sent_ns > now_ns and wanted(s)],
            what,
        )[0]

    def _collect(self, kind: Any, topic: str, keep: Callable[[Any, Any], Any]) -> list[Any]:
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        kept: list[Any] = []
        qos = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.node.create_subscription(kind, topic, lambda m, info: kept.append(keep(m, info)), qos)
        return kept

    def _press(self, decision: str) -> None:
        """Awaits no answer, since the run may end on this one."""
        from rl_msgs.srv import Decide

        self._statuses.clear()
        self._client(Decide, names.DECIDE).call_async(Decide.Request(decision=decision))

    def _client(self, kind: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
        return self._clients[name]

    def _spin(self) -> None:
        while not self._closed:
            self._executor.spin_once(timeout_sec=0.05)
