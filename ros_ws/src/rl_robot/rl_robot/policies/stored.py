"""Another run's policy, as a base."""

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import BASE_POLICY
from rl_robot.data.types import Action, Observation
from rl_robot.policies.assembly import Policies
from rl_robot.policies.bundle import Bundle, acting_parts


class Stored:
    """The whole bundle, which acts by its own settings and its own demonstration.

    It is kept among the arrays of the run's demonstration, and so goes wherever that goes.
    """

    def __init__(self, demo: Demonstration, digest: str) -> None:
        if BASE_POLICY not in demo.source:
            raise UserError("base=bundle is not chosen by name: give base=RUN, a run's folder")
        bundle = Bundle.unpack(demo.source[BASE_POLICY])
        if bundle.digest != digest:
            raise UserError("the stored base policy is not the one that base.digest names")
        config, theirs = acting_parts(bundle)
        policies = Policies(config, theirs)
        self._policy = policies.for_episode(bundle.weights, 0, 0, explore=False)
        self.steps_from_command = policies.steps_from_command(bundle.weights)

    def reset(self, seed: int) -> None:
        self._policy.reset(seed)

    def act(self, observation: Observation) -> Action:
        action = self._policy.act(observation)
        held = {key: note for key, note in action.notes.items() if key == "held"}
        return Action(action.tool_pose, action.gripper, held)  # its residual is not this run's
