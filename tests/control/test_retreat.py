import numpy as np
import pytest

from rl_robot.control.env import RobotEnv
from rl_robot.control.hardware import Fault
from rl_robot.control.local import LocalHardware
from rl_robot.data.types import Action
from rl_robot.robot.status import ArmStatus, Mode
from rl_robot.sim.script import scripted_actions
from rl_robot.sim.world import World
from tests.sim.worlds import nominal


class FreeRunning(LocalHardware):
    """Like a real arm, it has to find its own way home."""

    def __init__(self, *words: str) -> None:
        self.config = nominal("sim.realtime=true", *words)
        self.world = World(self.config)
        super().__init__(self.config, self.world, tracker=None)
        self.rows: list[list[float]] = []

    def begin_attempt(self, episode: int) -> ArmStatus | None:
        super().begin_attempt(episode)
        self.rows = []
        return self.status

    def command(self, mode: Mode, action: Action) -> ArmStatus:
        self.status = status = super().command(mode, action)
        self.rows.append([*status.tool_pose[:3], status.gripper, *self.world.displacement_m()])
        return status

    def play(self, steps: int | None = None) -> RobotEnv:
        actions = scripted_actions(self.world, self.config)[:steps]
        env = RobotEnv(self.config, self, len(actions))
        env.begin(0, checked=False)
        for action in actions:
            env.step(action)
        assert env.outcome == "finished"
        return env


@pytest.mark.parametrize(
    "words", [[], ["robot.model=gen3_lite"], ["robot.speed=0.5", "sim.distro=humble"]], ids=str
)
def test_it_lowers_lets_go_lifts_and_only_then_travels(words: list[str]) -> None:
    arm = FreeRunning(*words)
    env = arm.play()
    carried, grip = arm.world.displacement_m(), arm.status.gripper
    assert carried[2] > 0.06
    env.retreat(1)
    tool, gripper, cube = np.split(np.array(arm.rows), [3, 4], axis=1)
    letting_go = np.argmax(gripper > grip + 0.02)
    assert cube[letting_go, 2] < 0.006, "it is put down, not dropped"
    lifting = letting_go + np.argmax(tool[letting_go:, 2] > tool[letting_go, 2] + 0.005)
    assert gripper[lifting] > 0.9
    travelling = np.argmax(np.linalg.norm(tool[:, :2] - tool[0, :2], axis=1) > 0.005)
    assert travelling > lifting and tool[travelling:, 2].min() > 0.15
    np.testing.assert_allclose(cube[-1], [*carried[:2], 0], atol=0.003)
    assert arm.status.at_home
    env.retreat(2)
    assert not arm.rows, "an arm at home stays still"


@pytest.mark.parametrize(
    ("task", "steps"), [("push", None), ("push", 6), ("pick", 16), ("pick", 20)]
)
def test_it_leaves_an_object_that_it_does_not_hold_where_it_is(
    task: str, steps: int | None
) -> None:
    arm = FreeRunning(f"task={task}")
    env = arm.play(steps)
    left = arm.world.displacement_m()
    env.retreat(1)
    np.testing.assert_allclose(arm.world.displacement_m(), left, atol=0.003)
    assert arm.status.at_home and arm.status.gripper > 0.9


def test_something_too_thin_to_hold_the_fingers_apart_is_put_down_too() -> None:
    arm = FreeRunning()
    env = RobotEnv(arm.config, arm, 60)
    env.begin(0, checked=False)
    home = env.observation.tool_pose
    for steps, height_m, grip in ((20, 0.06, 1), (25, 0.06, 0), (15, 0.15, 0)):
        for _ in range(steps):
            env.step(np.array([0.4, 0.15, height_m, *home[3:], grip]))
    env.retreat(1)
    rows = np.array(arm.rows)
    assert rows[np.argmax(rows[:, 3] > 0.1), 2] < 0.066


def test_a_home_in_a_corner_of_the_workspace_is_reached() -> None:
    arm = FreeRunning(
        "safety.workspace_min_m=[0.415,-0.3,0]", "safety.workspace_max_m=[0.65,0.3,0.185]"
    )
    env = RobotEnv(arm.config, arm, 40)
    env.begin(0, checked=False)
    target = np.array([0.62, 0.28, 0.06, *env.observation.tool_pose[3:], 1])
    for _ in range(40):
        env.step(target)
    env.retreat(1)
    assert arm.status.at_home


def test_a_way_home_that_the_workspace_blocks_is_given_up_by_name() -> None:
    arm = FreeRunning("robot.rate_hz=5", "safety.workspace_max_m=[0.65,0.35,0.175]")
    env = arm.play(8)
    with pytest.raises(Fault, match="could not go home"):
        env.retreat(1)
