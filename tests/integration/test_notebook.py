import inspect
import pydoc
import runpy
import subprocess
import sys
from annotationlib import Format
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from support.synthetic_videos import SquareDetector, draw_squares

import tubelet
from tubelet import Detections, TubeletError, Tubelets, VideoInfo
from tubelet.video.reader import Video

ROOT = Path(__file__).parents[2]
TRACKS = Tubelets(
    box=[[index, 0, index + 10, 20.5] for index in range(12)],
    frame=range(12),
    time=np.arange(12) / 25,
    id=[7] * 6 + [9] * 6,
    classes=("<b>cat",),
    video=VideoInfo(64, 48, 25, 12, "cats.mp4"),
)
FRAMES = [draw_squares([("red", 20 + 4 * index, 60)]) for index in range(20)]


def test_tracks_print_their_first_rows():
    lines = repr(TRACKS).splitlines()
    assert lines[:3] == [
        "Tubelets: 2 tracks, 12 boxes on 12 frames of cats.mp4",
        "frame   time  id   label  score   x1   y1    x2    y2    source  link",
        "    0  0.000   7  <b>cat   1.00  0.0  0.0  10.0  20.5  detected  1.00",
    ]
    assert lines[12:] == ["... 2 more rows"]
    assert repr(Detections.empty()) == "Detections: 0 boxes on 0 frames"


def test_the_html_form_escapes_labels():
    html = TRACKS._repr_html_()
    assert html.count("<td>&lt;b&gt;cat</td>") == 10 and "<b>" not in html


def test_tracks_round_trip_through_pandas_and_a_file(tmp_path):
    table = TRACKS.to_pandas()
    subset = Tubelets.from_pandas(table[table.id == 9], video=TRACKS.video)
    assert repr(subset) == repr(TRACKS[6:])
    subset.save(tmp_path / "tracks.parquet")
    assert repr(tubelet.load(tmp_path / "tracks.parquet")) == repr(subset)
    with pytest.raises(TubeletError, match="data_frame: has no column 'x1'"):
        Tubelets.from_pandas(table.drop(columns="x1"))


def test_frames_in_memory_are_tracked_and_rendered(tmp_path):
    tracks = tubelet.track(np.array(FRAMES), fps=10, model=SquareDetector())
    assert tracks.frame.tolist() == list(range(20)) and set(tracks.id) == {1}
    assert tracks.time[-1] == pytest.approx(1.9)
    tubelet.render(FRAMES, tracks, tmp_path / "output.mp4")
    assert Video(tmp_path / "output.mp4").read_times() == pytest.approx(tracks.time)


def test_version(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--version")
    assert capsys.readouterr().out == f"tubelet {version('tubelet')}\n"
    assert tubelet.__version__ == version("tubelet")


def test_help_lists_every_option():
    for name in tubelet.__all__:
        if inspect.isfunction(function := getattr(tubelet, name)):
            parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
            assert all(item.kind != item.VAR_KEYWORD for item in parameters.values()), name
    text = pydoc.render_doc(tubelet.track, renderer=pydoc.plaintext)
    assert "min_score: float | None = None" in text and "stride (seconds): " in text


def test_the_stub_and_the_reference_are_current():
    script = runpy.run_path(str(ROOT / "scripts/generate_api.py"))
    for path, text in script["generate_files"]().items():
        assert path.read_text("utf-8") == text, "run scripts/generate_api.py"


@pytest.mark.heavy
def test_mypy_checks_keywords(tmp_path):
    calls = [
        'track("a.mp4", classes=["car"], min_score=0.3, start="1:30", preset="fast").plot()',
        'track("a.mp4", min_scor=0.3)',
        'track("a.mp4", preset="fastt")',
        'redact("a.mp4", "b.mp4", style="blurr")',
    ]
    (tmp_path / "program.py").write_text("\ntubelet.".join(["import tubelet", *calls]))
    command = [sys.executable, "-m", "mypy", "src", tmp_path / "program.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "program.py" in line and ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["3", "4", "5"]
