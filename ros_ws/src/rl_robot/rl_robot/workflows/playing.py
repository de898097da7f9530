"""`play`: a bag goes over a graph of its own, and what is heard there is imported."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.formats.base import Request
from rl_robot.workflows.bag_choices import Choices
from rl_robot.workflows.bags import bags_in
from rl_robot.workflows.graph import reserve_graph
from rl_robot.workflows.importing import import_sources
from rl_robot.workflows.job import Job
from rl_robot.workflows.runner import run_graph
from rl_robot.workflows.stages import Progress


def play(
    bag: Path | None, to: Path, words: Sequence[str], rate: float, progress: Progress
) -> dict[str, Any]:
    """With no bag, it listens to another player until that one ends, or until Ctrl-C."""
    played = bags_in(bag) if bag and bag.exists() else []
    if bag and not played:
        raise UserError(f"{bag} {'is not a bag' if bag.exists() else 'does not exist'}")
    if not rate > 0:
        raise UserError(f"--rate must be above 0, not {rate}")
    with TemporaryDirectory(prefix="rl_robot-") as folder:
        root, names = Path(folder), {}
        choices = Choices(Request(words, to, root, root, progress))
        choices.demonstration(choices.config(root, {}))  # a mistake shows before the playing
        for index, source in enumerate([str(path) for path in played] or [""]):
            (heard := root / str(index)).mkdir()
            # The default settings are the simulator's, whose graph no driver can join.
            job = Job("play", Config(), options={"bag": source, "to": str(heard), "rate": rate})
            with reserve_graph(job) as graph, suppress(*[KeyboardInterrupt] * (bag is None)):
                run_graph(graph)
            if not (recorded := bags_in(heard)):
                raise KeyboardInterrupt
            names[recorded[0]] = source or "the bag"
        try:
            return import_sources(list(names), to, words, progress)
        except UserError as error:
            message = str(error)
            for path, name in names.items():
                message = message.replace(str(path), name)
            raise UserError(message) from error
