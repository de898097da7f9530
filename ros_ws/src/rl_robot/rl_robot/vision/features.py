"""Runs `camera.encoder`, which is built once for each process."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.types import Array, Encoder, Image

THUMBNAIL_PX = 64


def encode(config: Config, image: Image) -> Array:
    """(D,) of float32, as a message carries them. Empty without an encoder.

    With `pixels` they are a thumbnail of the image, which is how it reaches the policy's node.
    """
    if config.pixels:
        if config.camera.encoder:
            raise UserError("pixels=true takes the place of camera.encoder; leave one of them out")
        small = cv2.resize(image, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
        return small.ravel().astype(np.float32)
    if not config.camera.encoder:
        return np.zeros(0, np.float32)
    features = np.asarray(_built(json.dumps(config.camera.encoder))(image), np.float32)
    if features.ndim != 1 or not features.size or not np.isfinite(features).all():
        raise UserError("camera.encoder must give one row of finite numbers for an image")
    return features


def try_encoder(config: Config) -> None:
    """Fetches its weights, and finds its mistakes, before a frame has to wait for either."""
    encode(config, np.zeros((240, 320, 3), np.uint8))


class Features:
    """For a live camera: a thread encodes twice a control period, so that no track waits."""

    def __init__(self, config: Config) -> None:
        try_encoder(config)
        self._config, self._worker = config, ThreadPoolExecutor(1)
        self._pending: Future[Array] | None = None
        self._newest: Array | None = None
        self._began_ns = 0
        self.late = False
        """Whether the last image took longer than a control period."""

    def of(self, image: Image, *, fresh: bool) -> Array:
        """This image's if `fresh` or a mere thumbnail, and otherwise the newest that are ready."""
        now_ns, period_ns = time.monotonic_ns(), self._config.period_ns
        if fresh or self._config.pixels or self._newest is None:
            self._pending, self._newest = None, encode(self._config, image)
            return self._newest
        if self._pending and self._pending.done():
            self._newest = self._pending.result()
            self._pending = None
        if not self._pending and now_ns - self._began_ns >= period_ns / 2:
            self._pending, self._began_ns = self._worker.submit(self._timed, image), now_ns
        return self._newest

    def _timed(self, image: Image) -> Array:
        began_ns, features = time.monotonic_ns(), encode(self._config, image)
        self.late = time.monotonic_ns() - began_ns > self._config.period_ns
        return features


@cache
def _built(settings: str) -> Encoder:
    encoder: Encoder = build(json.loads(settings))
    return encoder
