"""From a click, a box or words to the box around the object. Only words need a model."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, label
from scipy.spatial import KDTree

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Box, Image
from rl_robot.vision.tracker import MIN_BOX_PX

_REACHES_PX = (20, 30, 45, 65, 90, 125, 170, 230)
"""How far each window that is tried extends from the click."""
_WINDOW_PX = 110
"""Windows are shrunk to this, so that the object's size does not set the cost."""
_CONTRAST = 14.0
"""The least distance in RGB at which a colour differs from the surroundings."""
_CLEAR_SHARE = 0.75
"""How much of an object's outline must be an edge, which that of a pool of light is not."""
_OTHER_HUE = 0.18
_LARGEST_PX = 200
_SQUARE = np.ones((3, 3), np.uint8)


def select(image: Image, selection: str) -> Box:
    """The object's box, from what a user types: `X,Y` on it, `X,Y,W,H` around it, or words."""
    if (region := region_in(selection)) is None:
        from rl_robot.vision.prompt import find

        return find(image, selection)
    return select_box(image, region)


def region_in(selection: str) -> list[int] | None:
    """The numbers of a click or a box. None if it is words."""
    if any(map(str.isalpha, selection)):
        return None
    try:
        return [round(float(part)) for part in selection.split(",")]
    except (ValueError, OverflowError):
        raise UserError(
            f"select the object as X,Y or X,Y,W,H or words, not '{selection}'"
        ) from None


def select_box(image: Image, region: Sequence[int]) -> Box:
    """The object's box, from a click (x, y) on it or a box (x, y, width, height) around it."""
    height, width = image.shape[:2]
    text = ",".join(map(str, region))
    if len(region) == 2:
        x, y = map(int, region)
        if not (0 <= x < width and 0 <= y < height):
            raise UserError(f"the click at {text} is outside the {width}x{height} image")
        found = [island for reach in _REACHES_PX if (island := _island(image, x, y, reach))]
        if not found:
            raise UserError(
                f"nothing at {text} stands out from its surroundings: "
                "click on the object, or draw a box around it"
            )
        # A mark on the object is an island too, so the score favours the largest.
        return max(found)[1]
    if len(region) != 4:
        raise UserError(f"select with a click as X,Y or a box as X,Y,W,H, not '{text}'")
    asked = Box(*map(int, region))
    if min(asked.width, asked.height) < MIN_BOX_PX:
        raise UserError(f"the box {text} is too small: each side needs {MIN_BOX_PX} pixels or more")
    box = _clipped(asked, image)
    if min(box.width, box.height) < MIN_BOX_PX:
        raise UserError(f"the box {text} is outside the {width}x{height} image")
    return box


def _clipped(box: Box, image: Image) -> Box:
    x, y = max(box.x, 0), max(box.y, 0)
    right, bottom = min(box.x + box.width, image.shape[1]), min(box.y + box.height, image.shape[0])
    return Box(x, y, right - x, bottom - y)


def _island(image: Image, x: int, y: int, reach_px: int) -> tuple[float, Box] | None:
    """A score and the box of the patch at the click whose colours are not on a window's rim."""
    window = _clipped(Box(x - reach_px, y - reach_px, 2 * reach_px, 2 * reach_px), image)
    crop = image[window.y : window.y + window.height, window.x : window.x + window.width]
    scale = min(_WINDOW_PX / max(window[2:]), 1.0)
    if min(window[2:]) * scale < MIN_BOX_PX:
        return None
    small = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small = cv2.medianBlur(small, 3).astype(np.float32)
    rim = np.ones(small.shape[:2], bool)
    rim[1:-1, 1:-1] = False
    novelty = KDTree(small[rim]).query(small, k=[3], eps=0.3)[0][..., 0]
    click = int((y - window.y) * scale), int((x - window.x) * scale)
    patch = _patch_at(novelty > _CONTRAST, *click)
    if not patch.any() or patch[rim].any() or (clear := _edge_share(small, patch)) < _CLEAR_SHARE:
        return None
    whole, chosen = (
        Box(*(round(side / scale) for side in cv2.boundingRect(mask.astype(np.uint8))))
        for mask in (patch, _without_stand(small, patch, click))
    )
    if min(chosen[2:]) < MIN_BOX_PX or max(whole[2:]) > _LARGEST_PX:
        return None
    placed = chosen._replace(x=window.x + chosen.x, y=window.y + chosen.y)
    # Shrinking blurs a patch outwards, and a soft stretch of outline is light that has joined it.
    area = (whole.width - 2 / scale) * (whole.height - 2 / scale)
    return area * clear**6, _clipped(placed, image)


def _patch_at(mask: Array, row: int, column: int) -> Array:
    """The solid piece of a ragged mask that lies at a pixel, or beside it."""
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, _SQUARE)
    solid = cv2.morphologyEx(binary_fill_holes(closed).astype(np.uint8), cv2.MORPH_OPEN, _SQUARE)
    patches = label(solid)[0]
    under = patches[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max()
    return np.asarray((patches == under) & (under > 0))


def _without_stand(image: Array, patch: Array, click: tuple[int, int]) -> Array:
    """The clicked part alone, if all the rest is one larger thing of another hue.

    That may be a card on a box, or a label on one. Either way the part moves with the object.
    """
    hues = (image + 10) / (image + 10).sum(-1, keepdims=True)
    other = patch & (np.linalg.norm(hues - np.median(hues[patch], axis=0), axis=-1) > _OTHER_HUE)
    part = _patch_at(other, *click)
    alone = (other & part).sum() > 0.9 * other.sum()
    return part if alone and 0.15 < part.sum() / patch.sum() < 0.4 else patch


def _edge_share(image: Array, patch: Array) -> float:
    outline = cv2.morphologyEx(patch.astype(np.uint8), cv2.MORPH_GRADIENT, _SQUARE) > 0
    steps = np.linalg.norm(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _SQUARE), axis=-1)
    return float(np.mean(steps[outline] > _CONTRAST))
