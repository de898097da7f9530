import math

import pytest

from rl_robot.config.compose import compose
from rl_robot.config.errors import UserError
from rl_robot.control.gamepad import Device, Hand, check_devices

A, B, X, Y, BACK, LB, DPAD_LEFT = 0, 1, 2, 3, 4, 9, 13
CENTRED = (0.0,) * 6
FORWARD = (0.0, 1.0, 0.0, 0.0, 0.0, 0.0)


class Pad:
    """Sends a device's messages at 20 Hz."""

    def __init__(self, *words, name="gamepad", idle_first=True):
        self.device, self.now_s = Device(check_devices(compose(words).teleop.devices)[name]), 0.0
        if idle_first:
            self.send()

    def send(self, *down, axes=CENTRED, count=21, opening=1.0):
        self.now_s += 0.05
        buttons = [int(button in down) for button in range(count)]
        drive, self.presses = self.device.read(axes, buttons, self.now_s, opening)
        return drive


def test_sticks_move_the_tool_in_the_base_frame():
    drive = Pad().send(LB, axes=(0.55, 1.0, -2.0, 0.09, -1.0, -1.0))
    assert drive.enabled and drive.twist == pytest.approx([1, 0.5, 0, 0, 0, -1])


def test_an_idle_device_says_nothing_but_one_release():
    hand = Pad()
    sent = [hand.send(*down, axes=FORWARD) for down in [(), (X,), (LB,), (), ()]]
    assert sent == [None, None, Hand(True, (1, 0, 0, 0, 0, 0)), Hand(False), None]


def test_buttons_axes_and_signs_are_remapped():
    key = "teleop.devices.gamepad"
    hand = Pad(f"{key}.deadman=4", f"{key}.axes.x=5", f"{key}.invert=[x]")
    assert hand.send(LB) is None
    assert hand.send(BACK, axes=(0, 1, 0, 0, 0, 1)).twist == (-1, 0, 0, 0, 0, 0)


@pytest.mark.parametrize("unplugged", [False, True])
def test_what_is_held_on_arrival_counts_only_after_a_release(unplugged):
    hand = Pad(idle_first=unplugged)
    if unplugged:
        assert hand.send(LB).enabled
        hand.now_s += 0.3
    for _ in range(3):
        assert hand.send(LB, A, X, axes=FORWARD) is None and not hand.presses
    hand.send(X, axes=FORWARD)
    assert hand.send(LB, X, axes=FORWARD) == Hand(True)
    hand.send(LB)
    assert hand.send(LB, X, axes=FORWARD) == Hand(True, (1, 0, 0, 0, 0, 0), -1)


@pytest.mark.parametrize(
    "fault",
    [{"axes": (0, math.nan, 0, 0)}, {"axes": (math.inf,) * 6}, {"axes": (0, 1)}, {"count": 0}],
)
def test_an_unreadable_message_lets_go(fault):
    hand = Pad()
    hand.send(LB, axes=FORWARD)
    assert hand.send(LB, **fault) == Hand(False)
    assert hand.send(LB, axes=FORWARD) is None


def test_a_pad_without_a_d_pad_still_drives():
    assert Pad().send(LB, count=11).enabled


def test_a_press_counts_once_and_a_stop_always():
    hand = Pad(idle_first=False)
    hand.send(B, axes=())
    assert hand.presses == [["stop"]]
    hand.send()
    hand.send(A, DPAD_LEFT)
    assert hand.presses == [["confirm", "finish"], ["redo", "discard"]]
    hand.send(A, DPAD_LEFT)
    assert not hand.presses


def test_gripper_buttons_open_and_close():
    hand = Pad()
    assert [hand.send(LB, *down).gripper for down in [(Y,), (X,), (X, Y), ()]] == [1, -1, 0, 0]


def test_a_toggle_starts_from_the_grippers_goal_and_lasts_until_it_follows():
    hand = Pad(name="spacemouse")
    steps = [((0, 1), 1), ((0,), 1), ((0,), 0), ((0, 1), 0), ((0, 1), 1), ((0,), 1), ((0, 1), 1)]
    sent = [hand.send(*down, count=2, opening=opening).gripper for down, opening in steps]
    assert sent == [-1, -1, 0, 1, 0, 0, -1]
    hand.send(count=2)
    assert hand.send(0, count=2).gripper == 0


def test_a_settings_file_changes_adds_and_removes_devices(tmp_path):
    (tmp_path / "pads.yaml").write_text(
        "teleop: {devices: {gamepad: {joy_topic: pad/joy}, spacemouse: null,"
        " pedals: {joy_topic: pedals/joy, deadman: 0}}}"
    )
    layouts = check_devices(compose([f"settings={tmp_path / 'pads.yaml'}"]).teleop.devices)
    assert {name: (layout.joy_topic, layout.deadman) for name, layout in layouts.items()} == {
        "gamepad": ("pad/joy", LB),
        "pedals": ("pedals/joy", 0),
    }


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("gamepad.deadman=-1", "deadman must be a button"),
        ("gamepad.deadman=0", r"deadman and \S+decisions.confirm are both 0"),
        ("gamepad.axes.x=0", r"axes.x and \S+axes.y are both 0"),
        ("gamepad.stop=-2", "stop must be from -1"),
        ("gamepad.dead_zone=1", "dead_zone must be from"),
        ("gamepad.invert=[up]", "choose from: pitch, roll"),
        ("gamepad.joy_topic=my pad", "must name a ROS topic"),
        ("gamepad.joy_topic=spacenav/joy", "another device has"),
        ("gamepad.decisions={sucess: 7}", "unknown key"),
        ("gamepad=4", "must be a set of keys"),
    ],
)
def test_a_wrong_layout_names_its_cause(word, cause):
    with pytest.raises(UserError, match=cause):
        check_devices(compose([f"teleop.devices.{word}"]).teleop.devices)
