"""One node in a process of its own, and a ROS node in the test's that speaks to it."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from rl_robot.workflows.graph import reserve_graph

PATIENCE_S = 60


class Bench:
    def __init__(self, node, executor, held):
        self.node, self._executor, self._held = node, executor, held

    def start(self, name, **options):
        command = [sys.executable, "-P", "-m", "rl_robot", "node", name]
        command += ["--ros-args", "-r", f"__ns:={self.node.get_namespace()}"]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
        self._held.enter_context(process)
        self._held.callback(process.kill)
        self._process = process
        return process

    def spin(self, seconds):
        end_s = time.monotonic() + seconds
        while (left_s := end_s - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left_s)

    def until(self, done, repeat=lambda: None):
        """Calls `repeat` at 50 Hz until `done`, or the node's death."""
        end_s = time.monotonic() + PATIENCE_S
        while not done():
            assert time.monotonic() < end_s
            assert self._process.poll() is None or done(), self._process.stderr.read()
            repeat()
            self.spin(0.02)


@contextmanager
def bench_for(job):
    """In a private domain, over shared memory alone."""
    with ExitStack() as held:
        graph = held.enter_context(reserve_graph(job))
        held.enter_context(mock.patch.dict(os.environ, graph.environment))
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        held.callback(context.shutdown)
        node = rclpy.create_node("bench", namespace=graph.namespace, context=context)
        held.callback(node.destroy_node)
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        yield Bench(node, executor, held)
