import errno
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.types import Image
from rl_robot.vision.video import read_frames, write_video


def marked(height: int = 48, width: int = 64) -> Image:
    """Blue, with a red top left corner."""
    image = np.full((height, width, 3), (20, 40, 200), np.uint8)
    image[:16, :16] = 220, 30, 30
    return image


def save_as_a_phone_does(path: Path, stamps_ms: list[int], rotation_deg: int = 0) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30)
        stream.height, stream.width = 48, 64
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(rotation_deg)
        for stamp_ms in stamps_ms:
            frame = av.VideoFrame.from_ndarray(marked(), format="rgb24")
            frame.pts, frame.time_base = stamp_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_colours_and_times_survive_a_round_trip(tmp_path: Path) -> None:
    write_video(tmp_path / "a.mp4", [marked()] * 4, 12.5)
    frames = list(read_frames(tmp_path / "a.mp4"))
    assert [frame.stamp_ns for frame in frames] == [0, 80_000_000, 160_000_000, 240_000_000]
    assert np.abs(frames[-1].image.astype(int) - marked()).mean() < 4


def test_odd_sizes_are_written_in_a_form_that_browsers_play(tmp_path: Path) -> None:
    write_video(tmp_path / "a.mp4", [marked(47, 63)], 10)
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 64, 48)
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_a_variable_frame_rate_keeps_its_stamps(tmp_path: Path) -> None:
    save_as_a_phone_does(tmp_path / "a.mp4", [0, 30, 100, 115])
    assert [f.stamp_ns // 10**6 for f in read_frames(tmp_path / "a.mp4")] == [0, 30, 100, 115]


@pytest.mark.parametrize(
    ("anticlockwise_deg", "shape", "corner"),
    [(90, (64, 48), (-4, 4)), (180, (48, 64), (-4, -4)), (-90, (64, 48), (4, -4))],
)
def test_rotated_videos_come_upright(
    tmp_path: Path, anticlockwise_deg: int, shape: tuple[int, int], corner: tuple[int, int]
) -> None:
    save_as_a_phone_does(tmp_path / "a.mp4", [0], anticlockwise_deg)
    image = next(read_frames(tmp_path / "a.mp4")).image
    assert image.shape[:2] == shape
    assert image[corner][0] > 180


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"words" * 99, "not a video")]
)
def test_a_bad_file_names_the_cause(tmp_path: Path, content: bytes | None, cause: str) -> None:
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.mp4: .*{cause}"):
        list(read_frames(tmp_path / "a.mp4"))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
def test_a_video_cut_short_is_not_taken_for_a_whole_one(tmp_path: Path, share: float) -> None:
    path = tmp_path / "a.mp4"
    write_video(path, np.random.default_rng(0).integers(0, 255, (20, 48, 64, 3), np.uint8), 10)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match="damaged"):
        list(read_frames(path))


def test_a_video_cut_between_two_frames_is_not_taken_for_a_whole_one(tmp_path: Path) -> None:
    path = tmp_path / "a.mp4"
    write_video(path, [marked()] * 10, 10)
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux()]
    path.write_bytes(path.read_bytes()[: starts[5]])
    with pytest.raises(UserError, match="damaged after frame 5"):
        list(read_frames(path))


def test_names_with_colons_are_plain_files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    write_video(Path("take:1.mp4"), [marked()], 10)
    assert len(list(read_frames(Path("take:1.mp4")))) == 1


def test_a_failed_write_keeps_the_old_video(tmp_path: Path) -> None:
    def failing() -> Iterator[Image]:
        yield marked()
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(UserError):
        write_video(tmp_path / "a.mp4", failing(), 10)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(tmp_path: Path) -> None:
    (tmp_path / ".a.mp4.tmp").symlink_to("/dev/full")
    with pytest.raises(UserError, match="No space left"):
        write_video(tmp_path / "a.mp4", [marked()] * 3, 10)
    assert not list(tmp_path.iterdir())


def test_no_frames_make_no_file(tmp_path: Path) -> None:
    with pytest.raises(UserError, match="no frames"):
        write_video(tmp_path / "a.mp4", [], 10)
    assert not list(tmp_path.iterdir())
