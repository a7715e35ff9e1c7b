"""`tubelet convert` on a real video, and its outputs in other people's readers."""

import json
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image
from support import video_variants
from support.samples import CARPHONE

import tubelet
from tubelet.config.format_registry import FORMAT_MODULES
from tubelet.core.boxes import compute_iou
from tubelet.video.reader import Video

get_variant = video_variants.get_variant

UNSAFE_LABEL = '=<a "b">/../c'


@pytest.fixture
def tracks():
    frame = np.r_[10:30, 35:50, 100:120]
    x = 40 + 25 * np.sin(frame / 6)
    return tubelet.Tubelets(
        box=np.c_[x, x / 2, x + 60, x / 2 + 80].round(2),
        frame=frame,
        id=1 + (frame >= 100),
        class_id=frame >= 100,
        score=np.full(len(frame), 0.75),
        classes=("person", UNSAFE_LABEL),
    )


@pytest.fixture
def convert(cli, tmp_path, tracks):
    tubelet.save(tracks, tmp_path / "in.csv")

    def run_convert(name, *flags, video=CARPHONE):
        flags += ("--video", video) if video else ()
        status, _, message = cli("convert", tmp_path / "in.csv", "-o", tmp_path / name, *flags)
        return status, message

    return run_convert


@pytest.mark.parametrize(
    ("name", "format"),
    [
        *[("a.PARQUET", None), ("a.txt", None), ("a.xml", None), ("a.json", None)],
        *[("a.json", "label-studio"), ("a", "yolo"), ("a", "vid")],
    ],
)
def test_round_trip_by_suffix(cli, tmp_path, convert, tracks, name, format):
    assert convert(name, *(["--to", format] if format else []))[0] == 0
    assert cli("convert", tmp_path / name, "-o", tmp_path / "back.csv")[0] == 0
    reloaded = tubelet.load(tmp_path / "back.csv")
    assert (
        np.array_equal(reloaded.frame, tracks.frame)
        and compute_iou(reloaded.box, tracks.box).min() >= 0.9
    )
    assert name == "a.txt" or reloaded.label[-1] == UNSAFE_LABEL


def test_moving_leaves_out_a_static_track(tmp_path, tracks):
    static = tracks.replace(box=np.tile([5, 5, 50, 50], (len(tracks), 1)), id=0 * tracks.id + 9)
    tubelet.save(tubelet.Tubelets.concatenate([tracks, static]), tmp_path / "a.csv")
    assert set(tubelet.convert(tmp_path / "a.csv", tmp_path / "b.csv", moving=True).id) == {1, 2}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_the_reviewed_column_is_kept(tmp_path, tracks, name):
    tubelet.save(tracks.replace(reviewed=tracks.id == 2), tmp_path / name)
    assert tubelet.load(tmp_path / name).reviewed.tolist() == (tracks.id == 2).tolist()


def test_the_video_gives_the_times(tmp_path, convert, tracks):
    convert("a.csv")
    assert np.allclose(
        tubelet.load(tmp_path / "a.csv").time, tracks.frame * 1001 / 30000, atol=1e-5
    )


def test_label_studio_gets_a_varying_rate_on_its_steady_clock(cli, tmp_path, get_variant):
    frame = np.arange(44)  # 0.04 s apart up to frame 40, then 0.2 s
    tracks = tubelet.Tubelets(box=np.c_[frame, frame, frame + 40, frame + 40], frame=frame)
    tubelet.save(tracks[38:43], tmp_path / "in.csv")
    video = "--video", get_variant("vfr.mp4")
    cli("convert", tmp_path / "in.csv", "-o", tmp_path / "a.json", "--to", "label-studio", *video)
    (task,) = json.loads((tmp_path / "a.json").read_text())
    items, fps = task["predictions"][0]["result"][0]["value"]["sequence"], task["data"]["fps"]
    displayed = (items[0]["frame"] - 1) / fps, items[-1]["frame"] / fps
    assert displayed == pytest.approx((38 / 25, 2.2), abs=1 / fps)
    cli("convert", tmp_path / "a.json", "-o", tmp_path / "back.csv", *video)
    reloaded = tubelet.load(tmp_path / "back.csv")
    assert reloaded.frame[-4:].tolist() == [39, 40, 41, 42]
    assert compute_iou(reloaded.box[-3:], tracks.box[40:43]).min() >= 0.9


def test_a_sequence_of_another_frame_size_is_refused(tmp_path, convert):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nimWidth=1920\nimHeight=1080\n")
    status, message = convert("a.xml")
    assert status == 1 and "1920 x 1080, but" in message and "176 x 144" in message


def test_the_saving_of_keyframes_is_reported(convert):
    assert "keyframes for 55 boxes (1 in " in convert("a.xml")[1]
    assert "length is unknown" in convert("a.xml", video=None)[1]


def test_a_yolo_set_has_the_labeled_images_and_validates_on_later_ones(tmp_path, convert, tracks):
    convert("set", "--to", "yolo")
    assert yaml.safe_load((tmp_path / "set/data.yaml").read_text())["names"] == {
        0: "person",
        1: UNSAFE_LABEL,
    }
    images = sorted((tmp_path / "set/images").glob("*/*.jpg"))
    assert [int(path.stem[-6:]) for path in images] == tracks.frame.tolist()
    assert [path.parent.name for path in images] == ["train"] * 44 + ["val"] * 11
    saved = np.asarray(Image.open(images[0]), float)
    errors = [
        np.abs(frame.to_rgb() - saved).mean() for frame in Video(CARPHONE).iterate_frames(8, 13)
    ]
    assert np.argmin(errors) == 2


@pytest.mark.parametrize(
    ("split", "expected"),
    [("0.5", ["train"] * 2 + ["val"] * 3), ("val", ["val"] * 5), ("test", ["test"] * 5)],
)
def test_a_yolo_set_takes_every_nth_frame_and_a_split(tmp_path, convert, tracks, split, expected):
    assert convert("set", "--to", "yolo", "--every", 10, "--split", split)[0] == 0
    images = sorted((tmp_path / "set/images").glob("*/*.jpg"))
    assert [int(path.stem[-6:]) for path in images] == [10, 20, 40, 100, 110]
    assert [path.parent.name for path in images] == expected
    assert yaml.safe_load((tmp_path / "set/data.yaml").read_text())[expected[-1]].endswith(
        expected[-1]
    )
    loaded, sampled = tubelet.load(tmp_path / "set"), tracks[tracks.frame % 10 == 0]
    assert loaded.label.tolist() == sampled.label.tolist()
    assert np.allclose(loaded.box, sampled.box, atol=0.01)
    assert "no such frame has a box" in convert("set", "--to", "yolo", "--every", 1000)[1]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("a.doc", [], "give --to"),
        ("a.csv", ["--every", 5], "--every has no effect without --to yolo"),
        ("set", ["--to", "yolo", "--split", 80], "split is '80', but must be"),
        ("a.xml", ["--to", "cvta"], "the nearest is 'cvat'"),
        ("in.csv", [], "would replace an input"),
        (".", ["--to", "vid"], "would replace an input"),
        ("none/a.csv", [], "cannot write"),
        ("a.json", ["--to", "label-studio"], "give --video"),
        ("a", ["--to", "yolo"], "give --video"),
        ("a.txt", ["--to", "otb"], "one object"),
    ],
)
def test_a_refused_output_leaves_nothing(tmp_path, convert, name, flags, cause):
    status, message = convert(name, *flags, video=None)
    assert status == 1 and cause in message and message.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_tracks_of_a_longer_video_are_refused(tmp_path, convert, tracks):
    tubelet.save(tracks.replace(frame=tracks.frame + 1), tmp_path / "in.csv")
    status, message = convert("a.xml")
    assert status == 1 and "only 120 frames" in message


def test_a_directory_is_replaced_only_if_unmodified(tmp_path, convert):
    directory = tmp_path / "set"
    assert convert("set", "--to", "vid")[0] == convert("set", "--to", "yolo")[0] == 0
    assert not list(directory.glob("*.xml"))
    (directory / "notes.txt").write_text("mine")
    assert "notes.txt" in convert("set", "--to", "yolo")[1]
    (directory / "notes.txt").unlink()
    (directory / "data.yaml").write_text("edited")
    assert convert("set", "--to", "yolo")[0] == 1
    assert (directory / "data.yaml").read_text() == "edited"


def test_a_damaged_video_gives_what_decodes_and_its_own_status(tmp_path, convert):
    data = bytearray(CARPHONE.read_bytes())
    data[len(data) // 5 : len(data) // 5 + 30_000] = bytes(30_000)
    (tmp_path / "bad.mp4").write_bytes(data)
    status, message = convert("set", "--to", "yolo", video=tmp_path / "bad.mp4")
    assert status == 3 and "damaged" in message and len(tubelet.load(tmp_path / "set"))


@pytest.mark.parametrize(
    "format", [name for name in FORMAT_MODULES if name not in ("parquet", "otb", "davis")]
)
def test_no_exchange_format_names_the_video_directory(tmp_path, convert, format):
    (tmp_path / "private").mkdir()
    convert("out", "--to", format, video=shutil.copy(CARPHONE, tmp_path / "private"))
    files = [path for path in (tmp_path / "out", *tmp_path.glob("out/**/*")) if path.is_file()]
    assert files and not any(b"private" in path.read_bytes() for path in files)


def test_pycocotools_reads_coco(tmp_path, convert, tracks):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    convert("a.json")
    coco = COCO(tmp_path / "a.json")
    rows = coco.loadAnns(coco.getAnnIds())
    assert [coco.imgs[row["image_id"]]["frame_id"] for row in rows] == tracks.frame.tolist()
    assert [coco.cats[row["category_id"]]["name"] for row in rows] == list(tracks.label)
    scoring = COCOeval(coco, coco.loadRes([dict(row) for row in rows]), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_pandas_reads_parquet_as_it_reads_csv(tmp_path, convert):
    pandas = pytest.importorskip("pandas")
    convert("a.parquet"), convert("a.csv")
    tables = pandas.read_parquet(tmp_path / "a.parquet"), pandas.read_csv(tmp_path / "a.csv")
    assert list(tables[0]) == list(tables[1]) and tables[0].label.iloc[-1] == UNSAFE_LABEL
    assert np.allclose(*(table.select_dtypes("number") for table in tables), atol=1e-6)


def test_supervision_reads_yolo(tmp_path, convert, tracks):
    supervision = pytest.importorskip("supervision")
    convert("set", "--to", "yolo")
    positions = (str(tmp_path / "set" / name) for name in ("images/val", "labels/val", "data.yaml"))
    data = supervision.DetectionDataset.from_yolo(*positions)
    boxes = [data.annotations[name].xyxy[0] for name in sorted(data.annotations)]
    assert data.classes == ["person", UNSAFE_LABEL] and np.allclose(
        boxes, tracks.box[44:], atol=0.01
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("format", "name", "loaded"), [("cvat", "a.xml", "cvat"), ("yolo", "set", "yolo")]
)
def test_datumaro_reads(tmp_path, convert, tracks, format, name, loaded):
    datumaro = pytest.importorskip("datumaro")
    convert(name, "--to", format)
    data = datumaro.Dataset.import_from(str(tmp_path / name), loaded)
    names = [label.name for label in data.categories()[datumaro.AnnotationType.label]]
    displayed = {
        int(item.id[-6:]): box
        for item in data
        for box in item.annotations
        if not box.attributes.get("outside")
    }
    assert displayed.keys() >= {10, 29, 35, 49, 100, 119}
    for frame, box in displayed.items():
        expected = tracks[tracks.frame == frame]
        assert names[box.label] == expected.label[0]
        assert compute_iou(np.array(box.points), expected.box[0]) >= 0.9


@pytest.mark.heavy
def test_label_studios_sdk_accepts_and_interpolates_a_task(tmp_path, convert, tracks):
    pytest.importorskip("label_studio_sdk")
    from label_studio_sdk._extensions.label_studio_tools.postprocessing import video
    from label_studio_sdk.label_interface import LabelInterface

    tubelet.save(tracks.replace(classes=("person", "car")), tmp_path / "in.csv")
    convert("a.json", "--to", "label-studio")
    (task,) = json.loads((tmp_path / "a.json").read_text())
    project = LabelInterface("""<View>
        <Video name="video" value="$video" frameRate="29.97"/>
        <VideoRectangle name="box" toName="video"/>
        <Labels name="labels" toName="video"><Label value="person"/><Label value="car"/></Labels>
    </View>""")
    assert project.validate_prediction(task["predictions"][0])
    regions = video.extract_key_frames(task["predictions"][0]["result"])
    items = [item for region in regions for item in region["value"]["sequence"]]
    assert [item["frame"] - 1 for item in items] == tracks.frame.tolist()
    boxes = [[i["x"], i["y"], i["x"] + i["width"], i["y"] + i["height"]] for i in items]
    assert compute_iou(np.multiply(boxes, [1.76, 1.44] * 2), tracks.box).min() >= 0.9
