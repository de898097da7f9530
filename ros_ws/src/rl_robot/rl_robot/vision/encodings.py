"""The pixels of ROS image messages, as RGB arrays or as depths."""

import cv2
import numpy as np

from rl_robot.config.errors import UserError, unknown
from rl_robot.data.types import Array, Image

Buffer = bytes | bytearray | memoryview
"""Anything with the buffer protocol will do, such as a message's `array.array`."""

_DEPTHS = {"16UC1": ("u2", 1), "mono16": ("u2", 1), "32FC1": ("f4", 1000)}
"""The type of a pixel, and the millimetres in its unit."""
_ENCODINGS: dict[str, tuple[int, int | None]] = {  # Bytes a pixel, and the conversion to RGB.
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),  # It names no order; OpenCV, which produces it, uses BGR.
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "mono16": (2, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}


def decode_raw(
    data: Buffer, height: int, width: int, step: int, encoding: str, is_bigendian: bool
) -> Image:
    """Decodes the fields of a `sensor_msgs/Image`. Unpadded rgb8 is a view of `data`."""
    if encoding not in _ENCODINGS:
        raise unknown("image encoding", encoding, _ENCODINGS)
    depth, conversion = _ENCODINGS[encoding]
    name = f"a {width}x{height} {encoding} image"
    pixels = _rows(data, height, width * depth, step, name).reshape(height, width, depth)
    if encoding == "mono16":
        pixels = pixels[..., 0 if is_bigendian else 1]  # The high byte.
    elif depth == 2 and width % 2:
        raise UserError(f"{name} needs an even width")
    if conversion is None:
        return np.ascontiguousarray(pixels)
    return np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)


def decode_depth(
    data: Buffer, height: int, width: int, step: int, encoding: str, is_bigendian: bool
) -> Array:
    """The same for a depth image, as a frame's `depth_mm`. What is out of range is a hole."""
    if encoding not in _DEPTHS:
        raise unknown("depth encoding", encoding, _DEPTHS)
    code, unit_mm = _DEPTHS[encoding]
    kind, name = np.dtype("<>"[bool(is_bigendian)] + code), f"a {width}x{height} {encoding} image"
    values = _rows(data, height, width * kind.itemsize, step, name).view(kind)
    if unit_mm != 1:
        values = np.round(np.where((values > 0) & (values < 65), values, 0) * unit_mm)
    return values.astype(np.uint16, copy=False)


def _rows(data: Buffer, height: int, row_bytes: int, step: int, name: str) -> Array:
    flat = np.frombuffer(data, np.uint8)
    if height <= 0 or row_bytes <= 0:
        raise UserError(f"{name} has no pixels")
    if step < row_bytes:
        raise UserError(f"{name} needs {row_bytes} bytes a row, but its step is {step}")
    if flat.size != height * step:
        raise UserError(f"{name} with step {step} needs {height * step} bytes, not {flat.size}")
    return flat.reshape(height, step)[:, :row_bytes]


def decode_compressed(data: Buffer) -> Image:
    """Decodes a JPEG or PNG, such as the `data` of a `sensor_msgs/CompressedImage`."""
    flat = np.frombuffer(data, np.uint8)
    try:
        bgr = cv2.imdecode(flat, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise UserError(f"a compressed image of {flat.size} bytes is not a whole JPEG or PNG")
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
