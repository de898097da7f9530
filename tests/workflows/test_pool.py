"""The rollout pool, in this process and on a Ray of its own."""

import logging
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rl_robot.config import extras
from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.data.episode import Episode
from rl_robot.data.stepping import Ask
from rl_robot.policies.wander import Wander
from rl_robot.workflows.cluster.actor import Actor, Briefing, installed
from tests.workflows import pool_rig as rig
from tests.workflows.pool_rig import command, descendants, drift, played, pool_of, until

CALM, WILD = (Wander(rig.SPACES, std=std).to_weights() for std in (0.1, 0.9))
ASKS = [Ask(seed) for seed in range(1, 21)]
ONLY_LOOPBACK = len(Path("/proc/net/route").read_text().splitlines()) <= 1
isolated = pytest.mark.skipif(not ONLY_LOOPBACK, reason="needs scripts/loopback-only")
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def warnings(caplog):
    """The command's display stops ours from reaching the root logger."""
    logger = logging.getLogger("rl_robot")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


def assert_same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_equal(dict(one.arrays), dict(other.arrays))


def in_process(folder, weights, asks):
    (folder := folder / "in-process").mkdir(exist_ok=True)
    (folder / "go").touch()
    (folder / "played").write_text(f"{rig.DIES_ONCE} 0\n")
    with pool_of(folder) as pool:
        return pool.play(weights, asks)


def actor_of(folder, versions):
    config = compose(drift(folder))
    return Actor(Briefing(pickle.dumps((config, None)), versions, None))


def reference(weights, fetched):
    def future():
        fetched.append(weights)
        (ready := Future()).set_result(weights)
        return ready

    return [SimpleNamespace(future=future)]


@contextmanager
def collecting(folder, *words):
    """A command whose worker has begun to play, and is far from done."""
    arguments = command("collect", "--to", folder / "data", *drift(folder), "episodes=2000")
    (folder / "slow").touch()
    with subprocess.Popen(
        [*arguments, *words], cwd=CHECKOUT, stderr=subprocess.PIPE, text=True, process_group=0
    ) as run:
        try:
            until(lambda: run.poll() or {pid for _, pid in played(folder)} - {run.pid})
            assert run.poll() is None, run.stderr.read()
            yield run
        finally:
            run.kill()


@isolated
def test_a_local_pool_plays_the_same_episodes_on_loopback_and_leaves_nothing(tmp_path, warnings):
    before, handler = descendants(os.getpid()), signal.getsignal(signal.SIGTERM)
    with pool_of(tmp_path, "ray.workers=1") as pool:
        for weights in (CALM, WILD, CALM):
            evaluation = pool.evaluate(WILD, ASKS[:4])
            assert_same(pool.play(weights, ASKS), in_process(tmp_path, weights, ASKS))
            assert_same(evaluation.result(), in_process(tmp_path, WILD, ASKS[:4]))
        with pytest.raises(UserError, match=r"^the table is missing$"):
            pool.play(CALM, [Ask(rig.REFUSES)])
        with pytest.raises(RuntimeError, match=r"(?s)in reset.*KeyError: 'a bug'"):
            pool.play(CALM, [Ask(rig.BREAKS)])
        pool.play(CALM, [Ask(rig.WARNS)])
        started = descendants(os.getpid()) - before
        scratch, addresses = rig.scratch_of(started), rig.listening(started)
        assert {pid for _, pid in played(tmp_path)} < started
        assert list(scratch.glob("ray/session_*"))
    assert "the table wobbles" in warnings.text
    assert addresses and all(address.is_loopback for address in addresses)
    assert not started & rig.processes().keys() and not scratch.exists()
    assert signal.getsignal(signal.SIGTERM) is handler


def test_weights_are_fetched_once_for_each_version_and_never_stale(tmp_path):
    actor, fetched = actor_of(tmp_path, {}), []
    for version, weights in ((0, CALM), (0, CALM), (5, WILD), (5, WILD), (0, CALM)):
        episodes, _ = pickle.loads(actor.play(version, reference(weights, fetched), ASKS[:3]))
        assert_same(episodes, in_process(tmp_path, weights, ASKS[:3]))
    assert fetched == [CALM, WILD, CALM]


@pytest.mark.parametrize(("library", "found"), [("numpy", installed("numpy")), ("no", "missing")])
def test_a_node_with_other_versions_is_named(tmp_path, library, found):
    reply = actor_of(tmp_path, {library: "0.1"}).play(0, reference(CALM, []), ASKS[:1])
    error, _ = pickle.loads(reply)
    assert isinstance(error, UserError)
    assert f"{socket.gethostname()}: {library} is {found}, and this command has 0.1" in str(error)


@pytest.mark.parametrize(("sizes", "advised"), [((1, 6, 1, 1, 1, 1), 0), ((1, 3, 3, 3, 3, 3), 1)])
def test_batches_too_small_for_the_workers_are_pointed_out_once(tmp_path, warnings, sizes, advised):
    with pool_of(tmp_path) as pool:
        for size in sizes:
            pool._advise(ASKS[:size], workers=2)
    said = {id(record): record.getMessage() for record in warnings.records}
    assert len(said) == advised
    assert all("3 episodes occupies 1 of 2 workers" in line for line in said.values())


def test_without_ray_only_workers_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert len(in_process(tmp_path, CALM, ASKS)) == len(ASKS)
    with pytest.raises(UserError, match="ray is not installed; get the cluster extra"):
        pool_of(tmp_path, "ray.workers=1")


@pytest.mark.parametrize("address", ["local", "localhost", "ray://localhost:10001"])
def test_an_address_that_names_no_head_is_refused(tmp_path, address):
    with pytest.raises(UserError, match="not the HOST:PORT of a Ray head"):
        pool_of(tmp_path, f"ray.address={address}")


def test_a_stored_run_chooses_no_cluster_and_no_workers():
    stored = {"ray": {"address": "127.0.0.1:1", "workers": 200, "environments": 4}}
    ray = compose([], stored).ray
    assert (ray.address, ray.workers, ray.environments) == (None, 0, 4)
    assert compose(["ray.address=127.0.0.1:1"], stored).ray.address == "127.0.0.1:1"


@isolated
@pytest.mark.long
def test_evaluators_work_alongside_and_killed_workers_are_replaced(tmp_path, warnings):
    with pool_of(tmp_path, "ray.workers=2", "ray.evaluators=1") as pool:
        evaluation = pool.evaluate(WILD, [Ask(rig.WAITS)])
        asks = [*ASKS[:7], Ask(rig.DIES_ONCE), *ASKS[7:]]
        assert_same(pool.play(CALM, asks), in_process(tmp_path, CALM, asks))
        assert len({pid for seed, pid in played(tmp_path) if seed == rig.DIES_ONCE}) == 2
        assert "a worker was lost" in warnings.text
        assert not evaluation.done()
        (tmp_path / "go").touch()
        assert_same(evaluation.result(), in_process(tmp_path, WILD, [Ask(rig.WAITS)]))

        many = [Ask(seed) for seed in range(1000, 11000)]
        stream = pool.stream(CALM, many)
        assert len(list(islice(stream, 3))) == 3
        pool.play(WILD, ASKS[:2])  # it queues behind all that the stream has sent
        assert sum(1000 <= seed < 11000 for seed, _ in played(tmp_path)) <= 5 * 3
        assert_same(list(islice(stream, 30)), in_process(tmp_path, CALM, many[3:33]))
        stream.close()

        with pytest.raises(UserError, match="3 workers died on the same episodes"):
            pool.play(CALM, [Ask(rig.DIES)])


@isolated
@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_command_that_is_stopped(tmp_path, number):
    with collecting(tmp_path, "ray.workers=1") as run:
        started = descendants(run.pid)
        scratch = rig.scratch_of(started)
        os.killpg(run.pid, number)
        said = run.stderr.read()
        if number == signal.SIGKILL:
            until(lambda: not started & rig.processes().keys(), 30)
        else:
            assert (run.wait(), said.splitlines()[-1]) == (128 + number, "stopped")
        assert not started & rig.processes().keys() and not scratch.exists()


@isolated
@pytest.mark.long
@pytest.mark.parametrize("part", ["cluster.relay", "raylet/raylet", "gcs/gcs_server"])
def test_losing_ray_itself_is_one_line(tmp_path, part):
    with collecting(tmp_path, "ray.workers=1", "ray.wait_s=5") as run:
        started = descendants(run.pid)
        scratch, (pid,) = rig.scratch_of(started), rig.named(started, part)
        os.kill(pid, signal.SIGKILL)
        said = run.communicate(timeout=180)[1]
    assert run.returncode == 2 and "Traceback" not in said
    assert re.match("error: (Ray has stopped|no Ray node)", said.splitlines()[-1])
    assert not started & rig.processes().keys() and not scratch.exists()


@isolated
@pytest.mark.long
def test_an_address_where_no_cluster_answers_is_given_up(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        words = f"ray.address=127.0.0.1:{ours.getsockname()[1]}", "ray.wait_s=5"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RAY_AUTH_TOKEN", "of-this-test")
            with pool_of(tmp_path, *words) as pool, pytest.raises(UserError, match="in 5 s"):
                pool.play(CALM, ASKS)


@isolated
@pytest.mark.long
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_pool_addresses_nothing_beyond_loopback(tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "connect,bind,sendto,sendmmsg", "-o"]
    words = command("collect", "--to", tmp_path / "data", *drift(tmp_path), "ray.workers=1")
    subprocess.run([*trace, tmp_path / "calls", *words], cwd=CHECKOUT, check=True)
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


@isolated
@pytest.mark.long
def test_workers_play_the_arms_episodes_alike_without_ros(tmp_path):
    (spy := tmp_path / "spy").mkdir()
    (spy / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def note(event, arguments):\n"
        "    if event == 'import' and arguments[0] in ('rclpy', 'rl_msgs', 'mujoco'):\n"
        f"        open(f'{spy}/{{arguments[0]}}.{{os.getpid()}}.seen', 'w').close()\n"
        "sys.addaudithook(note)\n"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(spy), *sys.path])}
    for workers in (0, 2):
        words = ["task=push", "episodes=4", "sim.tool_error_m=0", f"ray.workers={workers}"]
        subprocess.run(
            command("collect", "--to", tmp_path / f"{workers}", *words), env=env, check=True
        )
    assert_same(*([*map(Episode.load, sorted(tmp_path.glob(f"{n}/episodes/*.npz")))] for n in "02"))
    imported = [path.name.partition(".")[0] for path in spy.glob("*.seen")]
    assert set(imported) == {"mujoco"} and len(imported) > 2
