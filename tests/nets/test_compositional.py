import numpy as np
import pytest
import torch

from rl_robot.nets.compositional import Compositional

HOTS = {"object": 45, "robot": 49, "obstacle": 53, "objective": 57}
STATES = {"obstacle": (14, 28), "object": (0, 14), "objective": (28, 45), "robot": (61, None)}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def observations(rows, width, elements=4):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, width))
    for start in HOTS.values():
        inputs[:, start : start + 4] = np.eye(4)[rng.integers(elements, size=rows)]
    return torch.tensor(inputs, dtype=torch.float32)


def one_row(net, row, member):
    """The published wiring, with one module a stage and no batching."""
    carried = row[:0]
    for name, (start, stop) in STATES.items():
        module = 4 * member + int(row[HOTS[name] : HOTS[name] + 4].argmax())
        hidden = row[start:stop]
        if name in net.own:
            for weight, bias in zip(net.own[name].weights, net.own[name].biases, strict=True):
                hidden = (hidden @ weight[module] + bias[module, 0]).relu()
        carried = torch.cat([hidden, carried])
        for weight, bias in zip(net.join[name].weights, net.join[name].biases, strict=True):
            output = carried @ weight[module] + bias[module, 0]
            carried = output.relu()
    return output


def test_the_actor_has_the_published_size_and_start():
    net = Compositional(93, 8)
    assert sum(parameter.numel() for parameter in net.parameters()) == 104_096
    assert net.join["robot"].weights[0].abs().max() <= 3e-3
    assert (net.join["object"].biases[0] == 0.1).all()


@pytest.mark.parametrize(
    ("inputs", "outputs", "members", "joined"), [(93, 8, 1, 0), (101, 1, 2, 16)]
)
def test_batched_routing_equals_routing_row_by_row(inputs, outputs, members, joined):
    net, rows = Compositional(inputs, outputs, members, joined), observations(12, inputs)
    expected = torch.stack(
        [torch.stack([one_row(net, r, m) for r in rows]) for m in range(members)]
    )
    torch.testing.assert_close(net(rows), expected, atol=1e-7, rtol=1e-4)


def test_only_the_selected_modules_get_a_gradient():
    net = Compositional(93, 8)
    net(observations(64, 93, elements=2)).square().sum().backward()
    for parameter in net.parameters():
        assert parameter.grad.flatten(1).any(1).tolist() == [True, True, False, False]


@pytest.mark.parametrize("joined", [0, 16])
def test_the_action_interacts_with_the_object_only_through_a_joined_layer(joined):
    net, rows = Compositional(101, 1, joined=joined).double(), observations(1, 101).double()
    rows = rows.repeat(4, 1)
    rows[1::2, 93:] += 30
    rows[2:, :14] += 30
    values = net(rows).flatten()
    assert bool((values[0] - values[1] - values[2] + values[3]).abs() > 1e-9) == bool(joined)
