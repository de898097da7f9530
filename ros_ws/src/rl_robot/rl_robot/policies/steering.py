"""The arm as an agent sees and moves it. Acting and learning both use this, so they agree."""

import math

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import SteeringConfig
from rl_robot.data.demonstration import FEATURES, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.poses import difference, displaced
from rl_robot.data.stepping import SIDE_PX, Acting, Ask, Spaces
from rl_robot.data.types import VISIBLE, Action, Array, Observation
from rl_robot.policies.network import MAX_OFFSET, UNITS, offsets

GUIDED_M, FREE_M = 0.03, 0.1
"""Distances are divided by one of these, so that every input is of order one."""
RADIANS_PER_M = 10.0
PICTURE = (SIDE_PX, SIDE_PX, 3)


class Steering:
    """An agent's action is in [-1, 1] on each axis that has a limit.

    Guided, it is an offset from the demonstration, which is *not* moved to the object: the agent
    knows of the object only what it has seen. Free, it is a step from the last command.
    With `pixels` it sees the camera's picture, and nothing else.
    """

    def __init__(self, settings: SteeringConfig, demo: Demonstration) -> None:
        self._settings, self._demo = settings, demo
        self.limit = np.minimum(settings.limit, MAX_OFFSET)
        self._free = self.limit > 0
        shown = np.concatenate([demo.actions[0], demo.arrays["object_track"][0]])
        shape = self.features(shown[None], demo.actions[:1], np.zeros(1, int)).shape[1:]
        ones = np.ones(np.count_nonzero(self._free), np.float32)
        self.steps = demo.steps if settings.guided else math.inf
        """How far an agent's experience goes. As a base it may be asked to go on for longer."""
        self.spaces = Spaces(PICTURE if demo.pixels else shape, -ones, ones)

    def features(self, observations: Array, commanded: Array, steps: Array) -> Array:
        """(N, F) from (N, 13) observations, the (N, 8) commands before them, and (N,) steps."""
        demo, guided = self._demo, self._settings.guided
        rows, unit_m = np.minimum(steps, demo.steps) * guided, GUIDED_M if guided else FREE_M
        track, moving = observations[:, 8:], self._free[:6]
        visible = track[:, VISIBLE, None]
        columns = [2 * rows / demo.steps - 1] * guided
        if self._settings.sees_tool:
            tool = difference(observations, demo.arrays["tool_pose"][rows])
            columns.append((tool / np.repeat([unit_m, unit_m * RADIANS_PER_M], 3))[:, moving])
            columns.append((difference(commanded, observations) / UNITS[:6])[:, moving])
            columns.append(2 * observations[:, 7] - 1)
            columns += [2 * commanded[:, 7] - 1] * bool(self._free[6])
        # A track holds its last known pose, which would be a memory that the agent did not earn.
        where = (demo.path_of(track) - demo.path[rows])[:, : 3 + demo.uses_depth]
        return np.column_stack([*columns, visible * where / unit_m, visible]).astype(np.float32)

    def sees(self, rows: Array, images: Array | None, commanded: Array, steps: Array) -> Array:
        """`features`, or with `pixels` the pictures that are the rows' (N, D) image features."""
        if not self._demo.pixels:
            return self.features(rows, commanded, steps)
        if images is None or images.shape[1] != np.prod(PICTURE):
            raise UserError("pixels=true needs episodes of the arm that were made with pixels=true")
        return images.astype(np.uint8, copy=False).reshape(-1, *PICTURE)

    def actions(self, outputs: Array, commanded: Array, steps: Array) -> Array:
        """(N, 8) from an agent's (N, A) actions."""
        reference, offset = self._reference(commanded, steps), np.zeros((len(steps), 7))
        offset[:, self._free] = outputs.clip(-1, 1) * self.limit[self._free]
        opening = (reference[:, 7] + offset[:, 6]).clip(0, 1)
        return np.column_stack([displaced(reference, offset), opening])

    def outputs(self, actions: Array, commanded: Array, steps: Array) -> Array:
        """The inverse of `actions`, not clipped."""
        offset = offsets(actions, self._reference(commanded, steps))
        return (offset[:, self._free] / self.limit[self._free]).astype(np.float32)

    def seen(self, episode: Episode) -> Episode:
        """The arm's episode with an agent's observations and actions. Other columns stay."""
        action, steps = episode["action"], np.arange(episode.steps + 1)
        outputs = self.outputs(action, action[np.maximum(steps - 1, 0)], np.maximum(steps - 1, 0))
        outputs[0] = 0
        seen = self.sees(episode["observation"], episode.arrays.get(FEATURES), action, steps)
        return episode.with_arrays(observation=seen, action=outputs)

    def _reference(self, commanded: Array, steps: Array) -> Array:
        guide = self._demo.actions[np.minimum(steps, self._demo.steps - 1)]
        return guide if self._settings.guided else commanded


def object_column(demo: Demonstration) -> int:
    """Where the object's place begins among `Steering.features`, counted from their end."""
    return -4 - demo.uses_depth


class Steered:
    """An agent as a policy for the arm. It forgets everything at each reset."""

    def __init__(self, steering: Steering, agent: Acting, ask: Ask) -> None:
        self._steering, self._agent, self._ask, self._step = steering, agent, ask, 0

    def reset(self, seed: int) -> None:
        self._step = 0
        self._agent.begin([self._ask._replace(seed=seed)])

    def act(self, observation: Observation) -> Action:
        if self._step >= self._steering.steps:
            return self._last
        vector, step = observation.vector()[None], np.array([self._step])
        commanded = observation.commanded[None] if self._step else vector[:, :8]
        self._step += 1
        seen = self._steering.sees(vector, observation.image_features[None], commanded, step)
        columns = self._agent.act(seen)
        action = self._steering.actions(columns.pop("action"), commanded, step)[0]
        if "held" in columns and columns["held"][0]:  # an agent's way to say: stay where you are
            action = commanded[0]
        notes = {key: column[0] for key, column in columns.items()}
        self._last: Action = Action(action[:7], float(action[7]), notes)
        return self._last
