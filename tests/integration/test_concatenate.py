"""The files of one recording, through the commands that read a video."""

from pathlib import Path

import numpy as np
import pytest
from support.synthetic_models import write_red_finder
from support.synthetic_videos import SquareDetector, draw_squares, encode_video

import tubelet
from tubelet import TubeletError
from tubelet.video.reader import Video

PATHS = ["clips/9.mp4", "clips/10.mp4"]


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    """A square whose center crosses x = 160 between the two files."""
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    images = [draw_squares([("red", 62 + 4 * index, 60)]) for index in range(40)]
    encode_video(PATHS[0], images[:20])
    encode_video(PATHS[1], images[20:])


def test_a_crossing_at_a_join_counts_once():
    tracks = tubelet.track("clips", "tracks.parquet", concatenate=True, model=SquareDetector())
    assert tracks.frame.tolist() == list(range(40)) and set(tracks.id) == {1}
    assert tracks.time == pytest.approx(np.arange(40) / 25)
    assert tubelet.load("tracks.parquet").video.paths == tuple(map(str, map(Path, PATHS)))
    summary = tubelet.summary("tracks.parquet", PATHS, lines=["160,0,160,240"])
    assert len(summary.crossings) == 1


def test_commands_take_the_same_files(cli):
    model = write_red_finder("m.onnx")
    for command in (
        f"track {' '.join(PATHS)} -o t.csv --model {model} --render tracked.mp4",
        "render clips t.csv -o rendered.mp4",
        f"convert t.csv --video {PATHS[0]} --video {PATHS[1]} -o set --to yolo --every 10",
    ):
        assert cli(*command.split(), "--concatenate")[0] == 0, command
    assert [len(Video(name).read_times()) for name in ("tracked.mp4", "rendered.mp4")] == [40, 40]
    assert len(list(Path("set/images").glob("*/*.jpg"))) == 4


def test_several_files_need_the_option(cli):
    with pytest.raises(TubeletError, match="add --concatenate"):
        tubelet.track(PATHS, model=SquareDetector())
    assert "add --concatenate" in cli("render", *PATHS, "t.csv", "-o", "out.mp4")[2]
    expected = Path(PATHS[1]).read_bytes()
    assert cli("track", "clips", "--concatenate", "-o", PATHS[1], "--to", "csv")[0] == 1
    assert Path(PATHS[1]).read_bytes() == expected
