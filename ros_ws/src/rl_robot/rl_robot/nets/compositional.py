"""Modular networks for tasks that are combinations of elements, in CompoSuite's layout."""

import torch
from torch import Tensor, nn

from rl_robot.data.layout import CHOICES, PARTS, WIDTH
from rl_robot.nets.mlp import Mlp

STAGES = {
    "obstacle": ([], 32),
    "object": ([32], 32),
    "objective": ([64, 64], 64),
    "robot": ([64, 64, 64], None),
}
"""In order: the widths of a stage's own path, and its width once joined with the stage before."""


class Compositional(nn.Module):
    """Four chained stages, each with four modules, of which the observation's one-hot picks one.

    Inputs past the observation, such as a critic's action, go to the robot's stage. `joined`
    adds a hidden layer after the last join, so that they can interact with the object's state.
    """

    def __init__(self, inputs: int, outputs: int, members: int = 1, joined: int = 0) -> None:
        super().__init__()
        self._members, self.own, self.join = members, nn.ModuleDict(), nn.ModuleDict()
        before = 0
        for name, (path, width) in STAGES.items():
            state = PARTS[name].state
            sizes = [state.stop - state.start + (0 if width else inputs - WIDTH), *path]
            after = [width] if width else [joined, outputs] if joined else [outputs]
            if path:
                self.own[name] = Mlp(sizes, members * CHOICES, layer_norm=False)
            self.join[name] = Mlp([sizes[-1] + before, *after], members * CHOICES, layer_norm=False)
            before = after[-1]
        for name, parameter in self.named_parameters():
            if name.startswith("join.robot.") and name.endswith(f".{len(after) - 1}"):
                nn.init.uniform_(parameter, -3e-3, 3e-3)
            elif ".biases." in name:
                nn.init.constant_(parameter, 0.1)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs) to (members, batch, outputs).

        Every module runs on every row. They are so small that sorting the rows would cost as
        much, and the shapes stay fixed, as CUDA graphs need.
        """
        members, carried = self._members, list[Tensor]()
        for name, (path, width) in STAGES.items():
            hidden = inputs[:, PARTS[name].state]
            if not width:
                hidden = torch.cat([hidden, inputs[:, WIDTH:]], -1)
            if path:
                hidden = self.own[name](hidden).relu()
            hidden = torch.cat([hidden.expand(members * CHOICES, -1, -1), *carried], -1)
            every = self.join[name](hidden).unflatten(0, (members, CHOICES))
            chosen = (every * inputs[:, PARTS[name].choice].T[..., None]).sum(1)
            carried = [chosen.relu().repeat_interleave(CHOICES, 0)]
        return torch.as_tensor(chosen)
