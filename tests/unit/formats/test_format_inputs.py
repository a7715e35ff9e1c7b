"""Value limits, argument types, MOT archives, and the frame numbers of per-image files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.samples import CARPHONE

import tubelet
from tubelet import TubeletError, Tubelets, VideoInfo
from tubelet.config.format_registry import FORMAT_MODULES

BOXES = [[10, 10, 30, 40], [12, 10, 32, 40]]
TRACKS = Tubelets(box=BOXES, frame=[0, 2])
GROUND_TRUTH = "1,1,10,10,20,30,1,2,1.0\n3,1,12,10,20,30,1,2,1.0\n"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_images(directory, count=4):
    """Images named from 000001.jpg."""
    Path(directory).mkdir()
    for number in range(1, count + 1):
        Image.new("RGB", (64, 48)).save(f"{directory}/{number:06d}.jpg")


def write_yolo_labels(stems):
    write_file("set/data.yaml", "names: [dog]")
    for stem in stems:
        write_file(f"set/labels/{stem}.txt", "0 0.5 0.5 0.2 0.2\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.csv", "frame,id,x1,y1,x2,y2\n0,ID,1,1,5,5\n"),
        ("in.txt", "1,ID,1,1,5,5,1,-1,-1,-1\n"),
        (
            "in/000000.xml",
            "<annotation><object><trackid>ID</trackid><name>a</name><xmin>1</xmin>"
            "<ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></object></annotation>",
        ),
    ],
)
def test_an_id_is_read_exactly_or_refused(name, text):
    path = Path(name).parts[0]
    write_file(name, text.replace("ID", str(2**53 - 1)))
    assert tubelet.load(path).id.tolist() == [2**53 - 1]
    write_file(name, text.replace("ID", str(2**53 + 1)))
    with pytest.raises(TubeletError, match="9,007,199,254,740,991"):
        tubelet.load(path)


@pytest.mark.parametrize("format", FORMAT_MODULES)
def test_every_writer_refuses_values_that_cannot_be_read_back(tmp_path, format):
    for column, value in [("id", 2**53), ("frame", -1), ("frame", 10**9), ("class_id", 1)]:
        with pytest.raises(TubeletError, match=f"{column} is {value}, but must be from"):
            tubelet.save(TRACKS.replace(**{column: [0, value]}), "out", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["coco", "otb", "vid"])
def test_per_frame_formats_limit_the_frame_count(tmp_path, format):
    last_frame = 99_999_999
    for tracks in (
        TRACKS.replace(frame=[0, last_frame]),
        TRACKS.replace(video=VideoInfo(frame_count=last_frame + 1)),
    ):
        with pytest.raises(TubeletError, match="100,000,000 frames are over its limit"):
            tubelet.save(tracks, "out", format)
    assert not list(tmp_path.iterdir())


def test_a_data_frame_is_saved_like_its_table():
    pytest.importorskip("pandas")
    tracks = TRACKS.replace(time=[0, 0.08], id=[3, 4], classes=("dog",), source=[0, 5])
    tubelet.save(tracks, "expected.csv")
    data_frame = tubelet.to_pandas(tracks)
    renamed = data_frame.rename(columns={"id": "Track_ID"}).astype({"label": "category"})
    for variant in (data_frame, renamed.set_index("frame")):
        tubelet.save(variant, "actual.csv")
        assert Path("actual.csv").read_text() == Path("expected.csv").read_text()
    assert tubelet.summary(data_frame).tracks["id"] == [3, 4]
    for invalid, cause in [
        (data_frame.drop(columns="x1"), "no column 'x1'"),
        (data_frame.assign(frame=0.5), "truncated"),
    ]:
        with pytest.raises(TubeletError, match=cause):
            tubelet.save(invalid, "actual.csv")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tubelet.save("out.csv", TRACKS), "tracks must be Tubelets"),
        (lambda: tubelet.save(np.zeros((2, 4)), "out.csv"), "not ndarray"),
        (lambda: tubelet.save(TRACKS, None), "output must be a path"),
        (lambda: tubelet.load(TRACKS), "path must be a path"),
        (lambda: tubelet.load("in.csv", video="v.mp4"), "video must be a VideoInfo"),
        (lambda: tubelet.convert(TRACKS, "out.csv"), "source must be a path"),
        (
            lambda: tubelet.render(TRACKS, CARPHONE, "out.mp4"),
            "video is a Tubelets, but must be a path",
        ),
        (lambda: tubelet.render(CARPHONE, None, "out.mp4"), "tracks must be Tubelets"),
        (lambda: tubelet.summary([TRACKS]), "not list"),
        (lambda: tubelet.summary(TRACKS, fps=25, lines=5), "lines must be a list"),
        (lambda: tubelet.to_pandas("in.csv"), "not str"),
        (lambda: TRACKS.replace(frame=[0, 1.5]), "'frame' has 1.5"),
        (lambda: TRACKS.replace(id=["a", "b"]), "'id' must hold numbers"),
        (lambda: Tubelets(box=None), "'box' has shape"),
    ],
)
def test_a_wrongly_typed_argument_is_named(call, cause):
    with pytest.raises(TubeletError, match=cause):
        call()


@pytest.mark.parametrize("prefix", ["", "task/"])
def test_a_mot_archive_is_read_with_its_labels(prefix):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{prefix}gt/gt.txt", GROUND_TRUTH)
        archive.writestr(f"{prefix}gt/labels.txt", "cat\ndog\n")
        archive.extractall("extracted")
    for path in ("export.zip", f"extracted/{prefix}"):
        tracks = tubelet.load(path)
        assert (tracks.frame.tolist(), tracks.box.tolist()) == ([0, 2], BOXES)
        assert tracks.label.tolist() == ["dog", "dog"]
    Path("export.zip").write_bytes(Path("export.zip").read_bytes()[:60])
    with pytest.raises(TubeletError, match="cannot be unzipped"):
        tubelet.load("export.zip", "mot")


def test_convert_never_overwrites_the_labels_that_it_reads():
    write_file("clip/gt.txt", GROUND_TRUTH)
    write_file("clip/labels.txt", "cat\ndog\n")
    with pytest.raises(TubeletError, match="would replace an input"):
        tubelet.convert("clip/gt.txt", "clip/labels.txt")
    assert Path("clip/labels.txt").read_text() == "cat\ndog\n"


def test_coco_and_yolo_keep_the_names_of_images():
    write_images("images")
    tubelet.save(TRACKS, "in.csv")
    tubelet.convert("in.csv", "out.json", video="images")
    assert json.loads(Path("out.json").read_text())["images"][0]["file_name"] == "000001.jpg"
    tubelet.convert("in.csv", "set", to="yolo", video="images")
    assert sorted(path.stem for path in Path("set").glob("*/*/*.jpg")) == ["000001", "000003"]
    assert tubelet.load("set").frame.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("stems", "video", "expected"),
    [
        (["000002", "000004"], "images", [1, 3]),
        (["frame_000002", "frame_000004"], CARPHONE, [2, 4]),  # CVAT
        ([f"{CARPHONE.stem}_2", f"{CARPHONE.stem}_10"], CARPHONE, [1, 9]),  # Ultralytics
        (["0", "4"], CARPHONE, [0, 4]),
        ([f"img{number:03d}" for number in range(1, 121)], CARPHONE, list(range(120))),
    ],
)
def test_yolo_frames_follow_the_naming_scheme(stems, video, expected):
    write_images("images")
    write_yolo_labels(stems)
    assert tubelet.convert("set", "out.csv", video=video).frame.tolist() == expected


def test_yolo_names_with_an_unknown_first_frame_are_refused():
    write_yolo_labels(["000001", "000002"])
    with pytest.raises(TubeletError, match="from 0 or from 1"):
        tubelet.convert("set", "out.csv", video=CARPHONE)


def test_vid_files_numbered_from_one_need_their_images():
    write_images("images")
    tubelet.save(TRACKS.replace(frame=[1, 3]), "set", "vid")
    Path("set/000000.xml").unlink()
    with pytest.raises(TubeletError, match="these files start at 1"):
        tubelet.load("set")
    assert tubelet.convert("set", "out.csv", video="images").frame.tolist() == [0, 2]


def test_otb_labels_for_a_part_of_the_images_are_refused():
    write_images("img")
    write_file("groundtruth_rect.txt", "11,11,20,30\n" * 4)
    assert len(tubelet.convert("groundtruth_rect.txt", "out.csv", video="img")) == 4
    write_file("groundtruth_rect.txt", "11,11,20,30\n" * 3)
    with pytest.raises(TubeletError, match="3 lines for the 4 images"):
        tubelet.convert("groundtruth_rect.txt", "out.csv", video="img")
