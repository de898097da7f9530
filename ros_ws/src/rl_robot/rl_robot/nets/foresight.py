"""What a safe planner knows: where actions lead, and what it is like there."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_robot.nets.gaussian import bounded_log_std
from rl_robot.nets.mlp import Mlp

LOG_STD = (-5.0, 1.0)


class Foresight(nn.Module):
    """The five models of LS3 (Wilcox et al., 2021), on states that are already scaled.

    `violation`, `goal` and `safe` give logits. `value` is the discount to the power of the steps
    to the goal. Each member of an ensemble carries one particle.
    """

    change: Tensor
    """The size of a step's change, for each number of the state."""
    guide: Tensor
    """(rows, S), for states that begin with a phase from -1 to 1 and are relative to a path.

    Added to a state, it gives the place in the world, which is where a fixture stays.
    """
    placing: Tensor
    """(S,): 1 for each number that says where things are, and so may predict a violation."""

    def __init__(
        self, states: int, actions: int, hidden: Sequence[int], members: int, guide_rows: int
    ) -> None:
        super().__init__()
        self.members = members
        self.dynamics = Mlp([states + actions, *hidden, 2 * states], members, layer_norm=False)
        self.violation = Mlp([states, *hidden, 1], members)
        self.value, self.goal, self.safe = (
            Mlp([states, *hidden, 1], count, layer_norm=False) for count in (members, 1, 1)
        )
        for classifier in (self.goal, self.safe):  # until data says otherwise, nowhere is safe
            nn.init.constant_(classifier.biases[-1], -3.0)
        self.register_buffer("change", torch.ones(states))
        self.register_buffer("placing", torch.ones(states))
        self.register_buffer("guide", torch.zeros(guide_rows, states))

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log deviation of the change, in units of `change`."""
        mean, spread = self.dynamics(torch.cat([states, actions], -1)).chunk(2, -1)
        return mean, bounded_log_std(spread, *LOG_STD)

    def imagine(self, states: Tensor, plans: Tensor, noise: Tensor) -> Tensor:
        """(H, members, N, C, S) from (N, S) states and (H, N, C, A) plans.

        A state's C plans share its (H, members, N, 1, S) noise, so that luck ranks none higher.
        """
        now, path = states[:, None].expand(self.members, -1, plans.shape[2], -1), []
        for actions, draws in zip(plans, noise, strict=True):
            rows = actions.flatten(0, 1).expand(self.members, -1, -1)
            mean, log_std = (part.view(now.shape) for part in self.step(now.flatten(1, 2), rows))
            path.append(now := now + self.change * mean.addcmul(log_std.exp(), draws))
        return torch.stack(path)

    def ring(self) -> Tensor:
        """(members, S): a step's change each, on a circle in the plane of any two neighbours."""
        turns = torch.arange(self.members)[:, None] / self.members
        turns = turns + (torch.arange(len(self.change)) + 0.5) / 4
        return self.change * (2 * torch.pi * turns).cos().to(self.change)

    def violating(self, states: Tensor) -> Tensor:
        """(members, N, 1) logits from (members, N, S) states."""
        if rows := len(self.guide):
            row = ((states[..., 0].nan_to_num() + 1) * (rows - 1) / 2).round().clamp(0, rows - 1)
            states = states + self.guide[row.long()]
        return self.violation.forward(states * self.placing)

    def risk(self, paths: Tensor) -> Tensor:
        """(N, C): the worst particle's probability of a violation, at its worst step."""
        logits = torch.stack([self.violating(states.flatten(1, 2)) for states in paths])
        return logits.amax((0, 1)).view(paths.shape[2:4]).sigmoid()
