"""From words to the box around an object: OWL-ViT proposes places, and SAM 2 outlines them."""

import re
from functools import cache
from typing import Any

import cv2
import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Box, Image
from rl_robot.nets.pretrained import DETECTOR
from rl_robot.vision.segmenter import Segmenter
from rl_robot.vision.tracker import MIN_BOX_PX

_LEAST_SCORE, _LEAST_WITH_COLOUR = 0.1, 0.03
"""Less is asked of the detector where the pixels bear out a colour that the words name."""
_CLEAR_LEAD = 3.0
"""How many times the best object must outscore the next."""
_PLACES = 12
_SCENERY = ("robot", "robot arm", "hand", "table")
"""A place that looks more like one of these than like the words is not the object."""
_COLOURED_SHARE = 0.4
_COLOURS = {
    "red": ((-22, 18), (0.35, 1), (0.2, 1)),
    "orange": ((4, 45), (0.5, 1), (0.45, 1)),
    "brown": ((5, 50), (0.2, 1), (0.1, 0.75)),
    "yellow": ((36, 75), (0.3, 1), (0.4, 1)),
    "green": ((65, 180), (0.2, 1), (0.12, 1)),
    "blue": ((175, 260), (0.3, 1), (0.15, 1)),
    "purple": ((245, 320), (0.2, 1), (0.15, 1)),
    "pink": ((295, 368), (0.15, 0.85), (0.45, 1)),
    "white": ((0, 360), (0, 0.28), (0.55, 1)),
    "gr[ae]y": ((0, 360), (0, 0.25), (0.18, 0.8)),
    "black": ((0, 360), (0, 1), (0, 0.28)),
}
"""Hue in degrees, saturation and value. They overlap, since people and lamps disagree.

OWL-ViT all but ignores a colour in the words, so the pixels are asked instead.
"""


def find(image: Image, words: str) -> Box:
    """The one object that the words describe. Refuses where none does, or several do."""
    coloured = _coloured(image, words)
    least = _LEAST_SCORE if coloured is None else _LEAST_WITH_COLOUR
    found: list[tuple[float, Box]] = []
    taken = np.zeros(image.shape[:2], bool)
    places = _places(image, words)[:_PLACES]
    for score, place in places:
        if score < (found[0][0] / _CLEAR_LEAD if found else max(least, places[0][0] / _CLEAR_LEAD)):
            break
        if coloured is not None and coloured[_within(place)].sum() < 0.1 * np.prod(place[2:]):
            continue
        mask = _models()[2].begin(image, place)
        if not mask.any() or (coloured is not None and coloured[mask].mean() < _COLOURED_SHARE):
            continue
        box = Box(*cv2.boundingRect(mask.astype(np.uint8)))
        apart = (mask & taken).sum() < 0.2 * min(mask.sum(), taken.sum() or np.inf)
        if apart and min(box[2:]) >= MIN_BOX_PX:
            found.append((score, box))
            taken[_within(box)] = True
    if not found:
        raise UserError(
            f"nothing in the image looks like '{words}': "
            "name its colour and kind, as in 'red cube', or select it by a click or a box"
        )
    if len(found) > 1:
        boxes = " and ".join(",".join(map(str, box)) for _, box in found)
        raise UserError(f"'{words}' fits {len(found)} objects; select one by its box: {boxes}")
    return found[0][1]


def _within(box: Box) -> tuple[slice, slice]:
    return slice(max(box.y, 0), box.y + box.height), slice(max(box.x, 0), box.x + box.width)


@cache
def _models() -> tuple[Any, Any, Segmenter]:
    return DETECTOR.load("OwlViTProcessor"), DETECTOR.load("OwlViTForObjectDetection"), Segmenter()


def _places(image: Image, words: str) -> list[tuple[float, Box]]:
    """The detector's scores and boxes, best first."""
    processor, detector, _ = _models()
    import torch

    name = re.sub(r"^(an?|the) ", "", words.strip().lower())
    queries = [f"a photo of a {thing}" for thing in (name, *_SCENERY)]
    if len(processor.tokenizer.encode(queries[0])) > processor.tokenizer.model_max_length:
        raise UserError(f"'{words}' is too long: name the object in a few words")
    inputs = processor(text=[queries], images=image.copy(), return_tensors="pt")
    with torch.inference_mode():
        output = detector(**inputs)
    scores = output.logits[0].sigmoid().numpy()
    scores = scores[:, 0] * (scores[:, 0] >= scores.max(axis=1))
    centres, sizes = np.hsplit(output.pred_boxes[0].numpy() * np.tile(image.shape[1::-1], 2), 2)
    boxes = np.c_[centres - sizes / 2, sizes.clip(1)].round().astype(int).tolist()
    kept = cv2.dnn.NMSBoxes(boxes, scores.tolist(), 0, 0.5)
    return [(float(scores[index]), Box(*boxes[index])) for index in kept]


def _coloured(image: Image, words: str) -> Array | None:
    """Which pixels have a colour that the words name, if they name any."""
    hue, saturation, value = cv2.split(cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2HSV))
    saturation = np.minimum(saturation, 2.5 * saturation * value)  # a dark pixel's hue is noise
    masks = [
        ((hue - hues[0]) % 360 <= hues[1] - hues[0])
        & (saturation.clip(*saturations) == saturation)
        & (value.clip(*values) == value)
        for name, (hues, saturations, values) in _COLOURS.items()
        if re.search(rf"\b{name}\b", words, re.IGNORECASE)
    ]
    return np.asarray(np.any(masks, axis=0)) if masks else None
