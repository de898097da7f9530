"""Scores whole tracks on seeded, composited sequences, beside Lucas-Kanade and OpenCV's MIL.

Usage: python -m benchmarks.tracking [--split held_out] [--trackers ours] [--out FILE]

`--trackers sam2` is `camera.rescore`'s track. It needs the models extra, and takes far longer.
"""

import argparse
import json
import math
import platform
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rl_robot.data.seeds import generator
from rl_robot.data.types import VISIBLE, Array, Box, Image, Track
from rl_robot.vision.retrack import retrack
from rl_robot.vision.segmenter import Segmenter
from rl_robot.vision.tracker import Tracker

WIDTH, HEIGHT, FRAMES = 640, 480, 60
FIRST_SEED = {"tuning": 0, "held_out": 1000}
LOOKS = ("plain", "grey", "textured")
HAZARDS = ("none", "shadow", "exposure", "blur", "look_alike", "gripper", "hand", "all")
IN_VIEW, HIDDEN = 0.5, 0.05
"""Frames are scored for error with this share of the object in view, and for silence below that."""
ASTRAY_PX = 10


class Shot(NamedTuple):
    image: Image
    pose: Array
    in_view: float


class Sequence:
    """An object that rests, then travels and turns over a table, under one hazard or all."""

    def __init__(self, look: str, hazard: str, seed: int) -> None:
        self._rng = rng = generator(seed, f"tracking {look} {hazard}")
        self._hazards = HAZARDS if hazard == "all" else (hazard,)
        self._size = rng.integers([40, 30], [80, 56])
        self._sprite = _sprite(look, self._size, rng)
        self._table = _table(rng)
        self._start = rng.integers([150, 150], [WIDTH - 150, HEIGHT - 150]).astype(float)
        heading = math.atan2(*(np.array([WIDTH, HEIGHT]) / 2 - self._start)[::-1])
        self._along = _direction(heading + rng.uniform(-0.6, 0.6))
        self._across = self._along[::-1] * [-1, 1]
        self._length_px, self._turn_rad = rng.uniform(130, 200), rng.uniform(-1.3, 1.3)
        self._zoom, self._dimming = rng.uniform(-0.12, 0.12), rng.uniform(0.3, 0.5)
        if "look_alike" in self._hazards:
            x, y, _ = self._pose(0.6 * FRAMES)
            beside = np.array([x, y]) + self._across * 1.15 * self._size.max()
            _paste(self._table, self._sprite, np.r_[beside, self._turn_rad * 0.6])
        corner = self._start - self._size // 2
        self._start = corner + self._size / 2
        slack = int(rng.integers(0, 4))
        self.box = Box(*map(int, corner - slack), *map(int, self._size + 2 * slack))

    def __iter__(self) -> Iterator[Shot]:
        noise = self._rng.normal(0, 3, (HEIGHT + FRAMES, WIDTH, 3)).astype(np.float32)
        for index, shift in enumerate(self._rng.permutation(FRAMES)):
            image, in_view = self._draw(index)
            image += noise[shift : shift + HEIGHT]
            yield Shot(image.clip(0, 255).astype(np.uint8), self._pose(index), in_view)

    def _progress(self, index: float) -> float:
        return (1 - math.cos(math.pi * min(max((index - 8) / (FRAMES - 14), 0), 1))) / 2

    def _pose(self, index: float) -> Array:
        done = self._progress(index)
        sway = 14 * math.sin(6 * math.pi * done) if "blur" in self._hazards else 0
        aside = 20 * math.sin(math.tau * done) + sway
        centre = self._start + self._along * self._length_px * done + self._across * aside
        return np.r_[centre, self._turn_rad * done]

    def _draw(self, index: int) -> tuple[Array, float]:
        image, pose, phase = self._table.copy(), self._pose(index), index / FRAMES
        shutter = np.linspace(-0.45, 0.45, 7) if "blur" in self._hazards else [0]
        poses = [self._pose(index + moment) for moment in shutter]
        alpha = _paste(image, self._sprite, *poses, scale=1 + self._zoom * self._progress(index))
        cover = np.zeros((HEIGHT, WIDTH), np.uint8)

        def limb(start: Array, end: Array, width: float, colour: tuple[int, int, int]) -> None:
            ends = [tuple(map(int, point)) for point in (start, end)]
            cv2.line(image, ends[0], ends[1], colour, int(width))
            cv2.line(cover, ends[0], ends[1], 1, int(width))

        width, height = self._size
        if "gripper" in self._hazards:
            right, down = _direction(pose[2]), _direction(pose[2] + math.pi / 2)
            palm = pose[:2] - down * (height + 110 * max(1 - index / 8, 0))
            limb(palm, palm - down * 200, 0.8 * width, (225, 225, 228))
            for side in (-0.42 * width * right, 0.3 * width * right):
                limb(palm + side, palm + side + down * height, 0.22 * width, (28, 28, 32))
            limb(palm - right * width / 2, palm + right * width / 2, 0.4 * height, (45, 45, 50))
        if "hand" in self._hazards:
            palm = pose[:2] + self._along * (phase - 0.5) * 8 * width
            limb(palm, palm - self._across * 400, 1.5 * width, (205, 150, 125))
            for finger in (-0.5, -0.17, 0.17, 0.5):
                root = palm + self._along * finger * width
                limb(root, root + self._across * 1.3 * width, 0.26 * width, (190, 135, 115))
        if "shadow" in self._hazards:
            edge = self._pose(FRAMES / 2)[0] + (phase - 0.5) * -500 * np.sign(self._along[0])
            shade = np.clip((60 - abs(np.arange(WIDTH) - edge)) / 8, 0, 1)
            image *= np.repeat(1 - self._dimming * shade, 3).reshape(WIDTH, 3).astype(np.float32)
        if "exposure" in self._hazards:
            image *= math.exp(0.8 * self._dimming * math.sin(math.tau * phase))
        in_view = 1 - float(alpha[cover > 0].sum() / alpha.sum())
        return cv2.GaussianBlur(image, (3, 3), 0.6), in_view


def _direction(angle_rad: float) -> Array:
    return np.array([math.cos(angle_rad), math.sin(angle_rad)])


def _clouds(rng: np.random.Generator, cells: tuple[int, ...], width: int, height: int) -> Array:
    field = rng.normal(size=cells).astype(np.float32)
    return cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC)


def _table(rng: np.random.Generator) -> Array:
    """Wood or grey laminate, unevenly lit, with a few coloured things lying on it."""
    colour = np.array([(170, 135, 95), (150, 150, 155)][rng.integers(2)], np.float32)
    grain = 0.035 * _clouds(rng, (120, 12), WIDTH, HEIGHT)
    table = (1 + grain + 0.05 * _clouds(rng, (3, 4), WIDTH, HEIGHT))[..., None] * colour
    for _ in range(8):
        x, y, radius = map(int, rng.integers([0, 0, 8], [WIDTH, HEIGHT, 26]))
        cv2.circle(table, (x, y), radius, rng.uniform(20, 235, 3).tolist(), cv2.FILLED)
    return np.asarray(table, np.float32)


def _sprite(look: str, size: Array, rng: np.random.Generator) -> Array:
    """RGBA. A plain object has any colour, a grey one three shaded faces, the last a print."""
    width, height = map(int, size)
    sprite = np.ones((height, width, 4), np.float32)
    if look == "plain":
        sprite[..., :3] = rng.uniform(20, 235, 3)
    elif look == "grey":
        sprite[..., :3] = rng.uniform(90, 200)
        sprite[height // 2 :, : width // 2, :3] *= 0.75
        sprite[height // 2 :, width // 2 :, :3] *= 0.55
    else:
        pattern = _clouds(rng, (height // 9, width // 9, 2), width, height) > 0
        sprite[..., :3] = rng.uniform(20, 235, (4, 3))[pattern @ [1, 2]]
        sprite[..., :3] += 10 * _clouds(rng, (height // 3, width // 3), width, height)[..., None]
    return sprite


def _paste(image: Array, sprite: Array, *poses: Array, scale: float = 1.0) -> Array:
    """Draws the sprite averaged over the poses (x, y, angle), and returns its coverage."""
    half = max(sprite.shape)
    corner = np.clip(poses[0][:2].astype(int) - half, 0, np.array([WIDTH, HEIGHT]) - 2 * half)
    middle = (np.array(sprite.shape[1::-1]) - 1) / 2
    layer = np.zeros((2 * half, 2 * half, 4), np.float32)
    for pose in poses:
        warp = cv2.getRotationMatrix2D(tuple(middle), -math.degrees(pose[2]), scale)
        warp[:, 2] += pose[:2] - 0.5 - corner - middle
        layer += cv2.warpAffine(sprite, warp, (2 * half, 2 * half)) / len(poses)
    region = np.s_[corner[1] : corner[1] + 2 * half, corner[0] : corner[0] + 2 * half]
    image[region] = image[region] * (1 - layer[..., 3:]) + layer[..., :3]
    alpha = np.zeros((HEIGHT, WIDTH), np.float32)
    alpha[region] = layer[..., 3]
    return alpha


class LucasKanade:
    """Pyramidal flow of the box's corners from frame to frame, and a RANSAC similarity fit."""

    def __init__(self, reference: Image, box: Box) -> None:
        self._grey = cv2.cvtColor(reference, cv2.COLOR_RGB2GRAY)
        mask = np.zeros_like(self._grey)
        mask[box.y : box.y + box.height, box.x : box.x + box.width] = 1
        self._first = self._points = cv2.goodFeaturesToTrack(self._grey, 60, 0.01, 3, mask=mask)
        self._centre = np.array([box.x + box.width / 2 - 0.5, box.y + box.height / 2 - 0.5, 1])
        self._warp: Array = np.eye(2, 3)

    def update(self, image: Image) -> Track:
        before, self._grey = self._grey, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        warp = None
        if len(self._points) >= 2:
            guess = self._points.copy()
            points, found, _ = cv2.calcOpticalFlowPyrLK(before, self._grey, self._points, guess)
            self._first, self._points = self._first[found.ravel() > 0], points[found.ravel() > 0]
        if len(self._points) >= 2:
            warp, _ = cv2.estimateAffinePartial2D(self._first, self._points)
        self._warp = self._warp if warp is None else warp
        x, y = self._warp @ self._centre + 0.5
        return Track(x, y, math.atan2(self._warp[1, 0], self._warp[0, 0]), warp is not None)


class Mil:
    """The one tracker in OpenCV's main wheel that needs no model file. It gives no angle."""

    def __init__(self, reference: Image, box: Box) -> None:
        cv2.setRNGSeed(0)
        self._tracker, self._box = cv2.TrackerMIL.create(), tuple(box)
        self._tracker.init(reference, self._box)

    def update(self, image: Image) -> Track:
        found, box = self._tracker.update(image)
        x, y, width, height = self._box = tuple(box) if found else self._box
        return Track(x + width / 2, y + height / 2, math.nan, found)


TRACKERS: dict[str, Callable[[Image, Box], Tracker | LucasKanade | Mil]] = {
    "ours": Tracker,
    "lucas_kanade": LucasKanade,
    "opencv_mil": Mil,
}


SAM2, SAM2_STRIDE = "sam2", 3
segmenter = cache(Segmenter)


def follow(name: str, shots: list[Shot], box: Box) -> Array:
    """One row a frame: centre error, angle error, visible, share in view, milliseconds of CPU."""
    images, poses, in_view = zip(*shots, strict=True)
    tracker = TRACKERS["ours" if name == SAM2 else name](images[0], box)
    tracks, clock_s = [Track(*poses[0], True)], [time.process_time()]
    for image in images[1:]:
        tracks.append(tracker.update(image))
        clock_s.append(time.process_time())
    rows = np.array(tracks, float)
    if name == SAM2:
        model, started_s = segmenter(), time.process_time()
        rows = retrack(model, images, rows, box, SAM2_STRIDE)
        clock_s = np.linspace(started_s, time.process_time(), len(rows))
    errors = rows[:, :3] - poses
    scores = np.c_[
        np.hypot(*errors.T[:2]), np.degrees(abs(errors[:, 2])), rows[:, VISIBLE], in_view
    ]
    return np.c_[scores[1:], 1000 * np.diff(clock_s)]


def summarise(rows: Array) -> dict[str, float | None]:
    """Errors count wherever the object is in view, even if the tracker says that it is lost."""
    error_px, error_deg, visible, in_view, elapsed_ms = rows.T
    seen, hidden = in_view >= IN_VIEW, in_view < HIDDEN
    figures = {
        "centre_error_px": error_px[seen].mean(),
        "median_centre_error_px": np.median(error_px[seen]),
        "angle_error_deg": error_deg[seen].mean(),
        "lost_in_view": 1 - visible[seen].mean(),
        "visible_while_hidden": visible[hidden].mean() if hidden.any() else math.nan,
        "astray_in_silence": np.mean(visible * (error_px > ASTRAY_PX)),
        "median_ms": np.median(elapsed_ms),
        "mean_ms": elapsed_ms.mean(),
        "median_ms_while_lost": math.nan if visible.all() else np.median(elapsed_ms[visible == 0]),
        "p99_ms": np.percentile(elapsed_ms, 99),
    }
    return {key: None if math.isnan(x) else round(float(x), 3) for key, x in figures.items()}


def run(split: str, seeds: int, names: list[str], hazards: list[str]) -> dict[str, Any]:
    rows: dict[str, dict[str, Array]] = {name: {} for name in names}
    first = FIRST_SEED[split]
    for look, hazard, seed in product(LOOKS, hazards, range(first, first + seeds)):
        sequence = Sequence(look, hazard, seed)
        shots = list(sequence)
        for name in names:
            rows[name][f"{look}/{hazard}/{seed}"] = follow(name, shots, sequence.box)
    return {
        "split": split,
        "machine": f"{platform.machine()}, OpenCV {cv2.__version__}, one thread",
        "overall": {name: summarise(np.vstack(list(rows[name].values()))) for name in names},
        "sequences": {
            name: {key: summarise(track) for key, track in rows[name].items()} for name in names
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=list(FIRST_SEED), default="held_out")
    parser.add_argument("--seeds", type=int, default=2, help="sequences per look and hazard")
    parser.add_argument("--trackers", nargs="+", choices=[*TRACKERS, SAM2], default=list(TRACKERS))
    parser.add_argument("--hazards", nargs="+", choices=HAZARDS, default=list(HAZARDS))
    parser.add_argument("--out", type=Path, help="a file for the figures of every sequence")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    results = run(arguments.split, arguments.seeds, arguments.trackers, arguments.hazards)
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps({key: results[key] for key in ("split", "machine", "overall")}, indent=2))


if __name__ == "__main__":
    main()
