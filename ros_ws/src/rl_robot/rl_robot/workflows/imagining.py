"""What the world model's two methods share: the agent's size, its data and its randomness."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.sampler import Coding, Rows
from rl_robot.data.seeds import derive_seed, generator
from rl_robot.data.stepping import SIDE_PX, Spaces
from rl_robot.data.types import Array
from rl_robot.policies.choreographer import SMALL, SMALL_FOR_PICTURES, Choreographer, Size
from rl_robot.runs.checkpoints import load_checkpoint
from rl_robot.workflows.lessons import MAX_FEATURES
from rl_robot.workflows.method import Context, Method

SIZES = ("auto", "small", "paper")
BY_DEVICE = {"cpu": "small", "mps": "small"}
ARCHITECTURE = ("state", "classes", "groups", "width", "layers", "depth")


class Imagining(Method):
    """A subclass calls `build`, and adds its learners to `parts`, which is all of its state."""

    def __init__(self, context: Context, size: str, changes: Mapping[str, Any]) -> None:
        self.context, self.config = context, context.config
        if size not in SIZES:
            raise unknown("method.size", size, SIZES)
        for name in changes.keys() - (known := {field.name for field in fields(Size)}):
            raise unknown("setting of the world model", name, known)
        Size(**changes)  # a wrong value shows before any data is converted
        # Once a run has a size it keeps it, and so do its forks, on whatever device.
        paths = [context.folder.checkpoint]
        paths += [context.folder.parent.checkpoint] * bool(self.config.fork_from)
        state = next((load_checkpoint(path)["method"] for path in paths if path.exists()), None)
        if state is not None and not {"size", "parts"} <= state.keys():
            raise UserError(f"fork_from={self.config.fork_from} has no world model")
        self._before, self._changes = state and Size(**state["size"]), changes
        automatic = state["name"] if state else BY_DEVICE.get(context.device.type, "paper")
        self.name = automatic if size == "auto" else size
        if state and self.name != automatic:
            raise UserError(f"the model was made at method.size={automatic}, which it must keep")

    def build(self, spaces: Spaces) -> None:
        small = SMALL_FOR_PICTURES if len(spaces.shape) > 1 else SMALL
        size = replace(self._before or (small if self.name == "small" else Size()), **self._changes)
        for name in ARCHITECTURE if self._before else ():
            if (was := getattr(self._before, name)) != getattr(size, name):
                raise UserError(f"the model was made with method.{name}={was}, which it must keep")
        self.agent = Choreographer(spaces, **asdict(size)).to(self.context.device)
        self.parts = nn.ModuleDict({"agent": self.agent})

    def standardise(self, coding: Coding) -> None:
        """The arm's features are of order one already, and some data never shows its object."""
        if self.has_pictures:
            self.agent.standardise(coding.mean, self.agent.scale)
        elif self.context.demo is None and self.config.offline.standardise:
            self.agent.standardise(coding.mean, coding.scale)

    def outputs(self, actions: Array) -> Array:
        """The arm's are not clipped, for a person may have moved it faster than the agent can."""
        return actions if self.context.demo else self.agent.outputs(actions)

    @property
    def has_pictures(self) -> bool:
        return len(self.agent.spaces.shape) > 1

    def randomness(
        self, stream: str, index: int = 0
    ) -> tuple[np.random.Generator, torch.Generator]:
        seed = derive_seed(self.config.seed, stream, index)
        return np.random.default_rng(seed), torch.Generator(self.context.device).manual_seed(seed)

    def weights(self) -> bytes:
        return self.agent.to_weights()

    def notes(self) -> dict[str, Any]:
        return {"adapted": bool(self.agent.adapted)}

    def state_dict(self) -> dict[str, Any]:
        spaces = [list(self.agent.spaces.shape), self.agent.spaces.low.size]
        facts = {"name": self.name, "size": asdict(self.agent.size), "spaces": spaces}
        return {**facts, "parts": self.parts.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.parts.load_state_dict(state["parts"])

    def take(self, state: dict[str, Any], parent: Config, *names: str) -> None:
        """Of a parent's state, the world model with its units, and the parts named."""
        if (ours := Imagining.state_dict(self)["spaces"]) != state["spaces"]:
            raise ValueError(f"its observations and actions are {state['spaces']}, not {ours}")
        if parent.env and parent.action_repeat != self.config.action_repeat:
            raise ValueError(f"its model needs action_repeat={parent.action_repeat}")
        for key, value in asdict(parent.steering).items() if self.context.demo else ():
            if value != getattr(self.config.steering, key):
                raise ValueError(f"its model needs steering.{key}={json.dumps(value)}")
        if names and state["size"]["skills"] != self.agent.skills:
            raise ValueError(f"it has {state['size']['skills']} skills")
        wanted = ("agent.model.", "agent.mean", "agent.scale", *names)
        own = self.parts.state_dict()
        self.parts.load_state_dict(
            own | {k: state["parts"][k] for k in own if k.startswith(wanted)}
        )


def lesson(context: Context, part: str, episode: Episode) -> Rows:
    """As the agent sees it. An environment's actions stay in its units, and pictures in bytes."""
    observation = episode["observation"]
    if observation.ndim == 4 and observation.shape[1] != SIDE_PX:  # ExORL has the channels first
        episode = episode.with_arrays(observation=np.moveaxis(observation, 1, -1))
    seen, rows = context.seen(episode), episode.steps + 1
    features, action = seen["observation"], seen["action"].reshape(rows, -1)
    if not (features.dtype == np.uint8 and features.shape[1:-1] == (SIDE_PX, SIDE_PX)):
        if features.ndim != 2 or features.shape[1] > MAX_FEATURES:
            raise UserError(
                f"the world model takes vectors, or {SIDE_PX}x{SIDE_PX} pictures of uint8, and "
                f"these observations are {observation.dtype} of shape {observation.shape[1:]}"
            )
        features = features.astype(np.float32)
    if context.steering:
        action = _asked(context, episode, action)
    return Rows(part, features, action, episode["reward"].reshape(rows, -1)[:, 0], np.ones(rows))


def _asked(context: Context, episode: Episode, executed: Array) -> Array:
    """The arm's actions before its safety limits, where they are known.

    The agent remembers what it asked for, and must learn that some of it comes to nothing.
    """
    assert context.steering is not None
    before, steps = episode["action"][:-1], np.arange(episode.steps)
    outputs, wanted = executed.copy(), episode["action"][1:]
    if "base_action" in episode.arrays and not np.any(episode.arrays.get("residual", 0)):
        asked = context.steering.outputs(episode["base_action"][1:], before, steps)
        if np.abs(asked).max() <= 1.001:  # or it was no agent's
            outputs[1:], wanted = asked, episode["base_action"][1:]
    if context.config.steering.limit[6]:  # where the gripper is at an end, more would do the same
        end = 1.0 * (wanted[:, 7] >= 1) - (wanted[:, 7] <= 0)
        further = generator(0, "gripper", int(1e6 * np.abs(executed).sum())).random(len(end))
        outputs[1:, -1] += further * end * (1 - end * outputs[1:, -1]).clip(0)
    return outputs
