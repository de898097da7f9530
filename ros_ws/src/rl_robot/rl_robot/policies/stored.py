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
        self._policy = Policies(config, theirs).for_episode(bundle.weights, 0, 0, explore=False)
        self.steps_from_command = not config.steering.guided
        self._last: Action | None = None

    def reset(self, seed: int) -> None:
        self._policy.reset(seed)
        self._last = None

    def act(self, observation: Observation) -> Action:
        action = self._policy.act(observation)
        # A hold repeats the arm's last command, to which this run's residual would be added again.
        if not (self._last and action.notes.get("held")):
            self._last = Action(action.tool_pose, action.gripper)  # its notes are not this run's
        return self._last
