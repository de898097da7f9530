import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.types import Frame
from rl_robot.sim.faults import Faults

PERIOD_NS = 33_000_000


def delivered(fault):
    """For each frame that arrives: when, its stamp, and the frame whose picture it has."""
    faults, rows = Faults(0), []
    faults.switch(fault, True, 0)
    for index in range(1000):
        frames = faults.frames(Frame(np.full((1, 1, 3), index), index * PERIOD_NS))
        rows += [(index, frame.stamp_ns // PERIOD_NS, frame.image[0, 0, 0]) for frame in frames]
    return np.array(rows).T


def test_dropped_loses_three_frames_in_ten_and_delays_none():
    arrived, stamped, _ = delivered("dropped")
    assert len(arrived) == pytest.approx(700, abs=50)
    np.testing.assert_array_equal(arrived, stamped)


def test_delay_holds_every_frame_back_for_150_ms():
    arrived, stamped, shown = delivered("delay")
    assert set(arrived - stamped) == {5}
    np.testing.assert_array_equal(shown, np.arange(995))


def test_frozen_repeats_one_picture_under_new_stamps():
    _, stamped, shown = delivered("frozen")
    assert len(set(stamped)) == 1000
    assert set(shown) == {0}


def test_an_unknown_fault_is_refused_with_the_choices():
    with pytest.raises(UserError, match="frozen"):
        Faults(0).switch("smoke", True, 0)
