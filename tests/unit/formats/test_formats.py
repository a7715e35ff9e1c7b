"""What each format keeps, and what other tools' files give."""

import csv
import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import tubelet
from tubelet import Source, TubeletError, Tubelets, VideoInfo
from tubelet.config.format_registry import FORMAT_MODULES
from tubelet.core.boxes import compute_iou

LABELS = [
    *("car", "person", "traffic light", 'a "b", c;', "<b>&amp;", "../../up", "=1+1", "'=2", "-5"),
    *("Ziege ß 山", "50%20", "yes", "007", "a: b # c", "two\nlines"),
]
WIDTH, HEIGHT, FRAMES = 640, 480, 40
# The manual's table: the columns that each format keeps, and how closely it keeps a box.
PRESERVED_COLUMNS = {
    "csv": ("id label score time source link", 0.0051),
    "parquet": ("id label score time source link", 0),
    "mot": ("id score", 0.0051),
    "cvat": ("id label", None),
    "coco": ("id label score", 0.0051),
    "yolo": ("label", 0.01),
    "label-studio": ("id label", None),
    "vid": ("id label score", 0.5),
    "kitti": ("id label score", 0.0051),
    "otb": ("", 0.0051),
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for k in range(FRAMES):
        Image.new("RGB", (WIDTH, HEIGHT), (6 * k, 0, 0)).save(directory / f"{k:02}.jpg")
    return VideoInfo(WIDTH, HEIGHT, 25, FRAMES, str(directory))


@st.composite
def generate_tracks(draw):
    """Up to four wandering tracks with gaps, each in its own lane."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    parts = []
    for lane, label in enumerate(draw(st.lists(st.sampled_from(LABELS), max_size=4))):
        frame = np.flatnonzero(rng.random(FRAMES) < draw(st.sampled_from([0.1, 0.9, 1])))
        corner = np.array([40 + 150 * lane, 200]) + rng.uniform(-1, 1, (len(frame), 2)).cumsum(0)
        sides = draw(st.integers(3, 60)) * rng.uniform(0.95, 1.05, corner.shape)
        parts.append(
            Tubelets(
                box=np.hstack([corner, corner + sides]),
                frame=frame,
                time=frame / 25,
                id=np.full(len(frame), 7 * lane),
                score=rng.normal(size=len(frame)).round(4),
                link=rng.random(len(frame)).round(3),
                source=rng.choice(6, len(frame), p=[0.6, 0.2, 0.1, 0.03, 0.03, 0.04]),
                classes=(label,),
            )
        )
    return Tubelets.concatenate(parts).sorted()


def save_and_load(tracks, format):
    with tempfile.TemporaryDirectory() as directory:
        tubelet.save(tracks, Path(directory, "out"), format)
        assert [path.name for path in Path(directory).iterdir()] == ["out"]
        return tubelet.load(Path(directory, "out"), format)


@pytest.mark.parametrize("format", [name for name in FORMAT_MODULES if name != "davis"])
@settings(max_examples=15)
@given(generate_tracks())
def test_round_trip(video, format, tracks):
    (columns, tolerance), tracks = PRESERVED_COLUMNS[format], tracks.replace(video=video)
    if format == "otb":
        tracks = tracks[tracks.id == 0]
    loaded = save_and_load(tracks, format)
    expected = tracks if "source" in columns else tracks[tracks.in_view]
    assert loaded.frame.tolist() == expected.frame.tolist()
    for name in columns.split():
        assert getattr(loaded, name).tolist() == getattr(expected, name).tolist()
    if tolerance is None:
        assert (compute_iou(loaded.box, expected.box) >= 0.9).all()
    else:
        assert np.abs(loaded.box - expected.box).max(initial=0) <= tolerance


def test_parquet_keeps_the_video_and_unused_classes():
    video = VideoInfo(4, 3, 29.97, 10, "a.mp4", "2026-05-01T10:00:00")
    loaded = save_and_load(Tubelets.empty(classes=("a", "b"), video=video), "parquet")
    assert (loaded.classes, loaded.video) == (("a", "b"), video)


@pytest.mark.parametrize("format", ["csv", "parquet", "mot", "cvat", "coco", "label-studio", "vid"])
def test_detections_stay_unlinked(video, format):
    loaded_boxes = tubelet.Detections(
        box=[[0, 0, 9, 9], [20, 0, 29, 9], [0, 0, 9, 9]], frame=[0, 0, 1]
    )
    loaded = save_and_load(loaded_boxes.replace(video=video), format)
    assert loaded.id.tolist() == [-1] * 3 and loaded.frame.tolist() == [0, 0, 1]


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    classes = ("=cmd()", "+1", "-1", "@SUM(A1)", "\t=1")
    tracks = Tubelets(box=np.tile([0, 0, 1, 1], (5, 1)), class_id=range(5), classes=classes)
    tubelet.save(tracks, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'" + name for name in classes]


def make_track(corners, **columns):
    corners = np.asarray(corners, float)
    boxes, frames = np.hstack([corners, corners + 100]), np.arange(len(corners))
    return Tubelets(box=boxes, frame=frames, **columns)


def parse_cvat_boxes(tracks, path):
    tubelet.save(tracks, path)
    rows = re.findall(r'<box frame="(\d+)" outside="(.)" occluded="(.)"', path.read_text())
    return [tuple(map(int, row)) for row in rows]


def test_cvat_gets_ends_and_turns_and_closes_each_segment(tmp_path, video):
    x = np.r_[np.arange(0, 200, 20), np.arange(200, 0, -10)]
    source = np.where(np.isin(np.arange(30), [20, 21]), Source.HIDDEN, Source.DETECTED)
    tracks = make_track(np.c_[x, x], source=source, video=video)
    assert parse_cvat_boxes(tracks, tmp_path / "a.xml") == [
        *[(0, 0, 0), (10, 0, 0), (19, 0, 0), (20, 1, 0)],
        *[(22, 0, 0), (29, 0, 0), (30, 1, 0)],
    ]


def test_cvat_marks_a_long_interpolated_run_as_occluded_and_stops_with_the_video(tmp_path, video):
    source = np.zeros(FRAMES)
    source[3], source[10:25] = Source.INTERPOLATED, Source.INTERPOLATED
    tracks = make_track(np.zeros((FRAMES, 2)), source=source, video=video)
    expected = [(0, 0, 0), (10, 0, 1), (25, 0, 0), (39, 0, 0)]
    assert parse_cvat_boxes(tracks, tmp_path / "a.xml") == expected
    reloaded = tubelet.load(tmp_path / "a.xml").replace(video=video)
    assert parse_cvat_boxes(reloaded, tmp_path / "b.xml") == expected


def test_jitter_costs_few_keyframes_and_drawn_boxes_are_kept(tmp_path):
    # Either side of a steady path, by so much that each box fits the path but not its neighbor.
    x = np.arange(600) + 4 * (-1) ** np.arange(600)
    source = np.where(np.arange(600) == 301, Source.DRAWN, Source.DETECTED)
    tracks = make_track(np.c_[x, 0 * x], source=source)
    assert len(parse_cvat_boxes(tracks, tmp_path / "a.xml")) <= 600 / 5
    loaded = tubelet.load(tmp_path / "a.xml")
    assert compute_iou(loaded.box, tracks.box).min() >= 0.9
    assert np.array_equal(loaded.box[[0, 301, 599]], tracks.box[[0, 301, 599]])


def test_a_static_track_has_two_keyframes(tmp_path):
    assert len(parse_cvat_boxes(make_track(np.zeros((50_000, 2))), tmp_path / "a.xml")) == 2


CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><job><size>6</size><start_frame>0</start_frame><stop_frame>5</stop_frame></job>
<original_size><width>64</width><height>48</height></original_size></meta>
<track id="0" label="goat" source="manual">
<box frame="0" outside="0" occluded="0" keyframe="1" xtl="0" ytl="0" xbr="10" ybr="10"/>
<box frame="2" outside="1" occluded="0" keyframe="1" xtl="4" ytl="0" xbr="14" ybr="10"/>
<box frame="4" outside="0" occluded="1" keyframe="1" xtl="0" ytl="4" xbr="10" ybr="6" rotation="90">
<attribute name="mood">calm</attribute></box></track>
<tag label="sunny" frame="0"/>
</annotations>"""


def test_a_cvat_export_is_read_from_its_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr("annotations.xml", CVAT)
    tracks = tubelet.load(tmp_path / "job.zip")
    assert tracks.frame.tolist() == [0, 1, 4, 5] and tracks.in_view.all()
    assert np.allclose(tracks.box, [[0, 0, 10, 10], [2, 0, 12, 10], [4, 0, 6, 10], [4, 0, 6, 10]])
    assert tracks.source[0] == Source.DRAWN and tracks.video == VideoInfo(64, 48, 0, 6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("format", "name"), [("cvat", "a.xml"), ("vid", "000000.xml")])
def test_xml_expands_no_entity(tmp_path, format, name, encoding):
    (tmp_path / "private.txt").write_text("private")
    entities = f'<!ENTITY a "aaaa"><!ENTITY b SYSTEM "{(tmp_path / "private.txt").as_uri()}">'
    text = f"<!DOCTYPE annotations [{entities}]><annotations>&a;&b;</annotations>"
    (tmp_path / name).write_text(text, encoding=encoding)
    with pytest.raises(TubeletError, match="DOCTYPE"):
        tubelet.load(tmp_path / name, format)


def make_label_studio_task(name, duration=0.2):
    box = {"y": 0, "width": 10, "height": 50, "rotation": 0}
    sequence = [
        {"frame": 1, "x": 0, "enabled": True} | box,
        {"frame": 3, "x": 20, "enabled": False} | box,
        {"frame": 5, "x": 50, "enabled": True} | box,
    ]
    value = {"labels": ["goat"], "framesCount": round(duration * 30), "duration": duration}
    region = {"id": "aB3-x", "type": "videorectangle", "value": value | {"sequence": sequence}}
    return {"data": {"video": name}, "annotations": [{"result": [region]}], "predictions": [3]}


def test_a_label_studio_export_is_read_for_the_given_video(tmp_path):
    path, video = tmp_path / "a.json", VideoInfo(200, 100, 30, 6, "clips/my goat.mp4")
    names = ["/data/upload/1/9f-other.mp4", "/data/upload/1/1c-my%20goat.mp4"]
    path.write_text(json.dumps([make_label_studio_task(name) for name in names]))
    tracks = tubelet.load(path, video=video)
    assert tracks.frame.tolist() == [0, 1, 2, 4, 5]
    assert tracks.box[:, 0].tolist() == [0, 20, 40, 100, 100] and tracks.box[0, 3] == 50
    with pytest.raises(TubeletError, match="2 videos"):
        tubelet.load(path)
    path.write_text(json.dumps([make_label_studio_task("a", duration=10)]))
    with pytest.raises(TubeletError, match="needs the frame size"):
        tubelet.load(path)
    with pytest.raises(TubeletError, match="labelled at 30 frames a second"):
        tubelet.load(path, video=VideoInfo(200, 100, 24))


def test_coco_with_numbers_as_text(tmp_path):
    row = {"image_id": "1", "category_id": "1", "bbox": ["1", "2", "3", "4"], "iscrowd": "0"}
    lists = {"images": [{"id": "1"}], "categories": [{"id": "1", "name": "a"}]}
    (tmp_path / "a.json").write_text(json.dumps(lists | {"annotations": [row]}))
    assert tubelet.load(tmp_path / "a.json").box.tolist() == [[1, 2, 4, 6]]


def test_yolo_names_typed_without_quotes_stay_text(tmp_path):
    (tmp_path / "data.yaml").write_text("names:\n  0: no\n  1: 010\n")
    assert tubelet.load(tmp_path).classes == ("no", "010")


def test_vid_boxes_include_both_ends(tmp_path):
    box = "<bndbox><xmax>19</xmax><xmin>10</xmin><ymax>4</ymax><ymin>0</ymin></bndbox>"
    element = f"<object><trackid>0</trackid><name>n02402425</name>{box}</object>"
    (tmp_path / "000000.xml").write_text("<annotation></annotation>")
    (tmp_path / "000001.xml").write_text(f"<annotation>{element}</annotation>")
    tracks = tubelet.load(tmp_path)
    assert (tracks.frame[0], tracks.label[0], *tracks.box[0]) == (1, "cattle", 10, 0, 20, 5)


def test_otb_counts_pixels_from_one(tmp_path):
    (tmp_path / "groundtruth_rect.txt").write_text("1\t2\t10\t20\n0\t0\t0\t0\n3\t2\t10\t20\n")
    tracks = tubelet.load(tmp_path / "groundtruth_rect.txt")
    assert tracks.frame.tolist() == [0, 2] and tracks.box[0].tolist() == [0, 1, 10, 21]


MALFORMED = [
    ("a.xml", CVAT[:300], "malformed"),
    ("a.xml", CVAT.replace('xtl="4"', ""), "'xtl' is missing"),
    ("a.xml", CVAT.replace('xtl="4"', 'xtl="four"'), "four"),
    ("a.xml", CVAT.replace(">5<", ">99999999<"), "limit"),
    ("a.xml", "<annotation/>", "not CVAT's"),
    ("a.zip", "PK", "cannot be unzipped"),
    ("a.json", '{"images": [', "line 1"),
    ("a.json", "{}", "'images' is missing"),
    ("a.json", '[{"image_id": 1, "bbox": [0, 0, 1, 1]}]', "not Label Studio's"),
    ("a.parquet", "frame,id", "Parquet"),
    ("data.yaml", "names: [a", "not YAML"),
    ("data.yaml", "names: {0: a, 2: b}", "numbered from 0"),
    ("a.csv", "", "is empty"),
    ("a.doc", "", "give --from"),
]


@pytest.mark.parametrize(("name", "text", "cause"), MALFORMED, ids=[row[2] for row in MALFORMED])
def test_a_malformed_file_gets_one_line(cli, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    status, _, message = cli("convert", tmp_path / name, "-o", tmp_path / "out.csv")
    assert status == 1 and name in message and cause in message and message.count("\n") == 1


@pytest.mark.parametrize("format", ["parquet", "cvat", "coco", "vid"])
def test_tracks_of_another_frame_size_are_refused(tmp_path, video, format):
    tubelet.save(make_track([[0, 0]], video=video), tmp_path / "a", format)
    with pytest.raises(TubeletError, match=r"640 x 480, but b\.mp4 is 320 x 240"):
        tubelet.load(tmp_path / "a", format, video=VideoInfo(320, 240, path="b.mp4"))
