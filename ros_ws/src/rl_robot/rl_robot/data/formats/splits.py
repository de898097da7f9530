"""CompoSuite's tasks, and the files that split them into training and test tasks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rl_robot.config.errors import UserError, unknown
from rl_robot.config.reading import read_text
from rl_robot.data.files import reading

EXPERT = "expert"
PARTS = ("train", "test", EXPERT)


@dataclass(frozen=True)
class Split:
    """Task names such as `IIWA_Box_None_Push`. The `expert` tasks are among those of `train`."""

    train: tuple[str, ...]
    test: tuple[str, ...] = ()
    expert: tuple[str, ...] = ()

    def partial(self, without: Iterable[str] = (), first: int | None = None) -> "Split":
        """Drops the training tasks that have any of the elements, then keeps the `first` ones."""
        dropped = set(without)
        elements = {element for task in self.train + self.test for element in task.split("_")}
        if strangers := sorted(dropped - elements):
            raise unknown("element", strangers[0], elements)
        train = tuple(task for task in self.train if dropped.isdisjoint(task.split("_")))
        if not train:
            raise UserError(f"no training task is left without {', '.join(sorted(dropped))}")
        if first is not None and not 1 <= first <= len(train):
            raise UserError(f"cannot take the first {first} of {len(train)} training tasks")
        train = train[:first]
        return Split(train, self.test, tuple(task for task in self.expert if task in train))

    def quality(self, task: str, others: str | None) -> str | None:
        """The type of data that a task trains on, given the type for tasks that are not expert."""
        return EXPERT if task in self.expert else others


def read_split(path: Path) -> Split:
    """A task is a list of elements, or their joined name. One that is repeated counts once."""
    with reading(path):
        content = json.loads(read_text(path), object_pairs_hook=_once_each)
        if not isinstance(content, dict) or not content.get("train"):
            raise ValueError("a split is a JSON object with a list of tasks under 'train'")
        if strangers := sorted(content.keys() - set(PARTS)):
            raise ValueError(f"it has '{strangers[0]}', and a split has only {', '.join(PARTS)}")
        split = Split(*(_names(part, content.get(part, [])) for part in PARTS))
        if both := sorted(set(split.train) & set(split.test)):
            raise ValueError(f"{both[0]} is in both train and test")
        if outside := sorted(set(split.expert) - set(split.train)):
            raise ValueError(f"the expert task {outside[0]} is not in train")
        return split


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a list is given twice")
    return dict(pairs)


def _names(part: str, tasks: object) -> tuple[str, ...]:
    if not isinstance(tasks, list):
        raise ValueError(f"'{part}' is not a list")
    names = []
    for task in tasks:
        elements = task.split("_") if isinstance(task, str) else task
        if not (
            isinstance(elements, list)
            and elements
            and all(isinstance(element, str) and element.strip() for element in elements)
        ):
            raise ValueError(f"'{part}' holds {json.dumps(task)}, which is not a list of names")
        names.append("_".join(element.strip() for element in elements))
    return tuple(dict.fromkeys(names))
