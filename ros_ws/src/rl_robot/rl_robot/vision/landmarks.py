"""SIFT's landmarks in an image, and which of them another image shares."""

import cv2
import numpy as np

from rl_robot.data.types import Array


class Landmarks:
    def __init__(self, sift: cv2.SIFT, grey: Array) -> None:
        found, self._codes = sift.detectAndCompute(grey, None)
        self._points = np.array([each.pt for each in found], np.float32).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self._points)

    def shared(self, other: "Landmarks", ratio: float) -> tuple[Array, Array]:
        """(N, 2) pixels in each, of the matches nearer than `ratio` times their next rival."""
        enough = min(len(self), len(other)) >= 2
        rivals = cv2.BFMatcher().knnMatch(self._codes, other._codes, 2) if enough else ()
        matches = [best for best, second in rivals if best.distance < ratio * second.distance]
        return (
            self._points[[match.queryIdx for match in matches]],
            other._points[[match.trainIdx for match in matches]],
        )
