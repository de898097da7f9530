"""Frozen networks that turn an image into a vector, for `camera.encoder`."""

import cv2
import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array, Image
from rl_robot.nets.pretrained import ENCODER, WEIGHTS

MEAN, DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
"""ImageNet's, by channel."""


class ResNet18:
    """The 512 pooled features of torchvision's ResNet-18, on the whole image, on the CPU."""

    def __init__(self, width_px: int = 160) -> None:
        if not isinstance(width_px, int) or not 32 <= width_px <= 640:
            raise UserError(f"camera.encoder.width_px must be from 32 to 640, not {width_px}")
        path = ENCODER.folder() / WEIGHTS
        from torchvision.models import resnet18

        with torch.device("meta"):  # no random weights are drawn
            self._net = resnet18()
        self._net.fc = torch.nn.Identity()
        try:
            tensors = safetensors.torch.load_file(path)
            body = {name: value for name, value in tensors.items() if not name.startswith("fc.")}
            self._net.load_state_dict(body, assign=True)
        except (OSError, SafetensorError) as error:
            raise UserError(f"cannot read {path} as safetensors: {error}") from error
        except RuntimeError as error:
            raise UserError(f"{path} is not a ResNet-18 in torchvision's layout") from error
        self._net.eval().to(torch.float32, memory_format=torch.channels_last)
        self._width_px = width_px

    def __call__(self, image: Image) -> Array:
        size = self._width_px, max(1, round(self._width_px * image.shape[0] / image.shape[1]))
        pixels = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) - MEAN) / DEVIATION
        with torch.inference_mode():
            return np.asarray(self._net(torch.from_numpy(pixels)[None].permute(0, 3, 1, 2))[0])
