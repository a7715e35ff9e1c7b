import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image
from support.synthetic_models import find_red, write_ball_video, write_red_finder
from support.video_variants import run_ffmpeg

import tubelet
from tubelet.api.track_many import track_many
from tubelet.detection.onnx import detector


@pytest.fixture
def track(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    write_red_finder("m.onnx")
    return lambda *arguments: cli("track", *arguments, "--model", "m.onnx")


def write_videos(*names):
    """Each is a frame longer than the one before, so that its result shows whose it is."""
    for index, name in enumerate(names):
        write_ball_video(Path(name), 20 + index)


def count_result_rows(directory="out"):
    files = Path(directory).rglob("*.csv")
    return {item.relative_to(directory).as_posix(): len(tubelet.load(item)) for item in files}


def test_a_directory_is_tracked_with_one_model_and_mirrored(track, monkeypatch):
    write_videos("in/a.mp4", "in/day 2/B.MOV", "in/.trash/c.mp4")
    Image.new("RGB", (64, 64)).save("in/still.jpg")
    Path("in/._a.mp4").write_bytes(b"a Mac's notes")
    Path("in/day 2/loop").symlink_to("..")
    opened, real = [], detector.OnnxFile
    monkeypatch.setattr(detector, "OnnxFile", lambda path: opened.append(path) or real(path))
    assert track("in", "-o", "out")[:2] == (0, "2 videos: 2 tracked; results are in out\n")
    assert count_result_rows() == {"a.csv": 20, "day 2/B.csv": 21}
    assert len(opened) == 1
    track("in/a.mp4", "-o", "alone.csv")
    assert Path("alone.csv").read_bytes() == Path("out/a.csv").read_bytes()


def test_only_outdated_results_are_recomputed(track):
    write_videos("in/a.mp4", "in/b.mp4", "in/c.mp4")
    track("in", "-o", "out")
    assert "3 done before" in track("in", "-o", "out")[1]
    Path("out/a.csv").unlink()
    write_ball_video(Path("in/b.mp4"), 30)
    with Path("out/.tubelet-batch.jsonl").open("a") as manifest:
        manifest.write('\n{"result": "cut sh')
    assert "2 tracked, 1 done before" in track("in", "-o", "out")[1]
    assert count_result_rows() == {"a.csv": 20, "b.csv": 30, "c.csv": 22}
    assert "3 tracked" in track("in", "-o", "out", "--min-score", "0.1")[1]
    write_red_finder("m.onnx", (1, 3, 64, 96))
    assert "3 tracked" in track("in", "-o", "out", "--min-score", "0.1")[1]


def test_two_videos_never_share_a_name(track):
    write_videos("x/a.mp4", "x/a.mkv", "x/b.mp4", "y/b.mp4", "y/C.mp4", "z/c.mp4", "w/a.mp4")
    first = ["x/a.mp4", "x/a.mkv", "x/b.mp4", "y/b.mp4", "y/C.mp4", "z/c.mp4", "y/../x/a.mp4"]
    track(*first, "-o", "out")
    expected = {
        "a.mp4.csv": 20,
        "a.mkv.csv": 21,
        "x/b.csv": 22,
        "y/b.csv": 23,
        "y/C.csv": 24,
        "z/c.csv": 25,
    }
    assert count_result_rows() == expected
    assert "1 tracked, 1 done before" in track("w/a.mp4", "y/b.mp4", "-o", "out")[1]
    assert count_result_rows() == expected | {"a.csv": 26}


def test_a_later_run_does_not_take_an_earlier_name(track):
    write_videos("north/IMG1.mp4", "south/IMG1.mp4")
    track("north", "-o", "out")
    track("south", "-o", "out")
    assert count_result_rows() == {"IMG1.csv": 20, "IMG1.mp4.csv": 21}
    track("north", "south", "-o", "both")
    assert count_result_rows("both") == {"north/IMG1.csv": 20, "south/IMG1.csv": 21}


def test_bad_videos_are_reported_and_the_rest_is_done(track):
    write_videos("in/z.mp4")
    content = write_ball_video(Path("in/cut.avi"), 100, "mpeg4").read_bytes()
    Path("in/cut.avi").write_bytes(content[: len(content) * 2 // 3])
    Path("in/bad.mp4").write_text("not a video")
    status, report, _ = track("in", "lost.mp4", "-o", "out")
    assert status == 1
    assert "4 videos: 1 tracked, 1 damaged and tracked in part, 2 failed" in report
    assert all(
        line in report for line in ("damaged: in/cut.avi", "failed: in/bad.mp4", "failed: lost")
    )
    assert count_result_rows().keys() == {"in/z.csv", "in/cut.csv"}
    Path("in/bad.mp4").unlink()
    status, report, _ = track("in", "-o", "out")
    assert status == 3 and "damaged: in/cut.avi" in report


def test_user_written_and_edited_files_are_kept(track):
    write_videos("in/a.mp4", "in/b.mp4")
    Path("out").mkdir()
    Path("out/a.csv").write_text("mine")
    assert "no batch wrote this" in track("in", "-o", "out")[1]
    Path("out/b.csv").write_text("corrected")
    assert "1 done before" in track("in", "-o", "out")[1]
    status, report, _ = track("in", "-o", "out", "--min-score", "0.1")
    assert status == 1 and "it was edited" in report
    assert [Path(f"out/{name}.csv").read_text() for name in "ab"] == ["mine", "corrected"]


def test_image_directories(track):
    for name in ("in/one", "in/two"):
        Path(name).mkdir(parents=True)
        for index in range(3):
            Image.fromarray(np.zeros((64, 64, 3), np.uint8)).save(f"{name}/{index}.png")
    assert track("in", "-o", "out")[0] == 0
    assert count_result_rows().keys() == {"one.csv", "two.csv"}
    write_videos("in/one/drawn.mp4")
    assert track("in/one", "-o", "one.csv")[0] == 0
    assert Path("one.csv").is_file()


def test_other_formats(track):
    write_videos("in/a.mp4", "in/a/b.mp4")
    assert track("in", "-o", "in/results", "--to", "yolo")[0] == 0
    assert track("in", "-o", "in/results", "--to", "cvat")[0] == 0
    assert track("in/a.mp4", "-o", "set/", "--to", "yolo")[0] == 0
    expected_names = [
        "results/a.mp4/data.yaml",
        "results/a/b/data.yaml",
        "results/a.xml",
        "../set/data.yaml",
    ]
    assert all(Path("in", name).is_file() for name in expected_names)


def test_refusals(track):
    write_videos("in/a.mp4")
    Path("empty").mkdir()
    assert "need a directory" in track("in", "-o", "out.csv")[2]
    assert "holds no videos" in track("empty", "-o", "out")[2]
    assert "--render is for one video" in track("in", "-o", "out", "--render", "a.mp4")[2]
    assert not Path("out").exists()
    with FileLock("out/.tubelet-batch.lock"):
        assert "another run" in track("in", "-o", "out")[2]


def test_a_function_is_never_skipped_and_its_errors_stop_one_video(track):
    write_videos("in/a.mp4")
    shutil.copy("in/a.mp4", "in/b.mp4")
    calls = iter(range(10_000))

    def fail_on_first_call(image):
        return find_red(image) if next(calls) else 1 / 0

    a, b = track_many("in", "out", model=fail_on_first_call)
    assert (a.status, b.status, b.result) == ("failed", "tracked", Path("out/b.csv"))
    assert "a.mp4: ZeroDivisionError" in a.problem
    assert [item.status for item in track_many("in", "out", model=find_red)] == ["tracked"] * 2


def test_videos_are_found_by_content_too(track):
    write_videos("clip.mp4")
    Path("in").mkdir()
    for name in ("a.264", "b.265", "c.n3r", "d", "small.LRV"):
        run_ffmpeg("-i", "clip.mp4", "-c", "copy", "-f", "h264", f"in/{name}")
    Path("in/notes.md").write_text("Camera 3 faces north.\n" * 50)
    Path("in/index.bin").write_bytes(np.random.default_rng(0).bytes(50_000))
    assert track("in", "-o", "out")[0] == 0
    assert count_result_rows() == dict.fromkeys(["a.csv", "b.csv", "c.csv", "d.csv"], 20)


def test_fps_applies_to_the_videos_without_timestamps(track):
    write_videos("in/a.mp4")
    assert "leave out --fps" in track("in", "-o", "out", "--fps", 10)[2]
    run_ffmpeg("-i", "in/a.mp4", "-c", "copy", "in/b.h264")
    assert track("in", "-o", "out", "--fps", 10)[0] == 0
    assert [tubelet.load(f"out/{name}.csv").time[10] for name in "ab"] == [0.4, 1.0]


@pytest.mark.parametrize("has_content_recipe", [True, False])
def test_chmod_does_not_repeat_a_finished_video(track, has_content_recipe):
    write_videos("in/a.mp4")
    track("in", "-o", "out")
    if not has_content_recipe:  # as in manifests from before that key
        manifest = Path("out/.tubelet-batch.jsonl")
        entry = json.loads(manifest.read_text().splitlines()[-1])
        del entry["content_recipe"]
        manifest.write_text(json.dumps(entry))
        assert "1 done before" in track("in", "-o", "out")[1]
    Path("out/a.csv").write_text("corrected")
    Path("in/a.mp4").chmod(0o400)
    assert "1 done before" in track("in", "-o", "out")[1]
    assert "it was edited" in track("in", "-o", "out", "--min-score", "0.1")[1]
