"""Flashes, recording pauses and small changes in the scan."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from support.synthetic_detections import list_frame_ranges
from support.synthetic_videos import (
    SquareDetector,
    draw_squares,
    encode_video,
    make_texture,
    write_images,
)

import tubelet
from tubelet.pipelines import chunks
from tubelet.video.file import VideoFile
from tubelet.video.reader import Video


def draw_motion(frame_count):
    return [
        draw_squares([("red", 20 + 3 * k, 60), ("blue", 260 - k, 150)]) for k in range(frame_count)
    ]


def encode_timed_video(path, images, times):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "18", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(25 * time), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


# Frame 24 is a regular keyframe, and the boundary between two chunks.
@pytest.mark.parametrize(
    ("start", "stop", "level"),
    [(17, 18, 255), (24, 25, 0), (22, 27, 255), (15, 30, 0), (30, 32, None)],
)
def test_an_interruption_is_not_a_shot_boundary(tmp_path, monkeypatch, start, stop, level):
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 24)
    images = draw_motion(50)
    replacement = draw_squares([], backdrop=1) if level is None else np.full_like(images[0], level)
    images[start:stop] = [replacement] * (stop - start)
    tracks = tubelet.track(encode_video(tmp_path / "flash.mp4", images), model=SquareDetector())
    assert list_frame_ranges(tracks) == [(0, 49), (0, 49)]


def test_an_unreadable_image_is_not_a_shot_boundary(tmp_path):
    directory = write_images(tmp_path / "images", draw_motion(20))
    (directory / "0009.png").write_bytes(b"truncated")
    with pytest.raises(tubelet.DamagedVideoError) as error:
        tubelet.track(directory, model=SquareDetector(), fps=5)
    assert list_frame_ranges(error.value.result) == [(0, 19), (0, 19)]


def test_a_black_frame_between_two_shots_is_a_boundary(tmp_path):
    images = [draw_squares([("red", 50 + k, 60)], backdrop=int(k > 20)) for k in range(40)]
    images[20] *= 0
    video = encode_video(tmp_path / "cut.mp4", images)
    tracks = tubelet.track(video, model=SquareDetector(), max_gap=0)  # no re-identification
    assert list_frame_ranges(tracks) == [(0, 19), (21, 39)]


def test_no_track_crosses_a_recording_pause(tmp_path):
    times = np.arange(40) / 25 + 40 * (np.arange(40) >= 17)
    video = encode_timed_video(tmp_path / "pause.mkv", draw_motion(40), times)
    tracks = tubelet.track(video, model=SquareDetector(), max_gap=4)
    assert list_frame_ranges(tracks) == [(0, 16), (0, 16), (17, 39), (17, 39)]


def test_a_time_lapse_has_no_pauses(tmp_path):
    directory = write_images(tmp_path / "images", draw_motion(12))
    assert list_frame_ranges(tubelet.track(directory, model=SquareDetector(), fps=0.1)) == [
        (0, 11),
        (0, 11),
    ]


# The second color has the background's luma. Frames 14 to 21 lie between two regular keyframes.
@pytest.mark.parametrize(
    ("color", "start", "stop"), [((250, 0, 0), 14, 37), ((250, 60, 10), 14, 22)]
)
def test_a_small_object_in_a_static_1080p_video_is_tracked(tmp_path, color, start, stop):
    def detect_red(image):
        x, y, width, height = cv2.boundingRect(cv2.inRange(image, (150, 0, 0), (255, 100, 100)))
        return [[x, y, x + width, y + height, 0.95, "red"]] if width else []

    background = np.full((1080, 1920, 3), 111, np.uint8)
    occupied = background.copy()
    occupied[500:510, 910:916] = color
    images = [occupied if start <= k < stop else background for k in range(37)]
    video = encode_timed_video(tmp_path / "small.mp4", images, np.arange(37) / 25)
    tracks = tubelet.track(video, model=detect_red)
    assert set(tracks.id) == {1}
    assert len(set(tracks.frame) & set(range(start, stop))) >= (stop - start) / 2


def test_sensor_noise_does_not_trigger_the_detector(tmp_path):
    rng, background = np.random.default_rng(0), np.dstack([make_texture(0)] * 3)
    noise = rng.normal(0, 4, (50, *background.shape[:2], 1))
    detector = SquareDetector()
    video = encode_video(tmp_path / "noise.mp4", (background + noise).clip(0, 255).astype(np.uint8))
    tubelet.track(video, model=detector)
    assert detector.calls == 1


@pytest.mark.parametrize(("first", "stop"), [(91, 104), (123, 127), (119, 200)])
def test_skipping_the_frames_of_a_static_stretch_changes_no_track(
    tmp_path, monkeypatch, first, stop
):
    frames = (draw_squares([("red", k - 80, 90)] * (first <= k < stop)) for k in range(200))
    video = encode_video(
        tmp_path / "static.mp4", frames, preset="veryfast", g="20", b_strategy="0", sc_threshold="0"
    )
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 75)
    create_frame, decoded = VideoFile._create_frame, set()

    def record_frame(self, index, *args):
        decoded.add(index)
        return create_frame(self, index, *args)

    monkeypatch.setattr(VideoFile, "_create_frame", record_frame)
    tracks = tubelet.track(video, model=SquareDetector())
    assert decoded >= set(range(first, stop))
    assert len(decoded & set(range(21, 75))) < 30
    monkeypatch.setattr(Video, "can_skip_frames", False)
    expected = tubelet.track(video, model=SquareDetector())
    assert len(expected)
    assert tracks.frame.tolist() == expected.frame.tolist()
    np.testing.assert_allclose(tracks.box, expected.box, atol=0.5)
    assert tracks.video.frame_count == 200


def test_an_interval_in_which_flow_loses_an_object_is_bisected():
    images = [
        draw_squares([("red", 20 + k, 20), ("red", 150 + 8 * (k > 18), 100)]) for k in range(37)
    ]
    for k in range(13, 24):  # a texture that changes on every frame defeats optical flow
        x, texture = 150 + 8 * (k > 18), make_texture(k, 40, 40)[..., None]
        images[k][100:140, x : x + 40] = texture // 2 + np.uint8([125, 0, 0])
    tracks = tubelet.track(images, model=SquareDetector())
    assert 18 in tracks.frame[tracks.source == tubelet.Source.DETECTED]
    assert list_frame_ranges(tracks) == [(0, 36), (0, 36)]
