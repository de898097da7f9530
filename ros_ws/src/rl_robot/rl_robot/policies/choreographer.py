"""Choreographer's agent: a world model for a memory, skills, and a controller that picks them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.data.types import Array
from rl_robot.nets.mlp import Head
from rl_robot.nets.pictures import PictureDecoder, PictureEncoder
from rl_robot.nets.state_space import StateSpace, choose, odds
from rl_robot.policies.agent import Agent

MIN_STD = 0.1


@dataclass(frozen=True)
class Size:
    """The defaults are the paper's. docs/world-model.md explains each."""

    state: int = 200
    classes: int = 32
    groups: int = 32
    width: int = 400
    layers: int = 4
    depth: int = 48
    skills: int = 64
    hold: int = 125
    batch: int = 50
    length: int = 50
    starts: int = 2500
    horizon: int = 15
    neighbours: int = 30
    references: int = 4096
    noise: float = 1.0
    model_lr: float = 3e-4
    lr: float = 8e-5
    discount: float = 0.99
    target_every: int = 100
    resample_every: int = 200

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            whole = isinstance(getattr(Size, name), int)
            most = {"layers": 16, "discount": 1}.get(name, 8192)
            if type(value) not in (int, int if whole else float) or not 0 < value <= most:
                kind = "a whole number" if whole else "a number"
                raise ValueError(f"{name} must be {kind} above 0 and up to {most}, not {value}")

    @property
    def hidden(self) -> list[int]:
        return [self.width] * self.layers


SMALL = Size(
    state=64,
    classes=8,
    groups=8,
    width=96,
    layers=2,
    depth=8,
    skills=16,
    hold=25,
    batch=24,
    length=16,
    starts=96,
    horizon=10,
    neighbours=4,
    references=64,
    noise=0.1,
    model_lr=1e-3,
    lr=5e-4,
    discount=0.95,
    target_every=20,
    resample_every=100,
)
SMALL_FOR_PICTURES = replace(SMALL, batch=8, noise=0.4, model_lr=2e-3)


class WorldModel(nn.Module):
    def __init__(self, spaces: Spaces, size: Size) -> None:
        super().__init__()
        inputs, features = spaces.shape[-1], size.state + size.classes * size.groups
        self.encoder: nn.Module
        self.decoder: nn.Module
        if len(spaces.shape) > 1:
            self.encoder = PictureEncoder(inputs, size.depth)
            embedding = self.encoder.width
            self.decoder = PictureDecoder(features, inputs, size.depth)
        else:
            self.encoder, embedding = Head([inputs, *size.hidden]), size.width
            self.decoder = Head([features, *size.hidden, inputs])
        self.dynamics = StateSpace(
            spaces.low.size, embedding, size.state, size.classes, size.groups
        )


class Choreographer(Agent):
    """Until it is `adapted` to a task it draws its skills at random, and holds each a while."""

    adapted: Tensor

    def __init__(self, spaces: Spaces, **settings: Any) -> None:
        super().__init__(spaces, **settings)
        self.size = size = Size(**settings)
        self.skills, self.model = size.skills, WorldModel(spaces, size)
        features = self.model.dynamics.features
        self.actor = Head([features + size.skills, *size.hidden, 2 * spaces.low.size])
        self.controller = Head([features, *size.hidden, size.skills])
        self.mean = torch.zeros(spaces.shape)  # of each pixel, which takes the background away
        self.scale = self.scale.expand(spaces.shape).clone()
        self.register_buffer("adapted", torch.tensor(False))

    def move(self, features: Tensor, skill: Tensor, noise: Tensor) -> Tensor:
        """The skill's action, for standard normal noise. Its gradient ignores the bounds."""
        mean, spread = self.actor(torch.cat([features, skill], -1)).chunk(2, -1)
        action = torch.addcmul(mean.tanh(), 2 * (spread / 2).sigmoid() + MIN_STD, noise)
        return action + (action.clamp(-1, 1) - action).detach()

    def begin(self, asks: Sequence[Ask]) -> None:
        self._asks, self._rngs = asks, [generator(ask.seed, "noise") for ask in asks]
        self._state, self._step = self.model.dynamics.initial(len(asks)), 0
        self._action = self.mean.new_zeros(len(asks), self.spaces.low.size)

    @torch.inference_mode()
    def act(self, observations: Array) -> dict[str, Array]:
        dynamics, device = self.model.dynamics, self.mean.device
        sizes = [math.prod(dynamics.shape), self.skills]
        uniform = np.array([rng.random(sum(sizes), np.float32) for rng in self._rngs])
        for_z, for_skill = odds(torch.from_numpy(uniform)).to(device).split(sizes, 1)
        seen = self.model.encoder(self.inputs(observations))
        self._state = dynamics.step(
            self._state, seen, self._action, for_z.unflatten(1, dynamics.shape)
        )
        features = self._state.features()
        if self.adapted:
            self._skill = choose(self.controller(features).softmax(1), for_skill).argmax(1)
        elif self._step % self.size.hold == 0:
            self._skill = for_skill.argmax(1)
        noise = np.zeros(self._action.shape, np.float32)
        for row, (ask, rng) in enumerate(zip(self._asks, self._rngs, strict=True)):
            if ask.skill is not None:
                self._skill[row] = ask.skill
            if ask.explore:
                noise[row] = rng.standard_normal(noise.shape[1])
        skill = torch.eye(self.skills, device=device)[self._skill]
        self._action = self.move(features, skill, torch.from_numpy(noise).to(device))
        self._step += 1
        action = self.actions(self._action.cpu().numpy())
        return {"action": action, "skill": self._skill.cpu().numpy().copy()}
