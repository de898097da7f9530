"""d3rlpy's half of `benchmarks.offline_peers`. It runs under a Python that has d3rlpy 2.8.1.

Its arguments are a JSON list of jobs. Each names a table to train on, and a file for the weights,
one batch with its losses, and the time that the updates took.
"""

import json
import sys
import time

import d3rlpy
import numpy as np
import torch
from d3rlpy.models.encoders import VectorEncoderFactory
from d3rlpy.torch_utility import TorchMiniBatch


def layers(name, *members):
    """As `rl_robot.nets.mlp.Mlp` names and shapes them."""
    linear = [[m for m in net.modules() if isinstance(m, torch.nn.Linear)] for net in members]
    for index, alike in enumerate(zip(*linear, strict=True)):
        yield f"{name}.weights.{index}", torch.stack([layer.weight.T for layer in alike])
        yield f"{name}.biases.{index}", torch.stack([layer.bias[None] for layer in alike])


def run(method, table, hidden, steps, seed, out):
    d3rlpy.seed(seed)
    data = d3rlpy.dataset.MDPDataset(**np.load(table))
    net = VectorEncoderFactory(hidden)
    parts = [""] if method == "bc" else ["actor_", "critic_", "value_"]
    config = d3rlpy.algos.BCConfig if method == "bc" else d3rlpy.algos.IQLConfig
    algo = config(batch_size=256, **{f"{part}encoder_factory": net for part in parts}).create()
    algo.build_with_dataset(data)
    algo.update(data.sample_transition_batch(256))
    began = time.process_time()
    for _ in range(steps - 1):
        algo.update(data.sample_transition_batch(256))
    result = {"updates_per_s": torch.tensor((steps - 1) / (time.process_time() - began))}
    impl, nets = algo.impl, algo.impl.modules
    batch = TorchMiniBatch.from_batch(data.sample_transition_batch(256), 0.99, False, "cpu")
    result |= {
        "features": batch.observations,
        "action": batch.actions,
        "reward": batch.rewards[:, 0],
        "discount": 0.99 * (1 - batch.terminals[:, 0]),
        "following": batch.next_observations,
    }
    if method == "bc":
        result |= layers("actor", nets.imitator)
        result["actor_loss"] = impl.compute_loss(batch.observations, batch.actions).loss
    else:
        result |= [*layers("actor", nets.policy), *layers("value", nets.value_func)]
        result |= [*layers("critic", *nets.q_funcs), *layers("target.net", *nets.targ_q_funcs)]
        critics = impl.compute_critic_loss(batch, impl.compute_target(batch))
        actor = impl.compute_actor_loss(batch, nets.policy(batch.observations))
        result |= {"critic_loss": critics.q_loss, "value_loss": critics.v_loss}
        result |= {"actor_loss": actor.actor_loss, "spread.0": nets.policy._logstd[0]}
    np.savez(out, version=d3rlpy.__version__, **{k: v.detach().numpy() for k, v in result.items()})


if __name__ == "__main__":
    torch.set_num_threads(1)
    for job in json.loads(sys.argv[1]):
        run(**job)
