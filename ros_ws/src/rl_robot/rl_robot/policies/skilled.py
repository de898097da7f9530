"""An actor that is told which skill to perform, by a code beside its observation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rl_robot.config.errors import UserError
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.agent import Agent
from rl_robot.policies.drift import Drift
from rl_robot.policies.residual import Actor


class Skilled(Agent):
    """A code is one-hot, or with `directions` a unit vector of that many numbers.

    With no skill asked for, it performs its `usual` one. If it is also to explore, it draws a code
    every `hold_steps`, or once if that is 0, and the episode keeps each as `code`.
    """

    codes: Tensor
    usual: Tensor

    def __init__(
        self,
        spaces: Spaces,
        skills: int,
        directions: int,
        hidden: int,
        hold_steps: int,
        noise: float,
    ) -> None:
        super().__init__(
            spaces,
            skills=skills,
            directions=directions,
            hidden=hidden,
            hold_steps=hold_steps,
            noise=noise,
        )
        self.skills, self._directions, self._hold_steps = skills, directions, hold_steps
        codes = torch.randn(skills, directions) if directions else torch.eye(skills)
        self.register_buffer("codes", codes / codes.norm(dim=1, keepdim=True))
        self.register_buffer("usual", torch.zeros((), dtype=torch.int64))
        self.actor = Actor([spaces.shape[0] + codes.shape[1], hidden, hidden, spaces.low.size])
        self._noise = noise

    def begin(self, asks: Sequence[Ask]) -> None:
        held = [int(self.usual) if ask.skill is None else ask.skill for ask in asks]
        if odd := [skill for skill in held if not 0 <= skill < self.skills]:
            raise UserError(f"there is no skill {odd[0]}; they are 0 to {self.skills - 1}")
        self._table, self._held, self._step = self.codes.cpu().numpy(), np.array(held), 0
        self._codes = self._table[self._held]
        self._explores = np.array([[ask.explore] for ask in asks])
        self._drawing = {
            n: generator(ask.seed, "skill")
            for n, ask in enumerate(asks)
            if ask.explore and ask.skill is None
        }
        self._drift = Drift(asks, self.spaces.low.size)

    @torch.no_grad()
    def act(self, observations: Array) -> dict[str, Array]:
        if self._step == 0 or (self._hold_steps and self._step % self._hold_steps == 0):
            self._draw()
        self._step += 1
        codes = torch.from_numpy(self._codes).to(self.codes.device)
        outputs = self.actor(torch.cat([self.inputs(observations), codes], 1)).cpu().numpy()
        if self._explores.any():
            outputs += self._explores * self._drift.bounded(self._noise)
        columns = {"action": self.actions(outputs), "skill": self._held}
        return columns | {"code": self._codes} if self._drawing else columns

    def _draw(self) -> None:
        self._codes = self._codes.copy()
        for n, rng in self._drawing.items():
            if self._directions:
                code = rng.standard_normal(self._directions)
                self._codes[n] = code / np.linalg.norm(code)
            else:
                self._codes[n] = self._table[rng.integers(self.skills)]
        self._held = (self._codes @ self._table.T).argmax(1)
