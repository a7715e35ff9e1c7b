import pickle

import numpy as np
import pytest
from support import video_variants
from support.video_variants import find_beep_times, read_images

from tubelet import TubeletError
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.reader import Video
from tubelet.video.writer import write_video

get_variant = video_variants.get_variant


@pytest.fixture
def paths(get_variant):
    """Three files of 60 frames at 25 fps, with different containers, codecs and start times."""
    return [get_variant(name) for name in ("late.mp4", "mjpeg.avi", "copy.ts")]


def test_indices_and_times_continue_across_joins(paths):
    video, expected_times = Video(paths), np.arange(180) / 25
    assert video.info.paths == tuple(map(str, paths))
    assert video.estimate_times() == pytest.approx(expected_times)
    frames = list(video.iterate_frames())
    assert [frame.index for frame in frames] == list(range(180))
    assert video.info.frame_count == 180
    assert [frame.time for frame in frames] == Video(paths).read_times().tolist()
    assert video.read_times() == pytest.approx(expected_times)
    assert video.resolve_frame_range(2.4, "0:05") == (60, 125)
    expected_images = np.concatenate([read_images(path) for path in paths])
    for reader in (Video(paths), pickle.loads(pickle.dumps(video))):
        for start, stop in [(55, 65), (60, 61), (165, None), (180, None)]:
            actual = list(reader.iterate_frames(start, stop))
            assert [(f.index, f.time) for f in actual] == [
                (f.index, f.time) for f in frames[start:stop]
            ]
            assert all(np.array_equal(f.to_rgb(), expected_images[f.index]) for f in actual)
    selected = Video(paths).iterate_frames(10, 170, lambda index: index % 50 == 0)
    assert [frame.index for frame in selected] == [50, 100, 150]


@pytest.mark.parametrize(("start", "expected"), [(0, [1, 5.8]), (100, [1.8])])
def test_audio_stays_synchronized_across_a_silent_file(get_variant, tmp_path, start, expected):
    paths = [get_variant(name) for name in ("clip.mp4", "fragments.mp4", "mulaw.mov")]
    assert write_video(Video(paths), tmp_path / "output.mp4", start=start) == 180 - start
    assert find_beep_times(tmp_path / "output.mp4") == pytest.approx(expected, abs=0.03)


def test_decode_errors_name_the_file_and_survive_serialization(get_variant):
    video = Video([get_variant("clip.mp4"), get_variant("damaged.mp4")])
    assert len(list(video.iterate_frames())) == 117
    errors = video.decode_errors
    assert "3 frames could not be decoded, from about 0:03" in str(errors)
    assert "damaged.mp4" in str(errors) and min(errors.lost_frame_counts) > 60
    assert DecodeErrors.from_arrays(errors.to_arrays()) == errors | errors == errors
    assert not DecodeErrors.from_arrays(DecodeErrors().to_arrays())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("small.ts", "it is 80 x 48"), ("clip.mp4", "listed twice"), ("raw.h264", "timestamps")],
)
def test_files_of_another_recording_are_refused(get_variant, name, cause):
    with pytest.raises(TubeletError, match=f"{name}: cannot concatenate: .*{cause}"):
        Video([get_variant("clip.mp4"), get_variant(name)])
