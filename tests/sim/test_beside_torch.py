import subprocess
import sys

PROGRAM = """
from rl_robot.config.compose import compose
from rl_robot.sim.world import World
World(compose([])).frame()
import torch
torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
"""


def test_a_process_that_has_rendered_can_still_train():
    assert subprocess.run([sys.executable, "-c", PROGRAM]).returncode == 0
