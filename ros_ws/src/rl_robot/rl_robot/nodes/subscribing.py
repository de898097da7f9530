"""Listening to topics whose publishers are not ours to choose."""

import time

from rclpy.qos import QoSProfile, ReliabilityPolicy

from rl_robot.nodes.shell import Shell

NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Matches any publisher."""
DRAIN_S = 0.2


def best_match(shell: Shell, topic: str, depth: int) -> QoSProfile:
    """Reliable unless a publisher is not, since best effort loses large messages."""
    offers = {each.qos_profile.reliability for each in shell.get_publishers_info_by_topic(topic)}
    return qos(depth, reliable=ReliabilityPolicy.BEST_EFFORT not in offers)


def qos(depth: int, *, reliable: bool) -> QoSProfile:
    policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=policy)


def drain(shell: Shell) -> None:
    """Takes what has arrived and is still queued, even after a signal."""
    end_s = time.monotonic() + DRAIN_S
    while time.monotonic() < end_s:
        shell.loop.spin_once(timeout_sec=DRAIN_S / 4)
