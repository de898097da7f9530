"""`Studio` across the ROS graph."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rl_msgs.srv import SelectObject

from rl_robot.config.schema import Config
from rl_robot.control.hardware import Fault
from rl_robot.data.episode import FINISHED, Episode
from rl_robot.data.formats.bag_markers import DISCARDED
from rl_robot.data.types import Array
from rl_robot.nodes import names
from rl_robot.nodes.episodes import PATIENCE_S, Episodes
from rl_robot.nodes.operator import Decision
from rl_robot.nodes.shell import Peer, Shell
from rl_robot.workflows.recording import load_object
from rl_robot.workflows.stages import Attempt

BY_WORDS_S = 240.0
"""Time for the camera node to load two models and ask them, on a slow computer."""


class GraphStudio(Episodes):
    def __init__(self, shell: Shell, config: Config) -> None:
        super().__init__(shell, config)
        self._select = Peer(shell, SelectObject, names.SELECT, "camera")

    def make_ready(self, attempt: Attempt) -> None:
        self.operator.wait_while_paused()
        self.go_home(attempt)
        self.set_scene(attempt)

    def ask(self, question: str, choices: Sequence[str]) -> tuple[str, list[int]]:
        decision = self.operator.ask(question, choices)
        if decision.name == "redo":
            self.markers.verdict(outcome=DISCARDED)
        return decision

    def select(self, region: Sequence[int]) -> dict[str, Array] | None:
        answer = self._select.call(region=list(region), takes_s=0 if region else BY_WORDS_S)
        self.operator.explain(answer.refusal)
        if answer.refusal:
            return None
        image = np.array(answer.image, np.uint8).reshape(answer.height, -1, 3)
        return {"object_image": image, "object_box": np.array(answer.box)}

    def drive(self, attempt: Attempt, question: str, *, from_home: bool) -> Episode | None:
        def end(decision: Decision) -> None:
            self.end(FINISHED if decision.name == "finish" else DISCARDED)

        self.markers.selected = load_object(Path(str(self.config.run_dir))) if from_home else None
        phase = self.operator.status.phase
        try:
            self.retreat(attempt, stay=not from_home)
            if from_home and self.scene_problem(lambda _: "", PATIENCE_S):
                return None
            self.begin(attempt)
            self.operator.status.phase = f"driving {attempt.index}"
            with self.operator.offering(question, ["finish", "discard"], end):
                episode = self.run_policy(attempt, teleoperate=True)
        except Fault as fault:
            self.note_fault(str(fault))
            return None
        finally:
            self.operator.status.phase = phase
        if episode.meta["outcome"] == DISCARDED:
            return None
        self.unheeded = "" if episode.finished else episode.meta["outcome"]
        return episode
