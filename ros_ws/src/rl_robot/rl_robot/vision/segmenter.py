"""SAM 2's video predictor: an object's mask from a box, and from then on in each frame."""

import math
from typing import Any

import cv2
import numpy as np

from rl_robot.data.types import Array, Box, Image
from rl_robot.nets.pretrained import SEGMENTER

INPUT_PX = 448
"""A fifth of the pixels that SAM 2 was trained on, spent on a window about the object.

At 256 it takes a gripper for a part of what it holds.
"""
_MEMORIES = 4
_WINDOW_SIZES = 4.5
_MEAN, _SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BOX_CORNERS = [[[2, 3]]]
"""The labels that make two points a box."""


class Segmenter:
    _session: Any
    _side_px: float

    def __init__(self, device: str = "cpu") -> None:
        config = SEGMENTER.load("Sam2VideoConfig")
        config.image_size = config.prompt_encoder_config.image_size = INPUT_PX
        config.vision_config.backbone_feature_sizes = [2 * [INPUT_PX // n] for n in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = 2 * [INPUT_PX // 16]
        from rl_robot.nets.device import pick_device

        self._model = SEGMENTER.load("Sam2VideoModel", config=config).to(pick_device(device))
        self._model.num_maskmem = _MEMORIES

    def begin(self, image: Image, box: Box) -> Array:
        """Forgets all earlier frames. Returns the image's mask of what the box holds."""
        import torch
        from transformers import Sam2VideoInferenceSession

        wanted_px = max(_WINDOW_SIZES * math.sqrt(box.width * box.height), 2 * max(box[2:]))
        self._side_px, size = min(wanted_px, max(image.shape)), np.array(box[2:])
        centre, device = box[:2] + size / 2, self._model.device
        corner = self._corner(image, centre)
        corners = (centre + np.outer([-0.5, 0.5], size) - corner) * INPUT_PX / self._side_px
        self._session = session = Sam2VideoInferenceSession(
            inference_device=device, dtype=torch.float32
        )
        prompt = {
            "point_coords": torch.tensor(corners, dtype=torch.float32)[None, None],
            "point_labels": torch.tensor(_BOX_CORNERS, dtype=torch.int32),
        }
        session.add_point_inputs(session.obj_id_to_idx(0), 0, prompt)
        session.obj_with_new_inputs = [0]
        return self.follow(image, centre)

    def follow(self, image: Image, near: Array) -> Array:
        """The mask in the next frame, within about two of the object's sizes of the pixel."""
        import torch

        scale = INPUT_PX / self._side_px
        warp = np.c_[scale * np.eye(2), (0.5 - self._corner(image, near)) * scale - 0.5]
        smooth = cv2.blur(image, 2 * [2 * int(0.5 / scale) + 1])
        window = cv2.warpAffine(smooth, warp, 2 * [INPUT_PX], borderMode=cv2.BORDER_REPLICATE)
        frame = torch.tensor((window - _MEAN) / _SPREAD, dtype=torch.float32).permute(2, 0, 1)
        output = self._model(self._session, frame=frame)
        self._session.processed_frames[output.frame_idx] = None  # its memory is all that is used
        logits = cv2.resize(output.pred_masks[0, 0].cpu().numpy(), 2 * [INPUT_PX])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(logits, warp, image.shape[1::-1], flags=flags) > 0)

    def forget_last(self) -> None:
        """Keeps a wrong mask out of the memory, from which it would spread to all later ones."""
        self._session.output_dict_per_obj[0]["non_cond_frame_outputs"].popitem()

    def _corner(self, image: Image, centre: Array) -> Array:
        """Of the window about a pixel, moved to lie inside the image as far as it can."""
        room = np.array(image.shape[1::-1]) - self._side_px
        return np.asarray(np.clip(centre - self._side_px / 2, room.clip(max=0), room.clip(min=0)))
