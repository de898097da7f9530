"""The shared optimiser step equals torch's own, across a resume and inside a CUDA graph."""

import copy

import pytest
import torch

from rl_robot.nets.mlp import Mlp
from rl_robot.nets.step import Adam, Graphed

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_CUDA)])
def test_steps_equal_torchs_adam_even_when_rewound_to_a_saved_state(device):
    torch.manual_seed(0)
    net, batches = Mlp([3, 8, 8, 2], members=2).to(device), torch.randn(12, 5, 3, device=device)
    peer = copy.deepcopy(net)
    optimiser = torch.optim.Adam(peer.parameters(), 0.01)
    for batch in batches:
        optimiser.zero_grad()
        (last := peer(batch).square().mean()).backward()
        optimiser.step()

    adam = Adam(net.parameters(), 0.01)
    state = torch.nn.ModuleList([net, adam])
    step = Graphed(lambda batch: adam.descend(net(batch).square().mean()))
    for batch in batches[:6]:
        step(batch)
    saved = copy.deepcopy(state.state_dict())
    step(batches[0])
    state.load_state_dict(saved)
    for batch in batches[6:]:
        loss = step(batch)
    torch.testing.assert_close(loss, last.detach())
    torch.testing.assert_close(net.state_dict(), peer.state_dict())


@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (5, 1), (5, 3)])
def test_each_member_of_an_ensemble_is_a_plain_normalised_network(rows, outputs):
    torch.manual_seed(0)
    net, inputs = Mlp([3, 8, outputs], members=2), torch.randn(rows, 3)
    for member, result in enumerate(net(inputs)):
        first, last, bias, last_bias = (part[member] for part in net.parameters())
        hidden = torch.nn.functional.layer_norm(inputs @ first + bias, [8]).relu()
        torch.testing.assert_close(result, hidden @ last + last_bias)
