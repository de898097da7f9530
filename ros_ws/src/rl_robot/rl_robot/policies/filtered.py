"""The safety filter: a safe planner's models, between a policy and the arm's envelope."""

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.poses import displaced
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Action, Array, Observation, Policy
from rl_robot.policies.agent import is_agent, load_agent
from rl_robot.policies.bundle import Bundle, acting_parts
from rl_robot.policies.planner import Planner
from rl_robot.policies.steering import RADIANS_PER_M, Steering

DISTANCES_M = (0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.045, 0.06, 0.09)
"""How far from an unsafe action others are tried, each along every axis and in `DIRECTIONS`."""
DIRECTIONS = 16
METRES = np.array([1.0] * 3 + [1 / RADIANS_PER_M] * 3 + [0.085])
"""What a unit of each axis counts for. The gripper opens by 85 mm."""
SLACK = 0.1
"""How far past `steering.limit` the last command may lie, for the models to be believed."""


class SafetyFilter:
    """Judges an action as an offset from the demonstration, kept up for the planner's horizon."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        config, demo = acting_parts(bundle)
        self._steering, self._steps = Steering(config.steering, demo), demo.steps
        planner = load_agent(bundle.weights) if is_agent(bundle.weights) else None
        if not isinstance(planner, Planner):
            raise UserError(f"{name} is not from 'offline method=safe_mpc', so it is no filter")
        if not (config.steering.guided and config.steering.sees_tool):
            raise UserError(f"{name} needs steering.guided and steering.sees_tool, to be a filter")
        if not planner.spaces.fits(self._steering.spaces):
            raise UserError(f"the weights of {name} do not fit its settings")
        self._planner, self._tried = planner, planner.tried.numpy()
        self.limit = self._steering.limit
        """The largest offset that it can judge, on each axis."""
        self._metres = (self.limit * METRES)[self.limit > 0]
        axes = np.eye(len(self._metres))
        drawn = generator(0, "directions").standard_normal((DIRECTIONS, len(axes)))
        directions = np.vstack([axes, -axes, drawn / np.linalg.norm(drawn, axis=1, keepdims=True)])
        self._moves = np.vstack([size * directions for size in DISTANCES_M]) / self._metres

    def reset(self, seed: int) -> None:
        self._planner.begin([Ask(seed)])

    def choose(self, asked: Array, observation: Array, commanded: Array, step: int) -> Array | None:
        """`asked` itself if it is predicted safe, or else the nearest action that is, or None."""
        steering, planner, steps = self._steering, self._planner, np.array([step])
        last = steering.outputs(commanded[None], commanded[None], np.maximum(steps - 1, 0))
        if np.abs(last).max() > 1 + SLACK:
            return None
        seen = steering.features(observation[None], commanded[None], steps)
        ahead = min(planner.horizon, max(1, self._steps - step))

        def safe(outputs: Array) -> Array:
            return np.asarray(planner.risks(seen, outputs[None], ahead)[0] <= planner.max_risk)

        wanted = steering.outputs(asked[None], commanded[None], steps)
        if (wanted == wanted.clip(*self._tried)).all() and safe(wanted)[0]:
            return asked
        others = np.vstack([wanted, last, wanted + self._moves]).clip(*self._tried)
        others = others[np.abs(others - wanted).max(1) > 1e-3]  # it gets no second chance
        if not len(moves := others[safe(others)] - wanted):
            return None
        offset = self.limit.copy()
        offset[offset > 0] *= moves[np.linalg.norm(moves * self._metres, axis=1).argmin()]
        return np.append(displaced(asked, offset), asked[7] + offset[6])


class Filtered:
    """Passes on the action that the filter chooses. If there is none, the arm holds still.

    The policy's notes stay as it gave them, so a learner learns what comes of asking for an
    action, as it does with the envelope. `filtered` and `held` are added.
    """

    def __init__(self, policy: Policy, safety: SafetyFilter) -> None:
        self._policy, self._safety, self._step = policy, safety, 0

    def reset(self, seed: int) -> None:
        self._policy.reset(seed)
        self._safety.reset(seed)
        self._step = 0

    def act(self, observation: Observation) -> Action:
        action, seen = self._policy.act(observation), observation.vector()
        asked, commanded = action.vector(), observation.commanded if self._step else seen[:8]
        chosen: Array | None = asked
        if np.isfinite(asked).all():  # or else it is left to the arm, which stops for it
            chosen = self._safety.choose(asked, seen, commanded, self._step)
        self._step += 1
        held = chosen is None or bool(action.notes.get("held"))
        marks = {"filtered": np.array(chosen is not asked), "held": np.array(held)}
        sent = commanded if chosen is None else chosen
        return Action(sent[:7], float(sent[7]), {"base_action": asked, **action.notes, **marks})
