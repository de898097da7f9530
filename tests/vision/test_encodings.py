import array
import io

import numpy as np
import PIL.Image
import pytest

from rl_robot.config.errors import UserError
from rl_robot.vision.encodings import decode_compressed, decode_raw

R, G, B = 200, 100, 30
Y, U, V = 121, 82, 177  # The same colour, by BT.601.
TILES = {  # The bytes of two pixels, in each row of the repeating pattern.
    "rgb8": [[R, G, B] * 2],
    "bgr8": [[B, G, R] * 2],
    "8UC3": [[B, G, R] * 2],
    "rgba8": [[R, G, B, 7] * 2],
    "bgra8": [[B, G, R, 7] * 2],
    "yuv422": [[U, Y, V, Y]],
    "uyvy": [[U, Y, V, Y]],
    "yuv422_yuy2": [[Y, U, Y, V]],
    "yuyv": [[Y, U, Y, V]],
    "bayer_rggb8": [[R, G], [G, B]],
    "bayer_bggr8": [[B, G], [G, R]],
    "bayer_gbrg8": [[G, B], [R, G]],
    "bayer_grbg8": [[G, R], [B, G]],
}


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", TILES)
def test_every_colour_encoding_gives_rgb(encoding, padding):
    rows = np.tile(np.array(TILES[encoding], np.uint8), (6, 4))[:6]
    rows = np.pad(rows, ((0, 0), (0, padding)))
    image = decode_raw(rows.tobytes(), 6, 8, rows.shape[1], encoding, False)
    assert (image.shape, image.dtype, image.flags.c_contiguous) == ((6, 8, 3), np.uint8, True)
    np.testing.assert_allclose(image, np.full((6, 8, 3), (R, G, B)), atol=2)


@pytest.mark.parametrize(
    ("encoding", "dtype", "scale"),
    [("mono8", "u1", 1), ("8UC1", "u1", 1), ("mono16", "<u2", 256), ("mono16", ">u2", 256)],
)
def test_grey_fills_three_channels_in_either_byte_order(encoding, dtype, scale):
    grey = np.array([[0, 10, 20], [100, 200, 255]])
    raw = (grey * scale).astype(dtype)
    image = decode_raw(raw.tobytes(), 2, 3, raw.strides[0], encoding, dtype[0] == ">")
    np.testing.assert_array_equal(image, np.dstack([grey] * 3))


def test_rgb8_is_not_copied():
    data = array.array("B", range(12))
    assert np.shares_memory(decode_raw(data, 2, 2, 6, "rgb8", False), np.frombuffer(data, np.uint8))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ((2, 2, 6, "32FC1"), "unknown image encoding '32FC1'.*bgr8"),
        ((3, 2, 6, "rgb8"), "needs 18 bytes, not 12"),
        ((2, 3, 6, "rgb8"), "needs 9 bytes a row"),
        ((0, 0, 0, "rgb8"), "no pixels"),
        ((2, 3, 6, "yuyv"), "even width"),
    ],
)
def test_a_wrong_message_is_refused_with_its_cause(fields, cause):
    with pytest.raises(UserError, match=cause):
        decode_raw(bytes(12), *fields, False)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_compressed_image_gives_rgb_and_half_of_one_is_refused(kind):
    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 6), (R, G, B)).save(file, kind)
    data = file.getvalue()
    np.testing.assert_allclose(decode_compressed(data), np.full((6, 8, 3), (R, G, B)), atol=3)
    for damaged in (b"", data[: len(data) // 2]):
        with pytest.raises(UserError, match="not a whole JPEG or PNG"):
            decode_compressed(damaged)
