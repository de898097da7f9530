"""Whether two episodes were cut from the same part of one recording."""

import numpy as np

from rl_robot.data.episode import Episode
from rl_robot.data.types import NS_PER_S, Array

TIME_OF_DAY_NS = 10**18
"""A smaller stamp is a simulator's, whose clock begins anew in every bag."""
SAME_PATH_M = 0.002

Span = tuple[str, int, int]
"""The name of an episode's bag, and its first and last stamp there."""


def span_of(episode: Episode) -> Span | None:
    if not {"bag", "start_ns"} <= episode.meta.keys():
        return None
    start_ns = episode.meta["start_ns"]
    return episode.meta["bag"], start_ns, start_ns + round(episode.seconds * NS_PER_S)


def may_overlap(new: Span, held: Span) -> bool:
    """Under another name, a bag is suspect only if it is cut otherwise, by the time of day."""
    (bag, start_ns, end_ns), (held_bag, held_start_ns, held_end_ns) = new, held
    if held_end_ns <= start_ns or end_ns <= held_start_ns:
        return False
    recut = (start_ns, end_ns) != (held_start_ns, held_end_ns)
    return bag == held_bag or (recut and start_ns > TIME_OF_DAY_NS)


def move_alike(new: Episode, held: Episode) -> bool:
    """In the time that they share. Two arms may have been recorded at once."""
    held_s = held["stamp"] + (held.meta["start_ns"] - new.meta["start_ns"]) / NS_PER_S
    shared_s = np.linspace(max(0, held_s[0]), min(new.seconds, held_s[-1]))

    def path(episode: Episode, stamps_s: Array) -> Array:
        return np.array([np.interp(shared_s, stamps_s, x) for x in episode["tool_pose"].T[:3]])

    apart_m = np.linalg.norm(path(new, new["stamp"]) - path(held, held_s), axis=0)
    return bool(apart_m.mean() < SAME_PATH_M)
