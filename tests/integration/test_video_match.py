"""Every command makes the same check that tracks belong to its video."""

import av
import numpy as np
import pytest
from PIL import Image

import tubelet
from tubelet import TubeletError, Tubelets, VideoInfo
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.video.file import VideoFile
from tubelet.video.reader import Video

FRAME_COUNT = 20


def write_video(path, timestamps):
    """A 64 x 48 MPEG-4 video, with `timestamps` in units of 1/25 s."""
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=64, height=48)
        for pts in timestamps:
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 128, np.uint8), "rgb24")
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_tracks(frame_count=FRAME_COUNT, fps=25, offset=0, **columns):
    frame = np.arange(frame_count)
    box = np.tile([10, 10, 30, 40], (frame_count, 1)) + offset
    return Tubelets(box=box, frame=frame, time=frame / fps if fps else None, **columns)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("v.mp4", range(FRAME_COUNT))
    (tmp_path / "images").mkdir()
    for number in range(1, FRAME_COUNT + 1):
        Image.new("RGB", (64, 48), "grey").save(f"images/{number}.jpg")


COMMANDS = [
    "convert TRACKS --video v.mp4 -o out.csv",
    "render v.mp4 TRACKS -o out.mp4",
    "summary TRACKS --video v.mp4 -o out.csv",
    "review v.mp4 TRACKS -o out.html",
    "redact v.mp4 --tracks TRACKS --no-detect -o out.mp4",
    "link TRACKS --video v.mp4 -o out.csv",
    "follow v.mp4 --tracks TRACKS --id 1 -o out.csv",
]
MISMATCHES = {
    "rate.csv": (make_tracks(fps=120), "frame 19 is at 0.158 s, but at 0.760 s"),
    "longer.csv": (make_tracks(FRAME_COUNT + 1), "has only 20 frames"),
    "larger.csv": (make_tracks(offset=100), "20 of 20 boxes are outside"),
    "size.parquet": (make_tracks(video=VideoInfo(32, 24)), "a video of 32 x 24"),
    "shorter.parquet": (
        make_tracks(10, video=VideoInfo(64, 48, 25, 10, "other.mp4")),
        "a video of 10 frames",
    ),
    "rate.json": (make_tracks(fps=0, video=VideoInfo(64, 48, 120)), "a video of 120 fps"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_tracks_of_another_video_are_refused(cli, tmp_path, command):
    for name, (tracks, cause) in MISMATCHES.items():
        tubelet.save(tracks, name)
        status, _, message = cli(*command.replace("TRACKS", name).split())
        assert status == 1 and cause in message
        assert not list(tmp_path.glob("out.*"))


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.parquet"])
def test_stored_times_set_the_rate_of_an_image_directory(cli, name):
    tracks = make_tracks(fps=10)
    tubelet.save(tracks, name)
    assert tubelet.convert(name, "out.csv", video="images").time == pytest.approx(tracks.time)
    assert tubelet.summary(name, "images").videos["duration_s"] == [2]
    assert cli("render", "images", name, "-o", "render.mp4")[0] == 0
    assert cli("redact", "images", "--tracks", name, "--no-detect", "-o", "redact.mp4")[0] == 0
    for output in ("render.mp4", "redact.mp4"):
        assert Video(output).read_times() == pytest.approx(tracks.time, abs=1e-3)


def test_irregular_stored_times_change_only_with_explicit_fps():
    tracks = make_tracks().replace(time=np.arange(FRAME_COUNT) ** 2)
    tubelet.save(tracks, "in.csv")
    assert tubelet.convert("in.csv", "out.csv", video="images").time == pytest.approx(tracks.time)
    retimed = tubelet.convert("in.csv", "out.csv", video="images", fps=5)
    assert retimed.time == pytest.approx(tracks.frame / 5)


def test_times_rounded_to_tenths_match_without_decoding(monkeypatch):
    tracks, video = make_tracks(), Video("v.mp4")
    monkeypatch.delattr(VideoFile, "iterate_frames")
    matched, _ = match_tracks_to_video(tracks.replace(time=tracks.time.round(1)), video)
    assert matched.time == pytest.approx(tracks.time)


def test_times_that_omit_a_recording_pause_match():
    write_video("pause.mkv", [*range(10), *range(1010, 1020)])
    assert tubelet.summary(make_tracks(), "pause.mkv").tracks["last_s"] == pytest.approx([40.76])


def test_a_variable_rate_video_refuses_constant_rate_times():
    write_video("variable.mkv", [*range(10), *range(10, 40, 3)])
    with pytest.raises(TubeletError, match="made for another video"):
        tubelet.summary(make_tracks(), "variable.mkv")


@pytest.mark.parametrize("flags", [[], ["--video", "v.mp4"]])
def test_summary_refuses_an_fps_without_effect(cli, flags):
    tubelet.save(make_tracks(), "in.csv")
    assert cli("summary", "in.csv", "--fps", 25, *flags)[0] == 0
    status, _, message = cli("summary", "in.csv", "--fps", 10, *flags)
    assert status == 1 and "fps is 10" in message


def test_summary_never_overwrites_an_image_that_it_reads(cli, tmp_path):
    tubelet.save(make_tracks(), "in.csv")
    original = (tmp_path / "images/2.jpg").read_bytes()
    status, _, message = cli("summary", "in.csv", "--video", "images", "--plot", "images/2.jpg")
    assert status == 1 and "would replace an input" in message
    with pytest.raises(TubeletError, match="would replace an input"):
        tubelet.summary("in.csv", "images").plot("images/2.jpg")
    assert cli("summary", "in.csv", "-o", "in.csv")[0] == 1
    assert (tmp_path / "images/2.jpg").read_bytes() == original
