import numpy as np
import pytest

from rl_robot.config.schema import Config
from rl_robot.robot.watchdog import Watchdog


def faults(seconds: float, *, repeated: bool, moving: bool) -> list[str]:
    watchdog, found = Watchdog(Config()), []
    watchdog.saw_frame(0, repeated=False, moving=False)
    for now_s in np.arange(0, seconds, 1 / 30):
        watchdog.state_s = now_s
        watchdog.saw_frame(now_s, repeated=repeated, moving=moving)
        found.append(watchdog.sensor_fault(now_s))
    return found


def test_a_silent_sensor_is_named_and_a_late_one_is_tolerated() -> None:
    watchdog = Watchdog(Config())
    assert watchdog.sensor_fault(0) == "no joint states"
    watchdog.state_s = 0
    assert watchdog.sensor_fault(0) == "no camera frames"
    watchdog.saw_frame(0, repeated=False, moving=True)
    assert (watchdog.sensor_fault(0.14), watchdog.sensor_fault(0.16)) == ("", "no joint states")
    assert watchdog.readings_fresh(0.01) and not watchdog.readings_fresh(0.1)
    watchdog.state_s = 0.9
    assert (watchdog.sensor_fault(0.99), watchdog.sensor_fault(1.01)) == ("", "no camera frames")


def test_one_repeated_image_is_a_frozen_camera_only_while_the_arm_moves() -> None:
    frozen = faults(1.2, repeated=True, moving=True)
    assert not any(frozen[:29]) and "frozen" in frozen[-1]
    assert not any(faults(5, repeated=True, moving=False))
    assert not any(faults(5, repeated=False, moving=True))


@pytest.mark.parametrize("rate_hz", [12, 30, 1000])
def test_a_quick_commander_gets_one_command_a_period(rate_hz: int) -> None:
    watchdog = Watchdog(Config())
    assert sum(map(watchdog.admit_command, np.arange(0, 10, 1 / rate_hz))) <= 101


def test_jitter_drops_no_command_and_silence_is_noticed_after_two_periods() -> None:
    watchdog, jitter = Watchdog(Config()), np.random.default_rng(0).uniform(0, 0.025, 200)
    times = np.arange(200) / 10 + jitter
    assert all(map(watchdog.admit_command, times))
    assert not watchdog.commands_ceased(times[-1] + 0.19)
    assert watchdog.commands_ceased(times[-1] + 0.21)
