"""`Stages` across the ROS graph."""

import math
import time
from collections.abc import Callable, Sequence

from rl_msgs.srv import Learn, ProcessEpisode

from rl_robot.config.errors import UserError
from rl_robot.control.hardware import Fault
from rl_robot.data.episode import Episode
from rl_robot.data.formats.bag_markers import DISCARDED
from rl_robot.data.region import Region
from rl_robot.nodes import names
from rl_robot.nodes.convert import octets
from rl_robot.nodes.episodes import PATIENCE_S, PLACE, Episodes
from rl_robot.nodes.operator import CONFIRM
from rl_robot.nodes.shell import Peer, Shell
from rl_robot.workflows.cameras import misplaced
from rl_robot.workflows.demos import load_demonstration
from rl_robot.workflows.job import Job
from rl_robot.workflows.rescoring import PATIENCE, with_video
from rl_robot.workflows.stages import Attempt, Learned

VERDICTS = ("success", "failure", "redo")


class GraphStages(Episodes):
    def __init__(self, shell: Shell, job: Job) -> None:
        super().__init__(shell, job.config)
        self._demo = demo = load_demonstration(job)
        self.markers.selected = demo.source
        self.episode_s = demo.steps / job.config.robot.rate_hz
        x_px, y_px = demo.arrays["object_track"][0, :2].tolist()
        self._range = Region(x_px, y_px, job.config.task.range_m)
        self._score = Peer(shell, ProcessEpisode, names.SCORE, "rewarder")
        self._commit = Peer(shell, ProcessEpisode, names.COMMIT, "replay_writer")
        self._learn = Peer(shell, Learn, names.LEARN, "learner")
        self._word_s, self._root = -math.inf, job.folder.root

    def run(self, attempt: Attempt, weights: Callable[[], bytes]) -> Episode:
        episode = self.until_done(lambda: self._try(attempt, weights))
        self.unheeded = episode.meta["outcome"] if episode.interrupted else ""
        return episode

    def misplaced(self, region: Region, track: Sequence[float]) -> str:
        return misplaced(self._demo, region, track)

    def score(self, episode: Episode) -> Episode:
        takes_s = PATIENCE * episode.seconds * self.config.camera.rescore
        with with_video(episode, self.config, self, self._root) as filmed:
            scored = self._score.start(episode=octets(filmed.to_bytes()), takes_s=takes_s)
            if filmed is not episode and self.config.operator and "index" in episode.meta:
                self.go_home(Attempt(0, 0))  # as the review would, but while SAM 2 works
            return Episode.from_bytes(bytes(scored().episode))

    def review(self, episode: Episode, *, blind: bool) -> Episode | None:
        if not self.config.operator or episode.interrupted:
            return episode
        self.go_home(Attempt(0, 0))  # first, so that no verdict sets the arm moving
        if blind:
            decision = self.operator.ask("did that episode succeed?", VERDICTS).name
        else:
            self._show_region(self._range)
            label = "succeeded" if episode.meta["success"] else "failed"
            question = f"it {label}, by the camera. Reset the scene, stand clear and confirm"
            decision = self.operator.ask(question, (CONFIRM, *VERDICTS)).name
        if decision == CONFIRM:
            self._word_s = time.monotonic()
            return episode
        if decision == "redo":
            self.markers.verdict(outcome=DISCARDED)
            return None
        self.markers.verdict(success=decision == "success", labels="operator")
        return episode.with_meta(success=decision == "success", labels="operator")

    def commit(self, episode: Episode) -> None:
        self._commit.call(episode=octets(episode.to_bytes()))

    def learn(self, episodes: int) -> Callable[[], Learned]:
        response = self._learn.start(episodes=episodes, takes_s=episodes / 10)

        def learned() -> Learned:
            answer = response()
            metrics = dict(zip(answer.metric_names, answer.metric_values, strict=True))
            return bytes(answer.weights), metrics

        return learned

    def _try(self, attempt: Attempt, weights: Callable[[], bytes]) -> Episode:
        self.operator.wait_while_paused()
        self.retreat(attempt)
        actor = weights()  # before the operator's word, so that the arm moves right on it
        if self.config.operator:
            self._await_start(attempt)
        else:
            self.set_scene(attempt)
        start = self.begin(attempt)
        checked = None if self.config.operator else attempt.region
        if checked and (problem := self.misplaced(checked, start)):
            raise UserError(f"refused to start: {problem}")
        episode = self.run_policy(attempt, self.episode_s, weights=actor)
        if episode.interrupted and self.config.lockstep:  # so that the seed still fixes the run
            raise Fault(episode.meta["outcome"])
        return episode

    def _await_start(self, attempt: Attempt) -> None:
        """Starts on the operator's word, once the object is visible, still and in place."""
        region = attempt.region or self._range
        self._show_region(region)
        problem, placed = "", False
        while not placed or problem:
            if problem or time.monotonic() - self._word_s > PATIENCE_S:
                self.operator.ask(f"{problem}; {PLACE}" if problem else PLACE)
                self._word_s = time.monotonic()
            left_s = self._word_s + PATIENCE_S - time.monotonic()
            self._word_s, placed = -math.inf, True
            self.set_scene(attempt)
            problem = self.scene_problem(lambda track: self.misplaced(region, track), left_s)
            problem = problem or "the run was paused" * self.operator.wait_while_paused()
        self.operator.status.place_at = []

    def _show_region(self, region: Region) -> None:
        self.operator.status.place_at = region.circle_px(self._demo.plane)
