"""The control loop's latency, with 640x480 frames at 30 Hz, 1 kHz joint states and a busy learner.

python -m benchmarks.latency [SECONDS] [key=value...]

Times are taken from each message's DDS source timestamp, so the listener's own delay is not in
them. The simulator shares the machine, which a real arm's would not. Beside it, one loop tracks,
updates and acts in turn, with no messages and nothing else running. Prints JSON.
"""

import argparse
import json
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from rl_robot.config.compose import compose
from rl_robot.config.plugins import build
from rl_robot.config.reading import read_settings
from rl_robot.config.resources import resource
from rl_robot.data.demonstration import Demonstration
from rl_robot.learners.actor_critic import ActorCritic
from rl_robot.learners.base import Experience, Problem
from rl_robot.nodes import names
from rl_robot.policies import features
from rl_robot.policies.assembly import Policies
from rl_robot.vision.tracker import Tracker
from tests.graph.evidence import episode_paths, read_episode
from tests.graph.harness import QUICK, Run

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = (
    *("sim.realtime=true", "sim.image_size=[640,480]", "sim.camera_rate_hz=30"),
    *("episodes=1000000", "learner._target_=benchmarks.latency.BusyLearner"),
)


class BusyLearner(ActorCritic):
    """The learner rests during an episode. This one has a twin that updates without pause."""

    def __init__(self, problem: Any) -> None:
        settings = read_settings(resource("configs", "learner", "actor_critic.yaml"))
        del settings["_target_"]
        super().__init__(problem, **settings)
        self._twin: ActorCritic | None = ActorCritic(problem, **settings)

    def remember(self, experience: Any) -> None:
        super().remember(experience)
        if twin := self._twin:
            self._twin = None
            twin.remember(experience)
            threading.Thread(target=self._update_for_ever, args=[twin], daemon=True).start()

    @staticmethod
    def _update_for_ever(twin: ActorCritic) -> None:
        rng = np.random.default_rng(0)
        while True:
            twin.learn(rng)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def spread(times_ns: Any) -> dict[str, float]:
    figures = np.percentile(times_ns, [50, 99, 100]) / 1e6
    return dict(zip(("median_ms", "p99_ms", "max_ms"), figures.round(2).tolist(), strict=True))


def measure(run: Run, folder: Path, duration_s: float) -> dict[str, Any]:
    from diagnostic_msgs.msg import DiagnosticArray
    from rl_msgs.msg import ArmCommand, ObjectTrack
    from trajectory_msgs.msg import JointTrajectory

    from rl_robot.nodes.convert import to_ns

    probe = run.join()
    run.until(lambda: len(episode_paths(folder)) >= 2, "the learner's first episode")
    pids, first = run.nodes(), len(episode_paths(folder))
    cpu_s = {node: cpu_seconds(pid) for node, pid in pids.items()}
    tracks = probe.watch_sent(ObjectTrack, names.OBJECT_TRACK, lambda m: to_ns(m.header.stamp))
    commands = probe.watch_sent(
        ArmCommand, names.COMMAND, lambda m: (to_ns(m.header.stamp), to_ns(m.frame_stamp))
    )
    trajectories = probe.watch_sent(JointTrajectory, names.TRAJECTORY, lambda _: None)
    reports = probe.watch(DiagnosticArray, names.DIAGNOSTICS, lambda m: m.status[0])
    time.sleep(duration_s)
    shares = {node: (cpu_seconds(pid) - cpu_s[node]) / duration_s for node, pid in pids.items()}
    probe.close()

    def reported(node: str, key: str) -> list[float]:
        pairs = (pair for r in reports if r.name == f"rl_robot/{node}" for pair in r.values)
        return [float(pair.value) for pair in pairs if pair.key == key]

    to_track = {frame_ns: sent_ns - frame_ns for sent_ns, frame_ns in tracks}
    ticks = np.array([(due, sent, to_track[f]) for sent, (due, f) in commands if f in to_track])
    due_ns, sent_ns, frame_to_track_ns = ticks.T
    out_ns = np.array([sent for sent, _ in trajectories])
    following_ns = out_ns[np.searchsorted(out_ns, sent_ns).clip(max=len(out_ns) - 1)]
    answered = (following_ns > sent_ns) & (following_ns - due_ns < 1e8)
    outcomes = [read_episode(path)["meta"]["outcome"] for path in episode_paths(folder)[first:]]
    return {
        "seconds": duration_s,
        "ticks": len(ticks),
        "frame_to_track": spread(list(to_track.values())),
        "tick_to_command": spread(sent_ns - due_ns),
        "their_sum": spread(frame_to_track_ns + sent_ns - due_ns),
        "tick_to_trajectory": spread((following_ns - due_ns)[answered]),
        "missed_ticks": int(np.ptp(reported("policy", "missed_ticks"))),
        "dropped_commands": int(np.ptp(reported("arm", "dropped_commands"))),
        "episodes": len(outcomes),
        "aborted": [outcome for outcome in outcomes if outcome != "finished"],
        "frames_hz": float(np.median(reported("camera", "frames_hz"))),
        "joint_states_taken_hz": float(np.median(reported("arm", "joint_states_hz"))),
        "cores_used": {node: round(share, 2) for node, share in shares.items()},
    }


def serial(words: Sequence[str], episodes: int = 6) -> dict[str, float]:
    """Frame to command, where a step's update comes between them. Rendering is left out."""
    from rl_robot.control.env import RobotEnv
    from rl_robot.control.local import LocalHardware
    from rl_robot.sim.world import World
    from rl_robot.workflows.simulation import set_up

    torch.set_num_threads(1)
    config, shown, _ = set_up(compose([*QUICK, "sim.image_size=[640,480]", *words]))
    demo, world, rng = Demonstration(shown.arrays, config), World(config), np.random.default_rng(0)
    problem = Problem(features.SIZE, np.array(config.residual.limit), demo.steps, "cpu")
    settings = {"search_episodes": 0, "updates_per_episode": 1, "actor_every": 1}
    learner, rows = build(config.learner | settings, problem), demo.steps + 1
    columns = (problem.features, problem.axes)
    learner.remember(Experience(*(rng.random((rows, n)) for n in columns), *np.ones((2, rows))))
    env = RobotEnv(config, LocalHardware(config, world, Tracker(demo.image, demo.box)), demo.steps)
    render, seen_ns, times_ns = world.frame, [], []

    def paced_frame() -> Any:
        frame = render()
        time.sleep(1 / config.robot.rate_hz)
        seen_ns.append(time.monotonic_ns())
        return frame

    world.frame = paced_frame
    weights = safetensors.numpy.save(learner.policy().arrays())
    for index in range(episodes):
        env.reset()
        policy = Policies(config, demo).for_episode(weights, index, index, explore=False)
        policy.reset(index)
        while env.outcome is None:
            learner.learn(rng)
            action = policy.act(env.observation)
            times_ns.append(time.monotonic_ns() - seen_ns[-1])
            env.step(action.vector())
    return spread(times_ns)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("seconds", type=float, nargs="?", default=600.0)
    parser.add_argument("words", nargs="*", metavar="key=value")
    options = parser.parse_args()
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with TemporaryDirectory() as scratch:
        words = (*QUICK, *SETTINGS, *options.words, f"run_dir={scratch}")
        with Run("train", *words, env={"PYTHONPATH": paths}) as run:
            result = measure(run, Path(scratch), options.seconds)
    print(json.dumps({**result, "one_loop": serial(options.words)}, indent=1))


if __name__ == "__main__":
    main()
