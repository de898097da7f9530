import json
import socket
import stat
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection
from unittest.mock import Mock

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Hand
from rl_robot.workflows.console import address, desk
from rl_robot.workflows.console.client import Client
from rl_robot.workflows.console.driving import DriveGate
from rl_robot.workflows.console.server import MAX_CONNECTIONS, Server
from tests.workflows.console_rig import TOKEN, Rig

FORWARD = {"enabled": True, "twist": [1, 0, 0, 0, 0, 0], "gripper": 0}


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with Rig(tmp_path, monkeypatch) as rig:
        yield rig


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    monkeypatch.setenv(address.FOLDER_VARIABLE, str(tmp_path / "runtime"))
    return tmp_path / "runtime"


def request(rig, method, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", rig.server.port, timeout=30)) as connection:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        response.content = response.read()
        return response


@pytest.mark.parametrize("prefix", ["", "/", f"/{TOKEN[:-1]}", f"/{TOKEN}0", "/%C3%A9"])
def test_nothing_is_served_without_the_token(rig, prefix):
    for name in ("", "state", "picture", "curve", "console.js"):
        assert request(rig, "GET", f"{prefix}/{name}").status == 403
    assert request(rig, "POST", f"{prefix}/stop").status == 403
    assert not rig.stops


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.invalid", "Origin": "http://rebound.invalid"},
        {"Host": "localhost.rebound.invalid"},
    ],
)
def test_another_origin_or_host_is_refused_even_with_the_token(rig, headers):
    assert request(rig, "GET", f"/{TOKEN}/state", **headers).status == 403
    assert request(rig, "POST", f"/{TOKEN}/stop", **headers).status == 403
    assert not rig.stops


def test_it_listens_on_loopback_and_works_through_a_tunnel_with_another_port(rig):
    assert rig.server.socket.getsockname()[0] == "127.0.0.1"
    request(rig, "POST", f"/{TOKEN}/stop", Host="localhost:9000", Origin="http://localhost:9000")
    assert rig.stops == 1


def test_only_the_pages_files_are_served_and_under_a_strict_policy(rig):
    policy = request(rig, "GET", f"/{TOKEN}/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert request(rig, "GET", f"/{TOKEN}/../server.py").status == 404


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("decide", "{"),
        ("decide", "[" * 3000),
        ("decide", "[]"),
        ("decide", '{"decision": "\\ud800"}'),
        ("decide", '{"decision": "select"}'),
        ("decide", '{"decision": "select", "region": [1, 99999999999]}'),
        *(
            ("drive", json.dumps({"driver": "a", "sequence": 0, "stamp_s": 0, **FORWARD, **wrong}))
            for wrong in ({"twist": [1]}, {"twist": [2] * 6}, {"twist": [np.nan] * 6})
        ),
    ],
    ids=lambda text: text[-24:],
)
def test_a_malformed_request_reaches_nothing(rig, name, body):
    assert request(rig, "POST", f"/{TOKEN}/{name}", body).status == 400
    assert not rig.decisions and not rig.hands


@pytest.mark.parametrize("length", ["1000000000", "-1"])
def test_a_large_request_is_refused_unread(rig, length):
    assert request(rig, "POST", f"/{TOKEN}/decide", Content_Length=length).status == 413


def test_idle_connections_are_bounded_and_cannot_lock_out_a_stop(rig):
    with ExitStack() as held:
        idle = [
            held.enter_context(socket.create_connection(("127.0.0.1", rig.server.port), 5))
            for _ in range(MAX_CONNECTIONS + 4)
        ]
        assert Client(rig.url).stop()["ok"]
        assert idle[0].recv(1) == b""


def test_a_port_in_use_is_named(rig):
    with pytest.raises(UserError, match=f"port {rig.server.port}.*console.port"):
        Server(rig.desk, TOKEN, rig.server.port)


def test_an_answer_to_an_earlier_question_is_dropped(rig):
    rig.ask("confirm", question="stand clear")
    assert not Client(rig.url).decide("confirm", question="aborted")["ok"]
    assert not rig.decisions


def test_late_and_overtaken_driving_is_dropped_but_a_late_release_is_not(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    hands = []
    gate = DriveGate(hands.append)

    def passes(driver, sequence, stamp_s, **hand):
        message = {"driver": driver, "sequence": sequence, "stamp_s": stamp_s, **FORWARD, **hand}
        return gate.take(message)[0]

    assert passes("a", 5, 99.9)
    assert not passes("a", 5, 99.9) and not passes("a", 4, 99.9)
    assert not passes("a", 6, 99.7) and not passes("a", 7, 101)
    assert not passes("b", 0, 100) and not passes("b", 1, 100, enabled=False)
    assert passes("a", 9, 0, enabled=False)
    assert not passes("a", 8, 100)
    assert passes("b", 2, 100)
    forward = Hand(True, (1, 0, 0, 0, 0, 0), 0)
    assert hands == [forward, Hand(False), forward]


def test_a_picture_is_encoded_once_and_no_more_than_ten_times_a_second(rig, monkeypatch):
    decode = Mock(return_value=np.zeros((8, 8, 3), np.uint8))
    clock = Mock()
    monkeypatch.setattr(desk, "time", clock)
    for tick in range(64):
        clock.monotonic.return_value = tick / 64
        rig.desk.camera.set(lambda: decode())
        assert rig.desk.picture() == rig.desk.picture() != b""
    assert decode.call_count == 10


def test_the_curve_takes_whole_rows_as_they_come(rig):
    rig.log("train", 1, False)
    rig.log("comparison", 1, 0.5)
    with rig.job.folder.metrics.open("a", buffering=1) as file:
        print('damaged\n{"kind": "evalu', end="", file=file, flush=True)
        assert [row["kind"] for row in rig.desk.curve.rows()] == ["train"]
        print('ation", "episode": 1}', file=file)
    assert [row["kind"] for row in rig.desk.curve.rows()] == ["train", "evaluation"]


def test_a_blind_evaluation_gives_out_no_results(tmp_path, monkeypatch):
    with Rig(tmp_path, monkeypatch, "eval") as rig:
        rig.log("evaluation", 1, 0.5)
        assert json.loads(request(rig, "GET", f"/{TOKEN}/curve").content) == {"rows": []}


def test_a_run_is_found_alone_or_by_its_folder_and_several_are_listed(runtime, tmp_path):
    with pytest.raises(UserError, match="no run of yours"):
        address.find(None)
    first = replace(address.claim("one", "train pick", str(tmp_path / "a"), 0), port=1)
    first.save()
    assert address.find(None) == first.url
    second = address.claim("two", "record", None, 2)
    second.save()
    assert first.token != second.token
    assert address.find(f"{tmp_path}/b/../a/") == first.url
    with pytest.raises(UserError, match="several runs") as refusal:
        address.find(None)
    assert first.url in str(refusal.value) and second.url in str(refusal.value)
    assert {stat.S_IMODE(path.stat().st_mode) for path in runtime.rglob("*.json")} == {0o600}


def test_a_run_that_has_ended_is_forgotten(runtime):
    node = f"import {address.__name__} as a; a.claim('job', 'train', None, 1).save()"
    subprocess.run(["sh", "-c", '"$0" -c "$1"; exit', sys.executable, node], check=True)
    assert list(runtime.rglob("*.json"))
    with pytest.raises(UserError, match="no run of yours"):
        address.find(None)
    assert not list(runtime.rglob("*.json"))


def test_a_runtime_folder_that_others_can_write_is_refused(runtime):
    runtime.mkdir()
    runtime.chmod(0o777)
    with pytest.raises(UserError, match="yours alone"):
        address.find(None)
