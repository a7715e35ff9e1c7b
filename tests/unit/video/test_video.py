import os
import pickle
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import video_variants
from support.video_variants import (
    find_beep_times,
    read_images,
    run_ffmpeg,
    snapshot_frames,
    write_cropped_copy,
    write_rotated_copy,
    write_shifted_copy,
)

import tubelet
from tubelet import TubeletError
from tubelet.config.video import parse_position
from tubelet.video import file, fingerprint
from tubelet.video.reader import Video
from tubelet.video.timestamps import TimestampNormalizer
from tubelet.video.writer import write_video

get_variant = video_variants.get_variant

CONSTANT_RATE_TIMES = np.arange(60) / 25


@pytest.mark.parametrize(
    "name",
    [
        "late.mp4",
        "copy.mkv",
        "copy.ts",
        "copy.flv",
        "raw.h264",
        "fragments.mp4",
        "open-gop.ts",
        "hevc.mp4",
        "b-frames.avi",
        "mpeg2.mpg",
        "vp9.webm",
        "odd.mp4",
        "sar.mp4",
        "interlaced.mp4",
        "hlg.mp4",
        "pq.mp4",
        "hlg-rgb.mkv",
        "unclosed.avi",
        "10-bit.mp4",
        "full.mp4",
        "bt709.mp4",
        "packed.avi",
        "alpha.mov",
        "still.mkv",
        "latin1.mov",
    ],
)
def test_variants_decode_to_the_reference_frames(get_variant, name):
    video, size = Video(get_variant(name)), (80, 48)
    frames = list(video.iterate_frames())
    assert [frame.time for frame in frames] == pytest.approx(CONSTANT_RATE_TIMES, abs=1e-3)
    assert (video.info.frame_count, video.info.fps, video.decode_error_message) == (60, 25, None)
    plain = list(Video(get_variant("clip.mp4")).iterate_frames())
    for actual, reference in list(zip(frames, plain, strict=True))[::10]:
        assert np.abs(actual.to_rgb(size).astype(int) - reference.to_rgb(size)).mean() < 4
        assert np.abs(actual.to_gray(size).astype(int) - reference.to_gray(size)).mean() < 4
        assert np.abs(actual.to_rgb((160, 96)).astype(int) - reference.to_rgb()).mean() < 6


def test_times_come_from_the_file(get_variant):
    assert Video(get_variant("vfr.mp4")).read_times() == pytest.approx(
        [*CONSTANT_RATE_TIMES[:40], 1.6, 1.8, 2.0, 2.2]
    )
    assert Video(get_variant("one.mp4")).read_times().tolist() == [0]
    assert Video(get_variant("raw.h264"), fps=10).read_times() == pytest.approx(np.arange(60) / 10)


def test_an_edit_list_hides_frames_without_decode_errors(get_variant):
    video = Video(get_variant("edit.mp4"))
    assert video.info.frame_count == 50
    assert np.array_equal(read_images(video.path), read_images(get_variant("clip.mp4"))[10:])
    assert list(video.iterate_frames())[-1].time == pytest.approx(49 / 25)
    assert video.decode_error_message is None


def test_joined_recordings_keep_one_size_and_increasing_times(get_variant):
    video = Video(get_variant("joined.ts"))
    frames = list(video.iterate_frames())
    assert [frame.time for frame in frames] == pytest.approx(np.arange(120) / 25)
    assert np.abs(frames[70].to_rgb().astype(int) - frames[10].to_rgb()).mean() < 8
    assert video.decode_error_message is None


@given(st.lists(st.none() | st.floats(-100, 100), max_size=30))
def test_any_timestamps_give_increasing_times_from_zero(timestamps):
    normalizer = TimestampNormalizer(0.04)
    times = [normalizer.normalize_timestamp(stamp) for stamp in timestamps]
    assert times[:1] in ([], [0]) and (np.diff(times) > 0).all()


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_display_orientation_matches_ffmpeg(get_variant, tmp_path, degrees, mirror):
    path = write_rotated_copy(get_variant("clip.mp4"), tmp_path / "turned.mp4", degrees, mirror)
    video = Video(path)
    size = video.info.width, video.info.height
    assert size == ((96, 160) if degrees % 180 else (160, 96))
    shown = run_ffmpeg("-i", path, "-frames:v", 1, "-pix_fmt", "gray", "-f", "rawvideo", "-")
    frame = next(video.iterate_frames())
    assert np.abs(frame.to_gray().ravel().astype(int) - list(shown)).max() <= 2
    assert frame.to_rgb((30, 20)).shape == (20, 30, 3)


def test_pixel_aspect(get_variant, tmp_path):
    assert Video(get_variant("sar.mp4")).pixel_aspect == pytest.approx(4 / 3)
    assert Video(get_variant("dar.mkv")).pixel_aspect == pytest.approx(4 / 3)
    rotated = Video(write_rotated_copy(get_variant("sar.mp4"), tmp_path / "turned.mp4", 90))
    assert rotated.pixel_aspect == pytest.approx(3 / 4)


@pytest.mark.parametrize("name", ["grey.mkv", "clip.gif"])
def test_gray_and_palette_frames_have_three_channels(get_variant, name):
    actual, plain = (
        next(Video(get_variant(name)).iterate_frames()),
        next(Video(get_variant("clip.mp4")).iterate_frames()),
    )
    assert actual.to_rgb().shape == (96, 160, 3)
    assert np.abs(actual.to_gray((40, 24)).astype(int) - plain.to_gray((40, 24))).mean() < 4


def test_fine_stripes_do_not_alias(tmp_path):
    stripes = np.tile(np.array([0, 255, 0], np.uint8), (16, 1280))
    Image.fromarray(stripes).save(tmp_path / "1.png")
    assert (
        np.abs(next(Video(tmp_path).iterate_frames()).to_gray((416, 2)).astype(int) - 85).max() < 25
    )


def test_threads_may_convert_one_frame_and_change_their_copies(get_variant):
    for name in ("bt709.mp4", "alpha.mov"):
        frame = next(Video(get_variant(name)).iterate_frames())
        expected = frame.to_rgb()

        def convert(_, frame=frame, expected=expected):
            image = frame.to_rgb()
            is_equal = np.array_equal(image, expected)
            image[:] = frame.to_gray()[..., None]
            return is_equal

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(convert, range(100)))


@pytest.mark.parametrize(
    "name",
    [
        "clip.mp4",
        "edit.mp4",
        "vfr.mp4",
        "copy.mkv",
        "open-gop.ts",
        "hevc.mp4",
        "raw.h264",
        "b-frames.avi",
        "mjpeg.avi",
        "vp9.webm",
        "damaged.mp4",
        "joined.ts",
    ],
)
def test_a_frame_range_equals_that_slice_of_a_full_read(get_variant, name):
    used = Video(get_variant(name))
    whole = snapshot_frames(used.iterate_frames())
    for video in (Video(get_variant(name)), used, pickle.loads(pickle.dumps(used))):
        for start, stop in [(33, 43), (40, None), (len(whole) - 1, 500), (500, None), (5, 5)]:
            assert snapshot_frames(video.iterate_frames(start, stop)) == whole[start:stop]
    assert Video(get_variant(name)).read_times().tolist() == [time for _, time, _ in whole]


def test_seeking_and_timing_decode_little(get_variant, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        file, "Frame", lambda *parts, real=file.Frame: decoded.append(parts) or real(*parts)
    )
    video = Video(get_variant("clip.mp4"))
    assert len(video.read_times()) == 60 and next(video.iterate_frames(45)).index == 45
    assert len(decoded) == 6


def test_damaged_packets_are_skipped_and_later_frames_keep_their_times(get_variant):
    video = Video(get_variant("damaged.mp4"))
    frames = list(video.iterate_frames())
    assert [frame.index for frame in frames] == list(range(57))
    assert frames[-1].time == pytest.approx(59 / 25)
    assert [frames[index].is_corrupt for index in (10, 30, 45)] == [False, True, False]
    list(video.iterate_frames())
    assert (
        "damaged.mp4: the video is damaged: 3 frames could not be decoded"
        in video.decode_error_message
    )


@pytest.mark.parametrize("name", ["bad-start.mp4", "bad-start.mkv"])
def test_a_corrupt_first_iframe_is_a_decode_error(get_variant, name):
    video = Video(get_variant(name))
    assert len(list(video.iterate_frames())) == 40
    assert "20 frames could not be decoded, from about 0:00.0" in video.decode_error_message


def test_a_broadcast_joined_late_is_no_decode_error(get_variant, tmp_path):
    (tmp_path / "late.ts").write_bytes(get_variant("copy.ts").read_bytes()[188 * 20 + 7 :])
    video = Video(tmp_path / "late.ts")
    assert len(list(video.iterate_frames())) == 40 and video.decode_error_message is None


@pytest.mark.parametrize("name", ["unclosed.avi", "raw.h264"])
def test_a_length_that_the_header_lacks_is_counted(get_variant, name):
    assert Video(get_variant(name)).info.frame_count == 60


@pytest.mark.parametrize("name", ["fast.mp4", "copy.mkv", "mjpeg.avi", "copy.flv", "vp9.webm"])
def test_a_truncated_file_yields_its_first_frames_and_an_error(get_variant, tmp_path, name):
    data = get_variant(name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    video = Video(tmp_path / name)
    assert 10 < len(list(video.iterate_frames())) < 55
    assert "cut short" in video.decode_error_message


@pytest.mark.parametrize("name", ["fast.mp4", "copy.mkv", "hevc.mp4", "mjpeg.avi", "vp9.webm"])
def test_no_frame_is_lost_without_an_error(get_variant, tmp_path, name):
    for seed in range(6):
        rng, data = random.Random(seed), bytearray(get_variant(name).read_bytes())
        offset = rng.randrange(len(data) // 4, len(data) // 2)
        data[offset : offset + 600] = rng.randbytes(600)
        (tmp_path / name).write_bytes(data)
        video = Video(tmp_path / name)
        times = [frame.time for frame in video.iterate_frames()]
        assert len(times) == 60 or video.decode_error_message
        assert [frame.time for frame in Video(tmp_path / name).iterate_frames(45)] == times[45:]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.mp4", None, "No such file"),
        ("empty.mp4", "", "empty"),
        ("notes.txt", "Some words.\n" * 100, "not a video"),
        (
            "list.m3u8",
            "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\ncopy.ts\n#EXT-X-ENDLIST\n",
            "not a video",
        ),
        ("list.mp4", "ffconcat version 1.0\nfile copy.ts\n", "not a video"),
    ],
)
def test_non_video_files_are_refused(get_variant, tmp_path, name, content, cause):
    shutil.copy(get_variant("copy.ts"), tmp_path)
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(TubeletError, match=f"{name}: .*{cause}"):
        Video(tmp_path / name)


def test_audio_only_files_a_lost_index_and_oversized_frames_are_refused(get_variant, tmp_path):
    for name in ("song.m4a", "audio.mp4"):
        with pytest.raises(TubeletError, match="holds no video"):
            Video(get_variant(name))
    (tmp_path / "cut.mp4").write_bytes(get_variant("clip.mp4").read_bytes()[:9000])
    with pytest.raises(TubeletError, match="too damaged"):
        Video(tmp_path / "cut.mp4")
    run_ffmpeg(
        "-f", "lavfi", "-i", "color=s=17000x16:d=0.04", "-c:v", "ffv1", tmp_path / "wide.mkv"
    )
    Image.new("L", (17000, 2)).save(tmp_path / "1.png")
    for path in (tmp_path / "wide.mkv", tmp_path):
        with pytest.raises(TubeletError, match="the limit is 16384"):
            Video(path)


@pytest.mark.parametrize("name", ["12:30.mp4", "cam:1 видео 動画.mp4", "-a 100%d.mp4"])
def test_a_name_is_always_a_local_file(get_variant, tmp_path, monkeypatch, name):
    shutil.copy(get_variant("one.mp4"), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(list(Video(name).iterate_frames())) == 1


def test_an_image_directory(tmp_path):
    for number in range(1, 13):
        image = Image.new("RGB", (32, 16), (20 * number, 0, 0))
        image.paste("white", (0, 0, 8, 8))
        tags = Image.Exif()
        tags.get_ifd(0x8769)[0x9003] = "2024:05:06 07:08:09"
        if number == 2:
            image, tags[274] = image.rotate(90, expand=True), 6
        image.save(tmp_path / f"img{number}.{'JPG' if number % 2 else 'png'}", exif=tags)
    for other_name in (".DS_Store", "._img1.jpg", "Thumbs.db"):
        (tmp_path / other_name).touch()
    video = Video(tmp_path, fps=5)
    frames = list(video.iterate_frames())
    assert [round(frame.to_rgb()[-1, -1, 0] / 20) for frame in frames] == list(range(1, 13))
    assert all(frame.to_gray()[2, 2] > 240 for frame in frames)
    assert (frames[10].time, Video(tmp_path).info.fps, video.decode_error_message) == (2, 25, None)
    assert video.info.recorded == "2024-05-06T07:08:09"

    (tmp_path / "img3.JPG").write_bytes(b"broken")
    Image.fromarray(np.full((8, 16), 0x8000, np.uint16)).save(tmp_path / "img4.png")
    video = Video(tmp_path)
    broken, deep = video.iterate_frames(2, 4)
    assert not broken.to_rgb().any() and "1 frame could not" in video.decode_error_message
    assert np.array_equal(deep.to_rgb(), np.full((16, 32, 3), 128))


def test_parse_position():
    seconds = {"90": 90, "90.5s": 90.5, "1:30": 90, "1:02:03.5": 3723.5, " .5 ": 0.5, 2: 2}
    assert {text: parse_position(text).value for text in seconds} == seconds
    assert parse_position("2250f") == parse_position("2250 frames") == (2250, True)
    for text in ("", "-1", "1:75", "1,5", "1.5f", "nan", "soon", -1.0, float("inf")):
        with pytest.raises(TubeletError, match="mm:ss"):
            parse_position(text)


def test_frame_ranges_follow_the_files_own_times(get_variant):
    video = Video(get_variant("vfr.mp4"))
    assert video.resolve_frame_range() == (0, None)
    assert video.resolve_frame_range("0:01", "2") == (25, 42)
    assert video.resolve_frame_range("7f", 99) == (7, 44)
    with pytest.raises(TubeletError, match="after the video's last frame"):
        video.resolve_frame_range("44f")
    with pytest.raises(TubeletError, match="no frame lies between"):
        video.resolve_frame_range(1.65, 1.7)


def test_the_recording_time(get_variant):
    assert Video(get_variant("tagged.mov")).info.recorded == "2024-05-06T07:08:09+00:00"
    assert Video(get_variant("clip.mp4")).info.recorded == ""


def test_the_fingerprint_notices_an_edit_that_keeps_the_size_and_date(get_variant, tmp_path):
    path = shutil.copy(get_variant("clip.mp4"), tmp_path / "clip.mp4")
    before, stat = Video(path).fingerprint, path.stat()
    assert Video(path).fingerprint == before
    data = bytearray(path.read_bytes())
    data[9000] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Video(path).fingerprint != before


def test_chmod_keeps_the_fingerprint(get_variant, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.png")
    clip = shutil.copy(get_variant("clip.mp4"), tmp_path / "clip.mp4")
    for path, member in ((clip, clip), (tmp_path, tmp_path / "1.png")):
        expected = Video(path).fingerprint
        member.chmod(0o400)
        assert Video(path).fingerprint == expected


def test_the_fingerprint_covers_every_byte_up_to_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "_BLOCK_BYTES", 4)
    monkeypatch.setattr(fingerprint, "_BLOCK_COUNT", 5)
    files = [tmp_path / name for name in "abc"]

    def count_distinct_fingerprints(sizes):
        digests = set()
        for changed_index in range(sum(sizes) + 1):  # the last index changes no byte
            data = iter(index == changed_index for index in range(sum(sizes)))
            for path, size in zip(files, sizes, strict=True):
                path.write_bytes(bytes(next(data) for _ in range(size)))
                os.utime(path, (0, 0))
            digests.add(fingerprint.compute_fingerprint(files, None))
        return len(digests)

    assert count_distinct_fingerprints([7, 0, 12]) == 1 + 19
    assert count_distinct_fingerprints([7, 30, 12]) == 1 + 5 * 4


@pytest.mark.parametrize(
    ("size", "center_offset", "region"),
    [((80, 60), (10, -4), np.s_[14:74, 50:130]), ((81, 61), (0, 0), np.s_[17:78, 39:120])],
)
def test_the_container_crop_is_applied(get_variant, tmp_path, size, center_offset, region):
    path = write_cropped_copy(get_variant("clip.mp4"), tmp_path / "crop.mp4", size, center_offset)
    shown = Video(path)
    assert (shown.info.width, shown.info.height) == size
    pairs = zip(
        shown.iterate_frames(45), Video(get_variant("clip.mp4")).iterate_frames(45), strict=True
    )
    for cropped, whole in pairs:
        assert np.array_equal(cropped.to_gray(), whole.to_gray()[region])
        assert np.abs(cropped.to_rgb().astype(int) - whole.to_rgb()[region]).mean() < 3


def test_the_crop_precedes_rotation_and_reaches_output_videos(get_variant, tmp_path):
    rotated = write_rotated_copy(get_variant("clip.mp4"), tmp_path / "rotated.mp4", 90)
    path = write_cropped_copy(rotated, tmp_path / "crop.mp4", (80, 60), (10, -4))
    tubelet.render(path, tubelet.Tubelets.empty(), tmp_path / "output.mp4")
    expected = np.rot90(read_images(get_variant("clip.mp4"))[:, 14:74, 50:130], axes=(1, 2))
    assert np.abs(read_images(tmp_path / "output.mp4") - expected).mean() < 5


@pytest.mark.parametrize("name", ["15fps.h264", "15fps.h265", "15fps.m2v"])
def test_a_raw_stream_runs_at_its_stated_rate(get_variant, name):
    video = Video(get_variant(name))
    assert video.info.fps == 15 and video.read_times()[29] == pytest.approx(29 / 15)


def test_fps_has_its_effect_or_is_refused(get_variant):
    assert Video(get_variant("raw.mjpeg"), fps=10).read_times() == pytest.approx(np.arange(60) / 10)
    assert Video(get_variant("clip.mp4"), fps=25).info.fps == 25
    with pytest.raises(TubeletError, match="fps is 10, but the file has its own timestamps"):
        tubelet.track(get_variant("clip.mp4"), fps=10)


@pytest.mark.parametrize("pause", [40, 3 * 3600])
def test_a_recording_pause_is_kept(get_variant, tmp_path, pause):
    later = write_shifted_copy(get_variant("copy.ts"), tmp_path / "later.ts", lambda _: pause)
    first = write_shifted_copy(get_variant("copy.ts"), tmp_path / "first.ts", lambda _: 0)
    (tmp_path / "pause.ts").write_bytes(first.read_bytes() + later.read_bytes())
    video, expected = (
        Video(tmp_path / "pause.ts"),
        [*CONSTANT_RATE_TIMES, *(CONSTANT_RATE_TIMES + pause)],
    )
    assert video.read_times() == pytest.approx(expected, abs=1e-3)
    assert [frame.time for frame in video.iterate_frames(85)] == pytest.approx(
        expected[85:], abs=1e-3
    )
    write_video(Video(video.path), tmp_path / "output.mp4")
    assert Video(tmp_path / "output.mp4").read_times() == pytest.approx(expected, abs=1e-3)
    assert find_beep_times(tmp_path / "output.mp4") == pytest.approx([1, 1 + pause], abs=0.05)
    assert video.decode_error_message is None


def test_a_long_pause_is_not_filled_with_encoded_silence(get_variant, tmp_path):
    run_ffmpeg(
        "-i", get_variant("clip.mp4"), "-c:v", "mjpeg", "-c:a", "pcm_s16le", tmp_path / "pcm.mkv"
    )
    path = write_shifted_copy(
        tmp_path / "pcm.mkv", tmp_path / "pause.mkv", lambda t: 900 * (t > 0.5)
    )
    write_video(Video(path), tmp_path / "output.mp4")
    assert find_beep_times(tmp_path / "output.mp4") == pytest.approx([901], abs=0.05)
    with av.open(tmp_path / "output.mp4") as output:
        assert output.streams.audio[0].frames < 200


def test_a_clock_reset_that_looks_like_a_wraparound_is_no_pause(get_variant, tmp_path):
    later = write_shifted_copy(get_variant("copy.ts"), tmp_path / "later.ts", lambda _: 1000)
    (tmp_path / "reset.ts").write_bytes(later.read_bytes() + get_variant("copy.ts").read_bytes())
    assert Video(tmp_path / "reset.ts").read_times() == pytest.approx(np.arange(120) / 25)


def test_one_corrupt_timestamp_is_no_pause(get_variant, tmp_path):
    run_ffmpeg(
        "-i", get_variant("clip.mp4"), "-an", "-c:v", "libx264", "-bf", 0, tmp_path / "clip.ts"
    )
    data = bytearray((tmp_path / "clip.ts").read_bytes())
    headers = [match.start() for match in re.finditer(b"\0\0\1\xe0", data)]
    data[headers[30] + 10] ^= 0x20  # a high bit of the PES header's timestamp
    (tmp_path / "clip.ts").write_bytes(data)
    assert Video(tmp_path / "clip.ts").read_times() == pytest.approx(CONSTANT_RATE_TIMES)
