"""Cuts a bag's streams into episodes at the control rate: at our markers, or else at gaps."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rl_robot.data.demonstration import MAX_STEPS
from rl_robot.data.formats.bag_markers import DISCARDED, Marker
from rl_robot.data.formats.bag_streams import Row, Streams
from rl_robot.data.types import NS_PER_S, Array


class Cut(NamedTuple):
    """An episode, whose rows are read as they are asked for."""

    rows: Iterator[Row]
    marker: Marker | None


def cut_at_gaps(streams: Streams, period_ns: int, after_ns: float = -math.inf) -> Iterator[Cut]:
    while True:
        yield from _cuts(_unmarked_rows(streams, period_ns, after_ns), None)
        after_ns = -math.inf
        if not streams.window.restart():
            return


def cut_at_markers(
    streams: Streams, period_ns: int, markers: Iterable[Marker], *, damaged: bool
) -> Iterator[Cut]:
    """Of a `damaged` bag, what follows the last marker is kept too."""
    window, end_ns = streams.window, -math.inf
    for marker in markers:
        stale = marker.start_ns < end_ns  # the simulator was restarted, and its clock with it
        while (stale or not window.holds(marker.start_ns)) and window.restart(marker.received_ns):
            stale = False
        end_ns = int(marker.stamps_ns[-1])
        if marker.meta["outcome"] != DISCARDED:
            yield from _cuts(_marked_rows(streams, period_ns, marker), marker)
    if damaged:
        yield from cut_at_gaps(streams, period_ns, end_ns + 1)


def marked_times(marker: Marker, period_ns: int) -> Array:
    """The episode's own rows, or others where it was recorded at another rate."""
    stamps_ns = marker.stamps_ns
    if round(NS_PER_S / marker.settings["robot"]["rate_hz"]) == period_ns:
        return stamps_ns
    return np.arange(stamps_ns[0], stamps_ns[-1] + 1, period_ns)


def marked_indices(marker: Marker, stamps_ns: Array) -> Array:
    """The marker's row that is nearest each time."""
    own_s, wanted_s = marker.columns["stamp"], (stamps_ns - marker.start_ns) / NS_PER_S
    return np.searchsorted((own_s[1:] + own_s[:-1]) / 2, wanted_s)


def _marked_rows(streams: Streams, period_ns: int, marker: Marker) -> Iterator[Row | None]:
    times_ns = marked_times(marker, period_ns)
    lags_s = (marker.columns["frame_stamp"] - marker.columns["stamp"])[
        marked_indices(marker, times_ns)
    ]
    last_ns = marker.start_ns
    for stamp_ns, lag_s in zip(times_ns.tolist(), lags_s.tolist(), strict=True):
        row = streams.row(stamp_ns, period_ns, stamp_ns + round(lag_s * NS_PER_S))
        if streams.window.lost_between(last_ns, stamp_ns):
            yield None
        yield row
        last_ns = stamp_ns


def _unmarked_rows(streams: Streams, period_ns: int, after_ns: float) -> Iterator[Row | None]:
    """A stretch that is too long to serve as a demonstration is split."""
    while (start_ns := streams.window.reach(after_ns)) is not None:
        for step in range(MAX_STEPS + 1):
            stamp_ns = start_ns + step * period_ns
            row = streams.row(stamp_ns, period_ns)
            if row is None or (
                step and streams.window.lost_between(stamp_ns - period_ns, stamp_ns)
            ):
                break
            yield row
        yield None
        after_ns = stamp_ns + (step == 0)


def _cuts(rows: Iterator[Row | None], marker: Marker | None) -> Iterator[Cut]:
    """None stands for a gap. One row alone holds no transition."""
    for _, group in itertools.groupby(rows, key=lambda row: row is None):
        present = filter(None, group)
        if len(first := list(itertools.islice(present, 2))) == 2:
            yield Cut(itertools.chain(first, present), marker)
