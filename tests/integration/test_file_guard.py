import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from support.synthetic_models import find_red, write_ball_video, write_red_finder

import tubelet
from tubelet import TubeletError
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.filesystem import write_atomically

REFUSAL = "would replace an input"
# Runs a command that blocks while its output is half written.
BLOCKING_COMMAND = """
import sys, threading
from tubelet.cli.main import main
from tubelet.video.canvas import Canvas

def block(canvas):
    print(flush=True)
    threading.Event().wait()

Canvas.finalize_frame = block
main(sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    write_ball_video(Path("v.mp4"), 3)
    write_red_finder("m.onnx")
    for directory in ("images", "clip"):
        Path(directory).mkdir()
    for index in range(3):
        Image.new("RGB", (128, 64)).save(f"images/{index}.png")
    Path("names.txt").write_text("ball\n")
    Path("t.csv").write_text("frame,id,x1,y1,x2,y2\n0,1,5,5,25,25\n1,1,6,5,26,25\n")
    Path("clip/gt.txt").write_text("1,1,5,5,20,20,1,1,1\n2,1,6,5,20,20,1,1,1\n")
    Path("clip/labels.txt").write_text("ball\n")
    Path("clip/seqinfo.ini").write_text("[Sequence]\nframeRate=25\nimWidth=128\nimHeight=64\n")


def read_files(directory="."):
    paths = (path for path in Path(directory).rglob("*") if path.parts[0] != "cache")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def list_temporary_directories():
    return sorted(Path().glob(".tubelet-*"))


@pytest.mark.parametrize(
    "command",
    [
        "track v.mp4 --model m.onnx --names names.txt -o names.txt",
        "track v.mp4 --model m.onnx --names names.txt -o symlink.txt",
        "track v.mp4 --model m.onnx --names names.txt -o hardlink.txt",
        "track v.mp4 --model m.onnx -o m.onnx --to csv",
        "track images --model m.onnx -o images/2.png --to csv",
        "follow images --grid images/1.png",
        "summary t.csv --video images --plot images/2.png",
        "convert clip/gt.txt -o clip/labels.txt",
        "convert clip/gt.txt -o clip/seqinfo.ini --to csv",
        "link clip/gt.txt -o clip/labels.txt",
    ],
)
def test_no_command_overwrites_an_input(cli, command):
    Path("symlink.txt").symlink_to("names.txt")
    Path("hardlink.txt").hardlink_to("names.txt")
    expected = read_files()
    status, _, error = cli(*command.split())
    assert status == 1 and REFUSAL in error
    assert read_files() == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: tubelet.track("v.mp4", "names.txt", model=find_red, names="names.txt"),
        lambda: tubelet.convert("clip/gt.txt", "clip/labels.txt"),
        lambda: tubelet.link("clip/gt.txt", "clip/labels.txt"),
        lambda: tubelet.follow("images", "images/1.png", box=(5, 5, 20, 20), to="csv"),
        lambda: tubelet.summary("t.csv", "images").plot("images/2.png"),
        lambda: tubelet.render("v.mp4", "clip/gt.txt", "symlink.mp4"),
        lambda: tubelet.redact("v.mp4", "symlink.mp4", tracks="clip/gt.txt", detect=False),
        lambda: tubelet.review("v.mp4", "clip/gt.txt", "symlink.html"),
    ],
    ids=["track", "convert", "link", "follow", "summary", "render", "redact", "review"],
)
def test_no_api_function_overwrites_an_input(call):
    for name in ("symlink.mp4", "symlink.html"):
        Path(name).symlink_to("clip/labels.txt")
    expected = read_files()
    with pytest.raises(TubeletError, match=REFUSAL):
        call()
    assert read_files() == expected


def test_the_input_of_one_call_may_be_the_output_of_the_next():
    tubelet.save(tubelet.load("t.csv")[:1], "t.csv")
    assert len(tubelet.load("t.csv")) == 1


@pytest.mark.parametrize("has_earlier_output", [False, True])
@pytest.mark.parametrize("name", ["labels.cache", "notes/mine.txt", "notes/.tubelet-files"])
def test_a_directory_output_deletes_no_user_file(cli, name, has_earlier_output):
    command = ("convert", "t.csv", "--video", "v.mp4", "--to", "yolo", "-o", "dataset")
    if has_earlier_output:
        assert cli(*command)[0] == 0
    Path("dataset", name).parent.mkdir(parents=True, exist_ok=True)
    Path("dataset", name).write_text("mine")
    expected = read_files()
    status, _, error = cli(*command)
    assert status == 1 and name in error
    assert read_files() == expected


def test_a_replaced_directory_keeps_its_mode_and_unlisted_items():
    tubelet.convert("t.csv", "dataset", to="yolo", video="v.mp4")
    Path("dataset/empty").mkdir()
    Path("dataset/.DS_Store").write_text("view settings")
    Path("dataset").chmod(0o700)
    tubelet.convert("t.csv", "dataset", to="yolo", video="v.mp4")
    assert Path("dataset/empty").is_dir() and Path("dataset/.DS_Store").is_file()
    assert stat.S_IMODE(Path("dataset").stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_a_replaced_output_keeps_its_mode(mode):
    output = Path("output.mp4")
    output.touch()
    output.chmod(mode)
    os.utime(output, (0, 0))
    tubelet.redact("v.mp4", output, tracks="t.csv", detect=False)
    assert stat.S_IMODE(output.stat().st_mode) == mode and output.stat().st_mtime > 0
    with write_atomically(output) as temporary:
        temporary.write_text("private")
        assert not (temporary.stat().st_mode | temporary.parent.stat().st_mode) & 0o077


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_temporary_directory(cli, number):
    Path(".tubelet-mynotes1").mkdir()
    expected = list_temporary_directories()
    command = ["redact", "v.mp4", "--tracks", "t.csv", "--no-detect", "-o", "output.mp4"]
    arguments = [sys.executable, "-c", BLOCKING_COMMAND, *command]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert cli("convert", "t.csv", "-o", "other.csv")[0] == 0
            assert len(list_temporary_directories()) == 2  # a live run's directory stays
        finally:
            process.send_signal(number)
    assert not Path("output.mp4").exists()
    if number == signal.SIGKILL:
        assert cli(*command)[0] == 0
    else:
        assert process.returncode == 143
    assert list_temporary_directories() == expected


def test_pruning_the_cache_deletes_only_checkpoints(cli):
    for name in ("thesis/draft.tex", f"{'a1' * 16}/results.npz", "notes.txt"):
        Path("cache/work", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cache/work", name).write_text("mine")
    expected = sorted(Path("cache/work").rglob("*"))
    CheckpointStore("abandoned").save_checkpoint("part", {"values": [1]})
    for path in Path("cache/work").rglob("*"):
        os.utime(path, (time.time() - 20 * 24 * 3600,) * 2)
    assert cli("track", "v.mp4", "--model", "m.onnx", "-o", "output.csv")[0] == 0
    assert sorted(Path("cache/work").rglob("*")) == expected


def test_a_cache_that_cannot_hold_checkpoints_stops_nothing(cli):
    Path("cache").mkdir()
    Path("cache/work").touch()  # unlike a read-only mode, this also stops root
    assert cli("track", "v.mp4", "--model", "m.onnx", "-o", "output.csv")[0] == 0
    assert len(tubelet.load("output.csv")) == 3
