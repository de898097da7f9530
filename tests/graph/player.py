"""A scripted person with a gamepad, who shows the task of `examples/can_on_tray.xml`.

They see what a person sees, the picture and where the arm is, and act through `joy` alone.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from rl_msgs.msg import ArmState, Drive
from sensor_msgs.msg import Image, Joy

from rl_robot.config.schema import CalibrationConfig
from rl_robot.data.plane import TablePlane
from rl_robot.nodes import names

SCENE = Path(__file__).parents[2] / "examples" / "can_on_tray.xml"
TASK = ("task=own", f"task.scene.path={SCENE}", "task.goal=world")
BUTTONS = {"a": 0, "close": 2, "open": 3, "quit": 5, "deadman": 9, "success": 11, "redo": 13}
CAN_CENTRE_M = 0.025
PATIENT = ("sim.camera_rate_hz=10", "safety.state_timeout_s=0.4")
"""Less work for a run in real time, and fewer stops when the machine is busy."""
IGNORED_S = 0.3


def answer_until(run, probe, done, *decisions):
    """The first status that is `done`. Until then it confirms, or makes one of `decisions`.

    A busy machine may stop the arm at any time, and that adds a question.
    """

    def step():
        if done(status := probe.status()):
            return status
        if offered := [name for name in (*decisions, "confirm") if name in status.choices]:
            probe.decide(offered[0])

    return run.until(step, "an answer to lead on")


class Stopped(Exception):
    pass


class Player:
    """Publishes at 50 Hz while `plugged`, as a gamepad's driver does."""

    def __init__(self, run, probe):
        self._run, self._probe = run, probe
        self.states = probe.watch(ArmState, names.ARM_STATE)
        self.drives = probe.watch_sent(Drive, names.DRIVE, lambda drive: drive.enabled)
        self._joy = probe.node.create_publisher(Joy, "joy", 10)
        self.stick, self.held, self.plugged = np.zeros(3), set(), True
        self._done = False
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()

    def __enter__(self):
        self._run.until(lambda: self.states and self._joy.get_subscription_count(), "the graph")
        return self

    def __exit__(self, *_):
        self._done = True
        self._thread.join()

    @property
    def tool(self):
        return np.array(self.states[-1].tool_pose[:3])

    def press(self, button, offered):
        """Presses until the run has taken the decision `offered`."""
        self._run.until(lambda: offered in self._probe.status().choices, f"the choice {offered}")
        question = self._probe.status().question
        while not self._run.over:
            self.held.add(button)
            time.sleep(0.1)
            self.held.discard(button)
            time.sleep(0.4)
            if button == "quit" or self._probe.status().question != question:
                return

    def see_can(self):
        """The pixel at the middle of the green thing."""
        images = self._probe.watch(Image, names.ANNOTATED_IMAGE)
        message = self._run.until(lambda: images[2:], "a picture")[-1]
        self.image = np.reshape(message.data, (message.height, message.width, 3))
        red, green, blue = self.image.astype(int).transpose(2, 0, 1)
        return np.argwhere((green > red + 30) & (green > blue + 30)).mean(axis=0)[::-1]

    def can_m(self, calibration: CalibrationConfig):
        pixel = self.see_can()
        return TablePlane(calibration, CAN_CENTRE_M, self.image).project(pixel)

    def go(self, target, within_m=0.003):
        """One axis at a time, as people do."""
        for axis in range(3):

            def steer(axis=axis):
                if self.states[-1].stop_reason:
                    raise Stopped
                error = target[axis] - self.tool[axis]
                self.stick = np.eye(3)[axis] * np.sign(error) * min(1, 0.15 + 20 * abs(error))
                return abs(error) < within_m

            self._run.until(steer, f"the tool to reach {target}", 60)
        self.stick = np.zeros(3)

    def grip(self, button):
        self.held.add(button)
        time.sleep(1.8)
        self.held.discard(button)

    def demonstrate(self, can_m, tray_m):
        self.held.add("deadman")
        time.sleep(0.5)
        self.go([*can_m, 0.05])
        time.sleep(1)
        self.grip("close")
        self.go([*can_m, 0.11])
        time.sleep(1)
        self.go([*tray_m, 0.073])
        self.grip("open")
        self.go([*tray_m, 0.15])
        self.held.discard("deadman")

    def _ignored(self):
        """A pause in the messages counts as letting go, and then one must take hold again."""
        return not self.drives or time.time() - self.drives[-1][0] / 1e9 > IGNORED_S

    def _publish(self):
        while not self._done:
            buttons = [0] * 21
            for name in tuple(self.held):
                buttons[BUTTONS[name]] = 1
            x, y, z = self.stick.tolist()
            if self.plugged and "deadman" in self.held and self._ignored():
                self._joy.publish(Joy(axes=[0.0] * 6, buttons=[0] * 21))
            if self.plugged:
                self._joy.publish(Joy(axes=[y, x, 0.0, z, 0.0, 0.0], buttons=buttons))
            time.sleep(0.02)


def record_can(run, calibration, tray_m=(0.45, 0.1)):
    """Plays a started `record`: selects the can, and shows the task until it has gone through."""
    probe = run.join()
    with Player(run, probe) as player:
        while True:
            while "select" not in (choices := probe.question().choices):
                player.press("a", "confirm")
            if "confirm" not in choices:
                assert probe.decide("select", [round(value) for value in player.see_can()])
            elif "0 recorded" not in probe.question().question:
                player.press("redo", "redo")
            else:
                can_m = player.can_m(calibration)
                player.press("a", "confirm")
                with suppress(Stopped):  # a busy machine may miss a tick
                    if "finish" in probe.question().choices:
                        player.demonstrate(can_m, tray_m)
                        player.press("a", "finish")
                        break
                player.stick, player.held = np.zeros(3), set()
        while "quit" not in probe.question().choices:
            player.press("a", "confirm")
        player.press("quit", "quit")
