"""Ground truth on the fixtures. It is for reports and the safety filter's data, and no learner."""

from collections import deque

import mujoco
import numpy as np

from rl_robot.data.episode import Episode
from rl_robot.data.types import NS_PER_S
from rl_robot.sim.tasks import FIXTURE

MAX_TOUCHES = 100_000


class Contacts:
    """Notes when the arm or the object touches a geom whose name begins with `fixture`."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._data, roots = data, model.body_rootid[model.geom_bodyid]
        fixture = np.array([model.geom(n).name.startswith(FIXTURE) for n in range(model.ngeom)])
        # The model's first joint is the arm's.
        moving = np.isin(roots, model.body_rootid[[model.jnt_bodyid[0], model.body("object").id]])
        self._signs = np.where(fixture, -1, moving) if fixture.any() else None
        self.times_ns = deque[int](maxlen=MAX_TOUCHES)

    def touching(self) -> bool:
        if self._signs is None:
            return False
        return bool((self._signs[self._data.contact.geom].prod(1) < 0).any())

    def marked(self, episode: Episode, start_ns: int) -> Episode:
        """With `constraint` set in each row whose period saw a touch."""
        stamps_ns = start_ns + np.rint(episode["stamp"] * NS_PER_S).astype(np.int64)
        rows = stamps_ns.searchsorted([time for time in self.times_ns if time > start_ns])
        touched = np.isin(np.arange(len(stamps_ns)), rows)
        return episode.with_arrays(constraint=episode["constraint"] | touched)
