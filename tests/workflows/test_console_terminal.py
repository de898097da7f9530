"""`rl-robot console` in a bare terminal, and in scripts."""

import json
import os
import pty
import select
import signal
import subprocess
import termios

import pytest

from rl_robot.control.gamepad import Hand
from tests.graph.harness import PROGRAM, until
from tests.workflows.console_rig import TOKEN, Rig


class Session:
    def __init__(self, url):
        self.keyboard, self.line = pty.openpty()
        self.mode, self.screen = termios.tcgetattr(self.line), ""
        self.process = subprocess.Popen(
            [*PROGRAM, "console", url],
            env={**os.environ, "TERM": "dumb"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.line),
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def shows(self, text):
        def read():
            if select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 65536).decode()
            return text in self.screen

        until(read, text, 60)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with Rig(tmp_path, monkeypatch) as rig:
        yield rig


@pytest.fixture
def session(rig):
    session = Session(rig.url)
    try:
        session.shows("training 3/9")
        yield session
    finally:
        session.process.kill()
        session.process.wait()
        os.close(session.keyboard)
        os.close(session.line)


def script(*words):
    command = [*PROGRAM, "console", *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_an_episode_can_be_corrected_redone_and_stopped(rig, session):
    rig.ask("confirm", "failure", "redo", "select", question="did it succeed?")
    session.shows("[Enter] confirm  [n] failure  [1] redo  [2] select")
    for count, keys in enumerate(["n", "1", "\r\r\r", ":selx\x7fect 10,20\r", "21,2,30,40\r"], 1):
        session.type(keys)
        until(lambda count=count: len(rig.decisions) >= count)
    assert [name for name, _ in rig.decisions[:3]] == ["failure", "redo", "confirm"]
    assert rig.decisions[3:] == [("select", [10, 20]), ("select", [1, 2, 30, 40])]
    session.type(" ")
    session.shows("acknowledged the stop")
    rig.arm_answers = False
    session.type(":half a wor\x1b")
    session.shows("NOT acknowledged")


def test_key_repeat_is_the_dead_man_switch(rig, session):
    session.type("w\x1b[A\x1bOD?")  # no Shift, and two arrows
    until(lambda: session.shows("") or session.screen.count("STOP") == 2)
    assert not rig.hands and not rig.stops
    until(lambda: session.type("F") or len(rig.hands) > 3)
    until(lambda: rig.hands[-1] == Hand(False))
    assert set(rig.hands) == {Hand(True, (0, 0, -1, 0, 0, 0), 0), Hand(False)}


def test_control_characters_never_reach_the_terminal_and_a_lost_run_is_named(rig, session):
    rig.ask("\x9b2J", task="\x1b]0;title\x07", question="a\rb\u202ec")
    session.shows(r"\x9b2J")
    rig.server.close()
    session.shows("lost the run")
    assert session.screen.replace("\r\n", "").isprintable()


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGTERM])
def test_the_terminal_is_restored_on_any_exit(rig, session, number):
    assert termios.tcgetattr(session.line) != session.mode
    session.process.send_signal(number) if number else session.type("\x04")
    session.shows("the run goes on")
    assert session.process.wait() == 0
    assert termios.tcgetattr(session.line) == session.mode


def test_a_script_reads_the_status_and_decides(rig):
    rig.ask("select", question="which?")
    assert json.loads(script(rig.url, "--status", "--json").stdout)["choices"] == ["select"]
    assert script(rig.url, "--decide", "select", "--region", "3,4").returncode == 0
    assert rig.decisions == [("select", [3, 4])]
    refused = script(rig.url, "--decide", "redo", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["ok"]) == (1, False)


def test_a_scripts_mistake_gets_one_line(rig):
    for words, cause in [
        ([rig.url], "needs a terminal"),
        ([rig.url.replace(TOKEN, "old"), "--status"], "wrong token"),
        ([rig.url, "--decide", "select", "--region", "here"], "X,Y"),
    ]:
        done = script(*words)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
        assert cause in done.stderr
