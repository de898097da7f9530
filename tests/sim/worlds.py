"""Settings for a simulated world that differs from the nominal one only as a test says."""

from functools import cache

from rl_robot.config.compose import compose
from rl_robot.config.schema import Config
from rl_robot.control.local import LocalHardware
from rl_robot.data.types import Action
from rl_robot.robot.status import Mode
from rl_robot.sim.script import scripted_actions
from rl_robot.sim.world import World

NOMINAL = ("sim.placement_m=0", "sim.placement_deg=0")


@cache
def nominal(*words: str) -> Config:
    return compose([*NOMINAL, *words])


def play_script(world: World, config: Config, seed: int = 0) -> bool:
    """Plays the task's script, moved to the object's true start, and says whether it succeeded."""
    hardware = LocalHardware(config, world, tracker=None)
    hardware.reset_scene(seed)
    for action in scripted_actions(world, config):
        if hardware.command(Mode.MOVE, Action.from_vector(action)).stop_reason:
            return False
    return world.succeeded()
