"""Optimal transport between what a frozen encoder makes of two episodes' whole frames."""

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.demonstration import FEATURES, Demonstration
from rl_robot.data.episode import Episode
from rl_robot.data.types import Array
from rl_robot.rewards.transport import OptimalTransport


class ImageTransport(OptimalTransport):
    """The path is the features' change since the reset, so a fixed difference in view cancels.

    The cost is a distance and not a cosine, which would be blind to how far the scene changed.
    """

    def paths(self, episode: Episode, demo: Demonstration) -> tuple[Array, Array, float]:
        shown = demo.image_features()
        if FEATURES not in episode.arrays or episode[FEATURES].shape[1:] != shown.shape[2:]:
            raise UserError(
                "reward=image_ot needs episodes with the demonstration's camera.encoder"
            )
        path, change = episode[FEATURES], shown - shown[:, :1]
        if not (size := float(np.linalg.norm(change[0], axis=1).max())):
            raise UserError("the demonstration's image features never change")
        return path, path[0] + change, size
