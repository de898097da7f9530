"""The marker that the arm carries: its pattern, and its corners in an image."""

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.schema import CalibrateConfig
from rl_robot.data.types import Array, Image

CORNERS = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) / 2
"""Of a marker with sides of 1, clockwise from its top left. Its z axis points at the viewer."""


class Marker:
    def __init__(self, settings: CalibrateConfig) -> None:
        self.side_m, self._id = settings.marker_m, settings.marker_id
        self._dictionary = cv2.aruco.getPredefinedDictionary(
            getattr(cv2.aruco, f"DICT_{settings.dictionary}")
        )
        if self._id >= (count := len(self._dictionary.bytesList)):
            raise UserError(f"calibrate.marker_id must be below {count} in {settings.dictionary}")
        self.name = f"ArUco {settings.dictionary}, id {self._id}, {1000 * self.side_m:g} mm"
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        parameters.relativeCornerRefinmentWinSize = 0.5
        parameters.cornerRefinementMinAccuracy = 0.01
        # By default the card's own outline counts as the same square, and hides the marker's.
        parameters.minMarkerDistanceRate = 0.05
        self._detector = cv2.aruco.ArucoDetector(self._dictionary, parameters)

    def pattern(self, side_px: int) -> Array:
        return cv2.aruco.generateImageMarker(self._dictionary, self._id, side_px)

    def find(self, image: Image) -> Array | None:
        """(4, 2) pixels, in the order of `CORNERS`. None unless it is seen exactly once."""
        corners, ids, _ = self._detector.detectMarkers(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        ours = np.flatnonzero(np.ravel(ids) == self._id)
        return np.array(corners[ours[0]], float).reshape(4, 2) if len(ours) == 1 else None
