import numpy as np
import pytest
from PIL import Image

from tubelet import TubeletError
from tubelet.video.reader import Video

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 17, 31, 3), np.uint8)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (IMAGES, IMAGES),
        (list(IMAGES), IMAGES),
        (IMAGES[..., ::-1], IMAGES[..., ::-1]),
        (IMAGES[..., [0, 1, 2, 0]], IMAGES),
        (IMAGES[..., 0], IMAGES[..., [0, 0, 0]]),
        ([Image.fromarray(image).convert("CMYK") for image in IMAGES], IMAGES),
    ],
    ids=["array", "list", "strided", "rgba", "gray", "pillow"],
)
def test_frames_in_memory_are_a_video(frames, expected):
    video = Video(frames, fps=10)
    assert (video.info.width, video.info.height, video.info.paths) == (31, 17, ())
    assert np.array_equal([frame.to_rgb() for frame in video.iterate_frames()], expected)
    assert video.read_times() == pytest.approx([0, 0.1, 0.2, 0.3])


def test_the_fingerprint_covers_every_pixel_and_the_frame_rate():
    edited = IMAGES.copy()
    edited[2, 5, 5, 1] ^= 1
    videos = [Video(IMAGES), Video(list(IMAGES)), Video(edited), Video(IMAGES, fps=5)]
    assert len({video.fingerprint for video in videos}) == 3


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "no frames"),
        (IMAGES[0], "one image"),
        (IMAGES / 255, "dtype float64"),
        (IMAGES.transpose(0, 3, 1, 2), r"shape \(3, 17, 31\)"),
        ([IMAGES[0], IMAGES[1, :8]], r"video\[1\] is 31 x 8"),
        ([IMAGES[0], None], r"video\[1\] is a NoneType"),
        (iter(IMAGES), r"list\(frames\)"),
        (3, "must be a path"),
    ],
)
def test_invalid_frames_are_refused(frames, cause):
    with pytest.raises(TubeletError, match=cause):
        Video(frames)
