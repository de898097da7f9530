"""Every stage in this process, around the simulator: `graph=false`."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import cv2
import torch

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.control.env import RobotEnv
from rl_robot.control.hardware import Fault
from rl_robot.control.local import LocalHardware
from rl_robot.control.rollout import run_episode
from rl_robot.data.dataset import Dataset
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode, video_path
from rl_robot.policies.assembly import Policies
from rl_robot.rewards.base import score
from rl_robot.runs.folder import RunFolder
from rl_robot.sim.world import World
from rl_robot.vision.tracker import Tracker
from rl_robot.vision.video import write_video
from rl_robot.workflows.cameras import misplaced
from rl_robot.workflows.learning import Learning
from rl_robot.workflows.rescoring import rescored, with_video
from rl_robot.workflows.stages import Attempt, Learned


class LocalStages:
    def __init__(self, config: Config, demo: Demonstration, folder: RunFolder) -> None:
        torch.set_num_threads(1)
        cv2.setNumThreads(1)  # its idle pool spins, on the core that the video's thread needs
        self._config, self._demo, self._folder = config, demo, folder
        self._world = World(config)
        self._hardware = LocalHardware(config, self._world, Tracker(demo.image, demo.box))
        self._env = RobotEnv(config, self._hardware, demo.steps)
        self._policies = Policies(config, demo)
        self._matcher = build(config.reward)
        self._encoder = ThreadPoolExecutor(1)
        self._video: Future[None] | None = None

    def run(self, attempt: Attempt, weights: Callable[[], bytes]) -> Episode:
        self._env.retreat(attempt.index)
        try:
            self._env.begin(attempt.seed)
            start = self._env.observation.object_track
            if problem := attempt.region and misplaced(self._demo, attempt.region, start):
                raise Fault(problem)
        except Fault as fault:
            raise UserError(f"refused to start: {fault}") from fault
        policy = self._policies.for_episode(
            weights(), attempt.index, attempt.seed, explore=attempt.explore, skill=attempt.skill
        )
        episode = self._world.contacts.marked(*run_episode(self._env, policy, attempt.seed))
        if self._config.sim.demonstrated_m is None:
            return episode
        return episode.with_meta(true_success=episode.finished and self._world.succeeded())

    def save_video(self, episode: Episode, path: Path) -> None:
        self.finish()
        images, rate_hz = self._hardware.images, self._config.robot.rate_hz
        self._video = self._encoder.submit(write_video, video_path(path), images, rate_hz)

    def finish(self) -> None:
        video, self._video = self._video, None
        if video:
            video.result()

    def score(self, episode: Episode) -> Episode:
        with with_video(episode, self._config, self, self._folder.root) as filmed:
            return score(rescored(filmed, self._demo, self._config), self._demo, self._matcher)

    def review(self, episode: Episode, *, blind: bool) -> Episode:
        return episode

    def commit(self, episode: Episode) -> None:
        Dataset(self._folder.root).commit(episode)

    def learn(self, episodes: int) -> Callable[[], Learned]:
        return cache(lambda: self._learning.catch_up(episodes))

    @cached_property
    def _learning(self) -> Learning:
        return Learning(self._config, self._demo, self._folder)
