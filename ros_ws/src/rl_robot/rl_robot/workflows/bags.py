"""Bags, as `import` and `inspect` see them. What an import needs is loaded only for one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl_robot.data.files import naturally, reading
from rl_robot.data.formats.bag_reader import Bag, is_bag
from rl_robot.data.formats.bag_storage import LOSS
from rl_robot.data.formats.base import Found, Request
from rl_robot.data.types import NS_PER_S

NAME = "bag"
recognises = is_bag


def read(sources: Sequence[Path], request: Request) -> Iterator[Found]:
    from rl_robot.workflows.bag_import import read_bags

    return read_bags(sources, request)


def bags_in(path: Path) -> list[Path]:
    """The path itself if it is a bag, or else the bags that it holds."""
    with reading(path):
        return [path] if is_bag(path) else sorted(filter(is_bag, path.glob("*")), key=naturally)


def inspect_bag(path: Path) -> dict[str, Any]:
    """Reads every message, so the counts are of what is really there."""
    from rl_robot.data.formats.bag_markers import DISCARDED, read_markers
    from rl_robot.data.formats.bag_topics import survey

    with reading(path), TemporaryDirectory() as scratch, closing(Bag(path, Path(scratch))) as bag:
        counts, first_ns, last_ns = Counter(dict.fromkeys(sorted(bag.kinds), 0)), 2**64, 0
        for received_ns, topic, _ in bag.messages(bag.kinds):
            if topic != LOSS:
                counts[topic] += 1
                first_ns, last_ns = min(first_ns, received_ns), max(last_ns, received_ns)
        candidates = survey(bag).candidates
        markers = (marker for topic in candidates["markers"] for marker in read_markers(bag, topic))
        return {
            "kind": NAME,
            "files": len(bag.files),
            "seconds": max(0, last_ns - first_ns) / NS_PER_S,
            "messages": counts.total(),
            "topics": dict(counts),
            "types": {topic: bag.kinds[topic].type for topic in counts if topic in bag.kinds},
            "candidates": candidates,
            "marked_episodes": sum(marker.meta["outcome"] != DISCARDED for marker in markers),
            "problems": bag.problems,
        }
