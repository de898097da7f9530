"""From settings and weights to the policy for one episode."""

from collections.abc import Callable

import numpy as np
import safetensors.numpy

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import SAFETY_FILTER
from rl_robot.data.seeds import generator
from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array, Policy
from rl_robot.policies import features
from rl_robot.policies.agent import DAMAGE, HEADER, from_arrays
from rl_robot.policies.bundle import Bundle
from rl_robot.policies.exploration import Explorer
from rl_robot.policies.filtered import Filtered, SafetyFilter
from rl_robot.policies.network import Cloned, Network, is_network
from rl_robot.policies.residual import Actor, Residual
from rl_robot.policies.steering import Steered, Steering


class Policies:
    def __init__(self, config: Config, demo: Demonstration) -> None:
        self._demo, self._limit = demo, np.array(config.residual.limit)
        self._steering, self._axes = config.steering, int(np.count_nonzero(self._limit))
        self._base: Policy = build(config.base, demo)
        self._explorer: Explorer = build(config.explorer)
        self._safety = _carried_filter(config.safety_filter, demo) if config.safety_filter else None

    def for_episode(
        self,
        weights: bytes,
        index: int,
        seed: int,
        *,
        explore: bool,
        skill: int | None = None,
        supervised: Callable[[Policy], Policy] | None = None,
    ) -> Policy:
        """`weights` are the actor's, as safetensors. Without any, the base policy acts alone.

        A safety filter comes last, after an operator's corrections too.
        """
        policy = self._unfiltered(weights, index, seed, explore, skill)
        policy = supervised(policy) if supervised else policy
        return Filtered(policy, self._safety) if self._safety else policy

    def noise(self, index: int, seed: int) -> Array:
        """The explorer's, for one training episode."""
        shape = self._demo.steps, self._axes
        noise = np.asarray(self._explorer.noise(generator(seed, "noise"), index, *shape))
        if noise.shape != shape or not np.isfinite(noise).all():
            raise UserError(f"the explorer's noise must be finite, and of shape {shape}")
        return noise

    def steps_from_command(self, weights: bytes) -> bool:
        """Whether the policy with these weights moves on from wherever the arm was last sent."""
        arrays = safetensors.numpy.load(weights) if weights else {}
        if HEADER in arrays:
            return not self._steering.guided
        return not is_network(arrays) and getattr(self._base, "steps_from_command", False)

    def _unfiltered(
        self, weights: bytes, index: int, seed: int, explore: bool, skill: int | None
    ) -> Policy:
        if not weights:
            return self._base
        try:
            if is_network(arrays := safetensors.numpy.load(weights)):
                return Cloned(self._demo, Network(arrays))
            if HEADER in arrays:
                steering, agent = Steering(self._steering, self._demo), from_arrays(arrays)
                if not agent.spaces.fits(steering.spaces):
                    raise ValueError("they have other inputs or outputs")
                return Steered(steering, agent, Ask(seed, explore, skill))
            actor = Actor.from_arrays(arrays)
            if (actor.weights[0].shape[1], actor.axes) != (features.SIZE, self._axes):
                raise ValueError("they have other inputs or outputs")
            parts = [*actor.parameters(), actor.centre.atanh(), actor.probe.atanh()]
            if not all(part.isfinite().all() for part in parts):
                raise ValueError("they are not finite")
        except DAMAGE as error:
            raise UserError(f"the policy's weights do not fit its settings: {error}") from error
        noise = None
        if explore and actor.probing:
            actor.centre = actor.probe
        elif explore:
            noise = self.noise(index, seed)
        return Residual(self._base, actor, self._demo, self._limit, noise)


def _carried_filter(digest: str, demo: Demonstration) -> SafetyFilter:
    bundle = Bundle.unpack(demo.source[SAFETY_FILTER]) if SAFETY_FILTER in demo.source else None
    if bundle is None or bundle.digest != digest:
        raise UserError(f"this run does not carry safety_filter={digest}; 'train' adds a filter")
    return SafetyFilter(bundle, "the safety filter")
