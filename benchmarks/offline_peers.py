"""BC and IQL beside d3rlpy 2.8.1: the losses of one batch, the speed, and returns on Pendulum.

d3rlpy pins an old Gymnasium, so it runs in an environment of its own.
Usage: python -m benchmarks.offline_peers PYTHON_WITH_D3RLPY [--returns]
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset
from rl_robot.data.episode import Episode
from rl_robot.data.replay import Batch
from rl_robot.data.sampler import Coding
from rl_robot.learners.bc import Shapes
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.network import make_network, network_weights
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.environments import Gym
from rl_robot.workflows.method import Context
from rl_robot.workflows.method_job import method_config
from rl_robot.workflows.method_run import make_method, train_method
from rl_robot.workflows.method_trials import tested
from rl_robot.workflows.rollouts import play

METHODS = ("bc", "iql")
FEATURES, ACTIONS, BATCH, WIDE, NARROW = 93, 8, 256, [256, 256], [64, 64]
TIMED_STEPS = {"bc": 1000, "iql": 300}
REWARD_SCALE, TORQUE = 0.1, 2.0


def quiet(*_):
    pass


def store(episodes, root, action_scale=1.0):
    """As a dataset, and as the table that d3rlpy takes."""
    for index, episode in enumerate(episodes):
        Dataset(root).commit(episode.with_meta(index=index))
    last = np.concatenate([np.arange(e.steps) == e.steps - 1 for e in episodes])
    terminal = np.concatenate([e["discount"][1:] == 0 for e in episodes])
    np.savez(
        root / "table.npz",
        observations=np.concatenate([e["observation"][:-1] for e in episodes]),
        actions=np.concatenate([e["action"][1:] for e in episodes]) / action_scale,
        rewards=np.concatenate([e["reward"][1:] for e in episodes]),
        terminals=terminal,
        timeouts=last & ~terminal,
    )


def peer(python, root, hidden, jobs):
    """`jobs` are (method, steps, seed)."""
    shared = {"table": str(root / "table.npz"), "hidden": hidden}
    listed = [
        {**shared, "method": m, "steps": n, "seed": s, "out": str(root / f"{m}-{s}.npz")}
        for m, n, s in jobs
    ]
    script = Path(__file__).parent / "peers" / "d3rlpy_side.py"
    subprocess.run([python, script, json.dumps(listed)], check=True, stdout=subprocess.DEVNULL)
    return [dict(np.load(job["out"])) for job in listed]


def settings(method, root, hidden, seed, *words):
    run = [f"method={method}", f"data={root}", f"seed={seed}"]
    same = [f"offline.hidden={hidden}", "offline.standardise=false", "device=cpu"]
    return method_config("offline", [*run, *same, *words], Path(root, f"{method}-{seed}"))[0]


def with_their_weights(config, theirs):
    network = partial(make_network, "mlp", config.offline.hidden, 0)
    sizes = theirs["features"].shape[1], theirs["action"].shape[1]
    learner = build(config.method, Shapes(*sizes, network, torch.device("cpu")))
    learner.nets.load_state_dict({k: torch.tensor(theirs[k]) for k in learner.nets.state_dict()})
    return learner


def products_per_s(method):
    """How often the bare matrix products of one update can be made."""
    actor, value = [FEATURES, *WIDE, ACTIONS], [FEATURES, *WIDE]
    critic = [FEATURES + ACTIONS, *WIDE]
    trained, only_run = (
        ([actor], [])
        if method == "bc"
        else ([actor, value, critic, critic], [value, critic, critic])
    )
    shapes = [(BATCH, i, o) for net in trained + only_run for i, o in pairwise(net)]
    shapes += [(i, BATCH, o) for net in trained for i, o in pairwise(net)]
    shapes += [(BATCH, o, i) for net in trained for i, o in pairwise(net[1:])]
    operands = [(torch.rand(a, b), torch.rand(b, c), torch.empty(a, c)) for a, b, c in shapes]
    began = time.process_time()
    for _ in range(100):
        for left, right, out in operands:
            torch.mm(left, right, out=out)
    return 100 / (time.process_time() - began)


def losses_and_speed(python, root):
    rng = np.random.default_rng(0)

    def noise():
        arrays = {
            "observation": rng.normal(size=(51, FEATURES)),
            "action": rng.uniform(-1, 1, (51, ACTIONS)),
            "reward": rng.normal(size=51),
            "discount": np.arange(51) < 50,
        }
        return Episode({key: array.astype(np.float32) for key, array in arrays.items()})

    store([noise() for _ in range(200)], root)
    found = peer(python, root, WIDE, [(method, TIMED_STEPS[method], 0) for method in METHODS])
    for name, theirs in zip(METHODS, found, strict=True):
        config, steps = settings(name, root, WIDE, 0), TIMED_STEPS[name]
        batch = [torch.tensor(theirs[key]) for key in Batch._fields]
        losses = with_their_weights(config, theirs).losses(*batch)
        method = make_method(Context(config, RunFolder(Path(config.run_dir)), quiet))
        method.update(0)
        began = time.process_time()
        for step in range(1, steps):
            method.update(step)
        ours, others = (steps - 1) / (time.process_time() - began), float(theirs["updates_per_s"])
        yield (
            name,
            {
                "d3rlpy_version": str(theirs["version"]),
                "losses": {
                    k: {"ours": v.item(), "d3rlpy": float(theirs[k])} for k, v in losses.items()
                },
                "updates_per_s": {"ours": ours, "d3rlpy": others, "ratio": ours / others},
                "share_of_the_products_limit": ours / products_per_s(name),
            },
        )


def swing_up(observation):
    cosine, sine, speed = observation
    if cosine > 0.85:
        return np.clip([-10 * np.arctan2(sine, cosine) - 2 * speed], -TORQUE, TORQUE)
    return np.clip([-speed * (speed**2 / 30 + cosine - 1) * 4], -TORQUE, TORQUE)


def returns(python, root, seeds, steps):
    """Half of the 20,000 transitions are scripted, and half are random."""
    env, rng = Gym("Pendulum-v1"), np.random.default_rng(0)
    policies = (swing_up, lambda _: rng.uniform(-TORQUE, TORQUE, 1))
    episodes = [play(env, policies[seed % 2], seed, Config()) for seed in range(100)]
    means = [np.mean([e.total_reward for e in episodes[half::2]]) for half in range(2)]
    yield "data", dict(zip(("scripted", "random"), means, strict=True))
    store([e.with_arrays(reward=REWARD_SCALE * e["reward"]) for e in episodes], root, TORQUE)
    words = [
        "env=gym:Pendulum-v1",
        f"steps={steps}",
        f"eval.every_steps={steps}",
        "eval.episodes=1",
    ]
    coding = Coding(np.zeros(3), np.ones(3), np.full((1, 1), -TORQUE), np.full((1, 1), TORQUE))
    for name in METHODS:
        scores = {"ours": [], "d3rlpy": []}
        found = peer(python, root, NARROW, [(name, steps, seed) for seed in seeds])
        for seed, theirs in zip(seeds, found, strict=True):
            config = settings(name, root, NARROW, seed, *words)
            train_method(config, None, False, quiet)
            folder = RunFolder(Path(config.run_dir))
            ours = Bundle.load(folder.policy)
            weights = network_weights(with_their_weights(config, theirs).policy(), coding)
            for who, policy in (("ours", ours), ("d3rlpy", replace(ours, weights=weights))):
                row = tested(Context(config, folder, quiet), policy, 20)
                scores[who].append(round(row["return"]))
        yield name, scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="the interpreter of an environment that has d3rlpy")
    parser.add_argument("--returns", action="store_true", help="compare returns instead")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--steps", type=int, default=4000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as root:
        if options.returns:
            result = dict(returns(options.python, Path(root), options.seeds, options.steps))
        else:
            result = dict(losses_and_speed(options.python, Path(root)))
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
