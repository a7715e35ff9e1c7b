import csv
import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.samples import BIKES, CARPHONE
from support.synthetic_videos import SIDE, SquareDetector, draw_squares, encode_video

import tubelet
from tubelet import Source
from tubelet.detection.detr import DetrDetector
from tubelet.pipelines import chunks, keyframe_tracking

HEADER = "frame,time,id,label,score,x1,y1,x2,y2,source,link"


def get_curved_position(k):
    """A path that straight lines between keyframes would miss by several pixels."""
    return 20 + 2 * k, 100 + 25 * np.sin(k / 4)


@pytest.fixture(scope="module")
def curved_video(tmp_path_factory):
    frames = (
        draw_squares([("red", *get_curved_position(k)), ("blue", 260 - k, 10)]) for k in range(100)
    )
    return encode_video(tmp_path_factory.mktemp("video") / "curved_video.mp4", frames)


@pytest.fixture
def checkpoint_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 24)
    return tmp_path / "cache" / "work"


def assert_tracks_equal(a, b):
    for name, values in a.columns.items():
        np.testing.assert_array_equal(values, b.columns[name], err_msg=name)


def test_boxes_follow_the_motion_between_few_keyframes(curved_video):
    detector = SquareDetector()
    tracks = tubelet.track(curved_video, model=detector)
    red = tracks[tracks.label == "red"]
    assert detector.calls <= 25
    assert len(set(tracks.id)) == 2
    assert red.frame.tolist() == list(range(100))
    np.testing.assert_allclose(red.time, red.frame / 25)
    np.testing.assert_allclose(red.box[:, :2], [get_curved_position(k) for k in range(100)], atol=3)
    assert set(red.source) == {Source.DETECTED, Source.TRACKED}


@pytest.mark.parametrize(("red", "blue"), [(0.5, 0.1), (0.8, 0.15), (0.999, 0.7)])
def test_an_underconfident_or_overconfident_detector_needs_no_threshold(curved_video, red, blue):
    def detect(image):
        detections = SquareDetector().detect(image)
        return detections.replace(score=np.where(detections.label == "red", red, blue))

    assert set(tubelet.track(curved_video, model=detect).label) == {"red"}


def test_the_same_input_gives_the_same_output(curved_video):
    assert_tracks_equal(*(tubelet.track(curved_video, model=SquareDetector()) for _ in range(2)))


def test_classes_are_chosen_in_any_letter_case(curved_video):
    assert set(tubelet.track(curved_video, model=SquareDetector(), classes=["BLUE"]).label) == {
        "blue"
    }


def test_a_frame_range_keeps_the_indices_and_times_of_the_whole(curved_video):
    tracks = tubelet.track(curved_video, model=SquareDetector(), start=1, end="60f")
    assert (tracks.frame.min(), tracks.frame.max()) == (25, 59)
    np.testing.assert_allclose(tracks.time, tracks.frame / 25)


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize("first", [97, 100, 103, 106])
def test_a_static_video_costs_few_calls_yet_a_half_second_object_is_found(tmp_path, first, preset):
    visible_frames = range(first, first + 13)
    frames = (
        draw_squares([("red", 4 * (k - first), 90)] * (k in visible_frames)) for k in range(200)
    )
    detector = SquareDetector()
    tracks = tubelet.track(
        encode_video(tmp_path / "trap.mp4", frames), model=detector, preset=preset
    )
    assert detector.calls <= 12
    assert len(set(tracks.id)) == 1
    assert len(set(tracks.frame) ^ set(visible_frames)) <= 5


def test_a_stationary_object_keeps_its_track(tmp_path):
    video = encode_video(tmp_path / "rest.mp4", [draw_squares([("red", 50, 60)])] * 150)
    tracks = tubelet.track(video, model=SquareDetector())
    assert (len(tracks), set(tracks.id)) == (150, {1})
    np.testing.assert_allclose(tracks.box, [[50, 60, 50 + SIDE, 60 + SIDE]] * 150, atol=1)


@pytest.mark.parametrize("fps", [25, 60])
def test_no_track_crosses_a_cut(tmp_path, fps):
    frames = (draw_squares([("red", 50 + k, 60)], backdrop=int(k >= 37)) for k in range(70))
    video = encode_video(tmp_path / "cut.mp4", frames, fps)
    tracks = tubelet.track(video, model=SquareDetector(), max_gap=0)  # no re-identification
    assert [track.frame.tolist() for _, track in tracks.by_track()] == [
        list(range(37)),
        list(range(37, 70)),
    ]


def test_repeated_frames_break_no_track(tmp_path):
    frames = (draw_squares([("red", 10 + 15 * (k // 5), 60)]) for k in range(75))
    tracks = tubelet.track(encode_video(tmp_path / "repeats.mp4", frames), model=SquareDetector())
    assert (len(tracks), set(tracks.id)) == (75, {1})


def test_an_object_keeps_its_id_while_occluded(tmp_path):
    frames = (draw_squares([("red", 10 + 2 * k, 60)] * (not 40 <= k < 65)) for k in range(110))
    tracks = tubelet.track(encode_video(tmp_path / "hidden.mp4", frames), model=SquareDetector())
    assert (len(tracks), set(tracks.id)) == (110, {1})
    assert tracks.source[52] == Source.INTERPOLATED


def test_one_frame_is_enough(tmp_path):
    video = encode_video(tmp_path / "one.mp4", [draw_squares([("red", 50, 60)])])
    assert tubelet.track(video, model=SquareDetector()).frame.tolist() == [0]


def test_an_interrupted_run_resumes_and_gives_the_same_result(curved_video, checkpoint_directory):
    whole, resumed = SquareDetector(), SquareDetector("squares")
    expected = tubelet.track(curved_video, model=whole)
    assert (len(expected), len(set(expected.id))) == (200, 2)
    with pytest.raises(KeyboardInterrupt):
        tubelet.track(curved_video, model=SquareDetector("squares", fail_after=whole.calls - 3))
    assert_tracks_equal(tubelet.track(curved_video, model=resumed), expected)
    assert resumed.calls < whole.calls / 2
    assert not any(checkpoint_directory.iterdir())


def test_concurrent_chunks_give_the_result_of_one_core(tmp_path, checkpoint_directory, monkeypatch):
    frames = (draw_squares([("red", *get_curved_position(k))]) for k in range(100))
    video = encode_video(tmp_path / "seekable.mp4", frames, g="10")

    class OverlapDetector(SquareDetector):
        def detect(self, image):
            if next(call_indices) < 2:
                barrier.wait(timeout=30)  # only two chunks can meet here
            return super().detect(image)

    barrier, call_indices = threading.Barrier(2), itertools.count()
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    expected = tubelet.track(video, model=SquareDetector())
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    tracks = tubelet.track(video, model=OverlapDetector("squares"))
    assert_tracks_equal(tracks, expected)
    assert (len(tracks), tracks.video.frame_count) == (100, 100)


def test_the_detector_still_works_after_a_long_video_unloads_it(monkeypatch):
    monkeypatch.setattr(keyframe_tracking, "MIN_UNLOADING_CHUNK_COUNT", 1)
    detector = DetrDetector()
    first, second = (tubelet.track(CARPHONE, model=detector, end="1f") for _ in range(2))
    assert "person" in first.label
    assert_tracks_equal(first, second)


def test_a_batch_gives_the_real_detectors_result_for_each_video_alone(tmp_path):
    tubelet.track_many([CARPHONE, BIKES], tmp_path, end=1)
    tubelet.track(BIKES, tmp_path / "alone.csv", end=1)
    assert (tmp_path / "bikes.csv").read_text() == (tmp_path / "alone.csv").read_text()


@pytest.mark.parametrize(("fingerprint", "stride"), [("other", 0.34), ("squares", 0.3)])
def test_checkpoint_is_not_used_for_another_model_or_setting(
    curved_video, checkpoint_directory, fingerprint, stride
):
    with pytest.raises(KeyboardInterrupt):
        tubelet.track(curved_video, model=SquareDetector("squares", fail_after=10), stride=0.34)
    fresh, changed = SquareDetector(), SquareDetector(fingerprint)
    for detector in (fresh, changed):
        tubelet.track(curved_video, model=detector, stride=stride)
    assert changed.calls == fresh.calls


def test_the_real_detector_follows_a_man_through_a_video(cli, tmp_path):
    output = tmp_path / "tracks.csv"
    output.write_text("an earlier result")
    status, out, _ = cli("track", CARPHONE, "-o", output, "--classes", "person")
    assert status == 0
    assert "1 person" in out
    assert output.read_text().splitlines()[0] == HEADER
    rows = list(csv.DictReader(output.open()))
    assert [int(row["frame"]) for row in rows] == list(range(120))
    assert all(float(row["x1"]) < 88 < float(row["x2"]) for row in rows)


def test_real_shots_are_tracked_apart_and_rendered(cli, tmp_path):
    output, drawn = tmp_path / "tracks.csv", tmp_path / "tracks.mp4"
    frame_range = ["--start", "20f", "--end", "90f"]
    assert (
        cli("track", BIKES, "-o", output, "--preset", "fast", "--render", drawn, *frame_range)[0]
        == 0
    )
    tracks = tubelet.load(output)
    assert "car" in set(tracks.label)
    for _, track in tracks.by_track():
        assert len(set(np.searchsorted([30, 76], track.frame, side="right"))) == 1
    assert drawn.stat().st_size > 10_000


def test_nothing_found_is_a_header_and_a_message(cli, tmp_path):
    video = encode_video(tmp_path / "gray.mp4", [np.full((240, 320, 3), 128, np.uint8)] * 5)
    status, out, _ = cli("track", video, "-o", tmp_path / "tracks.csv")
    assert (status, (tmp_path / "tracks.csv").read_text().strip()) == (0, HEADER)
    assert "no objects" in out


def test_decode_error_keeps_what_was_decoded_and_has_its_own_status(cli, tmp_path):
    video, output = tmp_path / "cut.mp4", tmp_path / "tracks.csv"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", CARPHONE, "-c", "copy", "-movflags", "faststart", video],
        check=True,
    )
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 3])
    status, _, err = cli("track", video, "-o", output, "--preset", "fast")
    assert status == 3
    assert "cut.mp4" in err
    assert "damaged" in err
    assert 10 < tubelet.load(output).frame.max() < 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4", "-o", "out.csv"], "missing.mp4"),
        (["empty.mp4", "-o", "out.csv"], "empty.mp4"),
        (["notes.mp4", "-o", "out.csv"], "notes.mp4"),
        (["clip.mp4", "-o", "nowhere/out.csv"], "nowhere/out.csv"),
        (["clip.mp4", "-o", "clip.mp4", "--to", "csv"], "replace an input"),
        (["clip.mp4", "-o", "out.csv", "--render", "clip.mp4"], "replace an input"),
        (["clip.mp4", "-o", "out.csv", "--classes", "persn"], "the nearest is 'person'"),
        (["clip.mp4", "-o", "out.csv", "--min-score", "50"], "at most 1"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    cli, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    files = {"clip.mp4": CARPHONE.read_bytes(), "empty.mp4": b"", "notes.mp4": b"not a video"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    status, _, err = cli("track", *arguments, "--device", "cpu")
    assert (status, len(err.splitlines())) == (1, 1)
    assert message in err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_first_run_without_the_network_says_so(tmp_path, monkeypatch):
    for name, value in (("TUBELET_CACHE", tmp_path), ("HF_HOME", tmp_path), ("HF_HUB_OFFLINE", 1)):
        monkeypatch.setenv(name, str(value))
    command = [sys.executable, "-m", "tubelet", "track", CARPHONE, "-o", tmp_path / "out.csv"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert "Traceback" not in run.stderr
    assert "needs the network" in run.stderr.splitlines()[-1]
