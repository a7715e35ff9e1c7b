"""Text tables as programs write them, spreadsheets save them and people type them."""

import subprocess
import sys

import numpy as np
import pytest

import tubelet
from tubelet import Source, TubeletError
from tubelet.formats import load_ground_truth

# The first release's CSV. Users keep such files, so this text must never be changed.
STORED = """frame,time,id,label,score,x1,y1,x2,y2,source,link
0,0,1,person,0.91,10.5,20.25,1110.75,220,detected,1
0,0,2,'=1+1,0.5,-3.5,40,90.5,140,drawn,1
1,0.04,1,person,0.925,12.5,21.25,1112.5,221,tracked,0.98
1,0.04,2,'=1+1,0.45,31,41,91.5,141,interpolated,0.5
2,0.08,1,person,0.1,12.5,21.25,1112.5,221,hidden,1
3,0.12,1,person,0,12.5,21.25,1112.5,221,outside,1
"""
LINES = STORED.splitlines()


def write_table(tmp_path, text, name="in.csv"):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_the_first_releases_csv_opens(tmp_path):
    tracks = tubelet.load(write_table(tmp_path, STORED))
    assert list(tracks.label[:2]) == ["person", "=1+1"]
    assert tracks.box[1].tolist() == [-3.5, 40, 90.5, 140]
    assert (tracks.frame[3], tracks.time[3], tracks.id[3]) == (1, 0.04, 2)
    assert (tracks.score[3], tracks.link[3]) == (0.45, 0.5)
    assert [Source(k).name for k in tracks.source] == [
        *("DETECTED", "DRAWN", "TRACKED", "INTERPOLATED", "HIDDEN", "OUTSIDE")
    ]


EQUIVALENT_TABLES = {
    "as written": STORED,
    "semicolons and decimal commas": STORED.replace(",", ";").replace(".", ","),
    "semicolons": STORED.replace(",", ";"),
    "tabs": STORED.replace(",", "\t"),
    "tabs and decimal commas": STORED.replace(",", "\t").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + STORED.replace("\n", "\r\n"),
    "capitals": "\n".join([LINES[0].upper(), *LINES[1:]]).replace("drawn", "Drawn"),
    "columns reversed": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "rows reversed": "\n".join([LINES[0], *LINES[:0:-1]]),
    "title": "Goats, 5 May 2026,,,\n\n" + STORED,
    "empty rows": STORED.replace("\n", "\n,,,,,,,,,,\n\n"),
    "spaces": STORED.replace(",", " , "),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "notes": "\n".join([LINES[0] + ",notes", LINES[1] + ',"two\nlines"', *LINES[2:]]),
    "other names": STORED.replace("id,label,score,x1", "Track ID,class_name,confidence,x_min"),
}


@pytest.mark.parametrize("text", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
@pytest.mark.parametrize("name", ["in.csv", "in.txt"])
def test_a_saved_or_typed_table_gives_the_clean_result(cli, tmp_path, text, name):
    assert cli("convert", write_table(tmp_path, text, name), "-o", tmp_path / "out.csv")[0] == 0
    assert (tmp_path / "out.csv").read_text() == STORED


HEADER = "frame,x1,y1,x2,y2\n"
INVALID_TABLES = [
    ("in.csv", HEADER + "0,1,1,5,5\n\n1,1,one,5,5\n", "line 4: y1 is 'one'"),
    ("in.csv", HEADER + "0,1,1,5,5\n1,1,1,5\n", "line 3: has no y2"),
    ("in.csv", HEADER + "0,1,5,1,5,5,5\n", "line 2: has 7 values, not 5"),
    ("in.csv", HEADER + "0.5,1,1,5,5\n", "line 2: frame is 0.5, not a whole number"),
    ("in.csv", HEADER + "-1,1,1,5,5\n", "line 2: frame is -1"),
    ("in.csv", HEADER + "1e12,1,1,5,5\n", "must be from 0 to 100,000,000"),
    ("in.csv", "frame;x1;y1;x2;y2\n0;1;1;1.200;5\n", "line 2: '1.200' is ambiguous"),
    ("in.csv", "frame;x1;y1;x2;y2\n0;1,5;1;5;5\n1;1;1;1.200;5\n", "line 3: '1.200' is ambig"),
    ("in.csv", HEADER + '0,1,1,"1,200",5\n', "line 2: '1,200' is ambiguous"),
    ("in.csv", "frame,x1,y1,w,h\n0,1,1,5,5\n", "line 1: the header has no x2, y2"),
    ("in.csv", "frame,x1,y1,x2,y2,X1\n", "two columns are named 'x1'"),
    ("in.csv", HEADER + "0,50,50,5,5\n1,50,50,5,5\n", "corners and sizes"),
    ("in.csv", "frame,x1,y1,x2,y2,source\n0,1,1,5,5,guessed\n", "line 2: source is 'guessed'"),
    ("in.csv", "1,-1,10,10,5,5,0.9\n", "--from mot"),
    ("in.txt", "0,1,10,10,5,5,1\n", "line 1: frame is 0, but this format counts from 1"),
    ("in.txt", "one,1,10,10,5,5\n2,1,10,10,5,5\n", "line 1: frame is 'one'"),
    ("in.txt", "1,1,10\n2,1,10,10,5,5\n", "line 1: needs frame"),
    ("in.txt", "id,frame,cx,cy,w,h\n1,2,10,10,5,5\n", "the header has no left, top"),
    ("in.txt", "0 1 Car 0 0 -10 1 1 5 5 -1 -1 -1 -1 -1 -1 -10\n", "--from kitti"),
    ("in.txt", "Dear reader\n", "found no table"),
    ("groundtruth.txt", "#DIV/0!,1,5,5\n1,1,5,5\n", "line 1: x is '#DIV/0!'"),
]


@pytest.mark.parametrize(("name", "text", "cause"), INVALID_TABLES)
def test_a_bad_table_is_named_with_its_line(cli, tmp_path, name, text, cause):
    status, _, message = cli(
        "convert", write_table(tmp_path, text, name), "-o", tmp_path / "out.csv"
    )
    assert status == 1
    assert name in message and cause in message and message.count("\n") == 1
    assert not (tmp_path / "out.csv").exists()


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "in.csv").write_text(STORED, encoding="utf-16")
    with pytest.raises(TubeletError, match="not UTF-8"):
        tubelet.load(tmp_path / "in.csv")


def test_boxes_that_are_empty_or_not_numbers_are_left_out_and_reported(cli, tmp_path):
    text = "2,-1,1,1,5,5,0.5\n3,-1,nan,1,5,5,1\n4,-1,1,1,0,5,1\n5,-1,1,1,5,5,nan\n1,-1,1,1,5,5,-7\n"
    _, _, message = cli(
        "convert", write_table(tmp_path, text, "det.txt"), "-o", tmp_path / "out.csv"
    )
    tracks = tubelet.load(tmp_path / "out.csv")
    assert "left out 3 of 5 boxes" in message
    assert tracks.frame.tolist() == [0, 1] and tracks.score.tolist() == [-7, 0.5]
    assert tracks.id.tolist() == [-1, -1]


@pytest.mark.parametrize(("name", "text"), [("a.txt", ""), ("a.csv", HEADER)])
def test_an_empty_file_has_no_boxes(tmp_path, name, text):
    assert len(tubelet.load(write_table(tmp_path, text, name))) == 0


@pytest.mark.parametrize("name", ["det.txt", "det/det.txt"])
def test_seqinfo_gives_the_video(tmp_path, name):
    ini = "[Sequence]\nframeRate=12.5\nseqLength=9\nimWidth=64\nimHeight=48\n"
    write_table(tmp_path, ini, "seqinfo.ini")
    tracks = tubelet.load(write_table(tmp_path, "6,-1,1,1,5,5,0.9\n", name))
    assert tracks.video == tubelet.VideoInfo(64, 48, 12.5, 9)
    assert tracks.time.tolist() == [5 / 12.5]


def test_a_clip_directory_has_classes_and_boxes_to_ignore(tmp_path):
    write_table(
        tmp_path, "1,1,10,20,5,6,1,2,1\n1,2,0,0,9,9,0,-1,1\n2,3,1,1,2,2,1,1,0.5\n", "gt.txt"
    )
    write_table(tmp_path, "goat\nred fox\n", "labels.txt")
    clip = load_ground_truth(write_table(tmp_path, "", "video.mp4").parent)
    assert list(clip.tracks.label) == ["red fox", "goat"]
    assert clip.tracks.box[0].tolist() == [10, 20, 15, 26]
    assert clip.ignored.id.tolist() == [2] and clip.video_path == tmp_path / "video.mp4"
    assert np.array_equal(tubelet.load(tmp_path).box, clip.tracks.box)
    write_table(tmp_path, "goat\n", "labels.txt")
    with pytest.raises(TubeletError, match=r"line 1: class is 2, but labels\.txt has 1"):
        tubelet.load(tmp_path)


def test_mot15_truth_has_world_coordinates_where_others_have_a_class(tmp_path):
    path = write_table(tmp_path, "1,1,1,1,5,5,1,4.48,5.5,0\n1,2,1,1,5,5,0,3.2,1,0\n", "gt.txt")
    assert list(tubelet.load(path).label) == ["pedestrian"]


def test_writing_a_csv_imports_no_heavy_library(tmp_path):
    code = (
        "import sys, tubelet; tubelet.save(tubelet.Tubelets.empty(), 'a.csv'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"pyarrow", "scipy", "av", "cv2", "PIL", "yaml", "pandas"} & set(modules)
