"""Online training: reset, run, score, commit, learn.

All progress is read back from the run folder, so a run that is killed at any point carries on
as if it had not been.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from rl_robot.config.meaning import meaning
from rl_robot.config.schema import Config
from rl_robot.data.dataset import Dataset, set_aside
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import Episode, video_path
from rl_robot.data.region import Region
from rl_robot.data.seeds import derive_seed
from rl_robot.policies.bundle import SETTINGS, Bundle
from rl_robot.runs import origin
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import UNRANKED, MetricsLog, Row
from rl_robot.runs.mirrors import open_mirrors
from rl_robot.workflows.evaluation import compare, evaluate, outcome_row, summary
from rl_robot.workflows.sources import portable
from rl_robot.workflows.stages import Attempt, Learned, Progress, Stages

RECENT = 10
REGION_MARGIN_M = 0.04
"""A deployed policy may start this far beyond the starts that it trained on."""


class Training:
    def __init__(
        self,
        config: Config,
        demo: Demonstration,
        folder: RunFolder,
        stages: Stages,
        progress: Progress,
    ) -> None:
        self._config, self._demo, self._folder = config, demo, folder
        self._stages, self._progress, self._dataset = stages, progress, Dataset(folder.root)
        self._settings = portable(asdict(config))
        origin.record_code(folder)
        mirrors = open_mirrors(folder, config.log, meaning(config))
        self._log = MetricsLog(folder.metrics, mirrors)
        self._trained = self._rows("train")
        spent_s = max((row.get("wall_seconds", 0) for row in self._log.rows), default=0)
        self._began_s = time.monotonic() - spent_s
        kept = (folder.policy / SETTINGS).exists()
        self._best_score = Bundle.load(folder.policy).notes.get("score") if kept else None

    def run(self) -> dict[str, Any]:
        with closing(self._log):
            done = self._recover()
            total, every = max(done, self._config.episodes), self._config.eval.every
            for index in range(done, total + 1):
                self._show(index, total)
                learned = self._stages.learn(index)
                due = every and index and (index % every == 0 or index == total)
                if holds := bool(due and self._holds(self._validate(index, learned()[0]))):
                    total = index
                    break
                while index < total and not self._train_once(index, learned):
                    pass
            self._keep(total, learned()[0], None)
            result = {
                "episodes": total,
                "robot_seconds": self._total("robot_seconds"),
                "validation_seconds": sum(row["robot_seconds"] for row in self._rows("evaluation")),
                "holds": holds,
            }
            if self._config.eval.final_episodes and total:
                row = self._comparison(fresh=done < total)
                result |= {key: row[key] for key in row.keys() - {"kind", "episode", "episodes"}}
                result["eval_episodes"] = row["episodes"]
            return result

    def _recover(self) -> int:
        """Commits an episode that finished before a crash, and logs any that lack their row."""
        if self._folder.pending.exists():
            episode = Episode.load(self._folder.pending)
            if self._dataset.path(episode.meta["index"]).exists():
                self._folder.pending.unlink()
            else:
                self._settle(episode)
        for index in range(int(self._total("episode")), len(self._dataset)):
            self._record(self._dataset.load(index), {})
        return len(self._dataset)

    def _train_once(self, index: int, learned: Callable[[], Learned]) -> bool:
        """False if the operator wants the episode done again."""
        attempt = Attempt(index, derive_seed(self._config.seed, "train", index), explore=True)
        episode = self._stages.run(attempt, lambda: learned()[0]).with_meta(index=index)
        episode.save(self._folder.pending)
        if self._config.log.videos:
            self._stages.save_video(episode, self._dataset.path(index))
        weights, metrics = learned()
        if (judged := self._settle(episode)) is None:
            return False
        self._record(judged, metrics)
        self._keep(index, weights, None)
        return True

    def _settle(self, pending: Episode) -> Episode | None:
        """Scores and commits it, unless the operator sets it aside."""
        if (judged := self._stages.review(self._stages.score(pending), blind=False)) is None:
            self._stages.finish()  # or the next attempt could be taken for this one's video
            video_path(self._dataset.path(pending.meta["index"])).unlink(missing_ok=True)
            set_aside(self._folder.pending, self._folder.root)
        else:
            self._stages.commit(judged)
            self._folder.pending.unlink()
        return judged

    def _record(self, episode: Episode, metrics: Mapping[str, float]) -> None:
        row = {
            "kind": "train",
            "episode": episode.meta["index"] + 1,
            **outcome_row(episode),
            "interventions": int(episode["intervened"].sum()),
            **{
                key: int(episode[key].sum())
                for key in ("filtered", "held")
                if key in episode.arrays
            },
            "robot_seconds": round(self._total("robot_seconds") + episode.seconds, 3),
            "wall_seconds": self._wall_s(),
        }
        self._log.append(row | {key: metrics[key] for key in metrics if key not in row})
        self._trained.append(self._log.rows[-1])

    def _validate(self, index: int, weights: bytes) -> Row:
        if not any(row["episode"] == index for row in self._rows("evaluation")):
            config = self._config
            episodes = evaluate(
                self._stages,
                weights,
                config.seed,
                "validation",
                config.eval.episodes,
                self._progress,
                streak=config.eval.stop_after,
                reviewed=True,
            )
            result = summary(episodes)
            best = self._keep(index, weights, [result["success"], result["return"]])
            result |= {"best": best, "wall_seconds": self._wall_s()}
            self._log.append({"kind": "evaluation", "episode": index, **result})
        return self._rows("evaluation")[-1]

    def _holds(self, validation: Row) -> bool:
        """By the camera or the operator."""
        enough = 0 < self._config.eval.stop_after <= validation["episodes"]
        return bool(enough and validation["success"] == 1)

    def _keep(self, index: int, weights: bytes, score: list[float] | None) -> bool:
        """The bundle holds the best policy by the camera, or the latest where none is evaluated."""
        best = self._best_score if self._config.eval.every else None
        if best is not None and (score is None or score < best):
            return False
        if score is None and self._best_score is not None:
            self._log.append({"kind": UNRANKED, "episode": index})
        starts = [
            self._demo.arrays["object_track"][0, :2],
            *(row["start"] for row in self._trained),
        ]
        region = Region.around(np.array(starts), self._demo.plane, REGION_MARGIN_M)
        self._best_score, notes = score, {"episode": index, "score": score, "region": region}
        Bundle(self._settings, self._demo.source, weights, notes).save(self._folder.policy)
        return True

    def _comparison(self, *, fresh: bool) -> Row:
        config, last = self._config, self._log.rows[-1]
        count = config.eval.final_episodes
        if fresh or last["kind"] != "comparison" or last["episodes"] != count or "changed" in last:
            last = compare(self._stages, config, count, self._folder, self._progress)
            self._log.append(last)
        return last

    def _show(self, index: int, total: int) -> None:
        recent = [bool(row["success"]) for row in self._trained[-RECENT:]]
        detail = f"{sum(recent)} of the last {len(recent)} succeeded, " if recent else ""
        self._progress("training", index, total, f"{detail}{self._total('robot_seconds'):.0f} s")

    def _rows(self, kind: str) -> list[Row]:
        return [row for row in self._log.rows if row["kind"] == kind]

    def _wall_s(self) -> float:
        return round(time.monotonic() - self._began_s, 3)

    def _total(self, key: str) -> float:
        return float(self._trained[-1][key]) if self._trained else 0.0
