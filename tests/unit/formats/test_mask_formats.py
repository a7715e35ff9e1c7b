"""Masks in each format: round trips, and other projects' readers."""

import json
import os

import cv2
import numpy as np
import pandas
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from trackeval import datasets, metrics

import tubelet
from tubelet import Mask, TubeletError, Tubelets, VideoInfo
from tubelet.config.format_registry import MASK_FORMATS
from tubelet.formats.mask_polygons import rasterize_polygons, trace_polygon

HEIGHT, WIDTH, FRAME_COUNT = 60, 90, 5


pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def make_id_images(seed, count=3):
    """Smooth random regions, with holes and separate parts. Frame 2 is empty."""
    noise = np.random.default_rng(seed).normal(size=(FRAME_COUNT, 4, 6, count + 1))
    planes = np.array(
        [cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) for grid in noise]
    )
    images = planes.argmax(axis=3).astype(np.uint8)
    images[2] = 0
    return images


def convert_to_tracks(images, video=None):
    rows = [
        (frame, value) for frame, image in enumerate(images) for value in np.unique(image) if value
    ]
    masks = [Mask.from_array(images[frame] == value, 0.5) for frame, value in rows]
    frame, track_id = np.reshape(rows, (-1, 2)).T
    return Tubelets(
        box=np.reshape([mask.box for mask in masks], (-1, 4)),
        frame=frame,
        id=track_id,
        mask=masks,
        classes=("dog",),
        video=video or VideoInfo(WIDTH, HEIGHT, 25, FRAME_COUNT),
    )


def write_id_images(directory, images):
    directory.mkdir(parents=True)
    for index, pixels in enumerate(images):
        image = Image.fromarray(pixels)
        image.putpalette(bytes(range(256)) * 3)
        image.save(directory / f"{index:05}.png")


@pytest.fixture
def tracks(tmp_path):
    (tmp_path / "video").mkdir()
    for index in range(FRAME_COUNT):
        Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / f"video/{index}.png")
    return convert_to_tracks(
        make_id_images(0), VideoInfo(WIDTH, HEIGHT, 25, FRAME_COUNT, str(tmp_path / "video"))
    )


@pytest.mark.parametrize("format", MASK_FORMATS)
def test_round_trip(tmp_path, tracks, format):
    tubelet.save(tracks, tmp_path / "out", format)
    loaded = tubelet.load(tmp_path / "out", format)
    assert loaded.frame.tolist() == tracks.frame.tolist() and set(loaded.label) == {"dog"}
    ious = [
        first.compute_iou(second) for first, second in zip(loaded.mask, tracks.mask, strict=True)
    ]
    if format == "yolo":
        assert min(ious) > 0.95
    else:
        assert set(ious) == {1} and loaded.id.tolist() == tracks.id.tolist()
    if format in ("parquet", "coco"):
        assert list(loaded.mask) == list(tracks.mask)


@pytest.mark.parametrize("format", ["parquet", "coco", "cvat", "yolo"])
def test_a_row_without_a_mask_keeps_its_box(tmp_path, tracks, format):
    tubelet.save(tracks.replace(mask=[None, *tracks.mask[1:]]), tmp_path / "out", format)
    assert tubelet.load(tmp_path / "out", format).box[0] == pytest.approx(tracks.box[0], abs=0.01)


def test_a_data_frame_keeps_its_masks(tmp_path, tracks):
    tubelet.save(tubelet.to_pandas(tracks), tmp_path / "a.parquet")
    assert list(tubelet.load(tmp_path / "a.parquet").mask) == list(tracks.mask)


def test_convert_drops_masks_on_request_or_with_a_warning(cli, tmp_path, tracks):
    tubelet.save(tracks, tmp_path / "a.json")
    assert "only the boxes" in cli("convert", tmp_path / "a.json", "-o", tmp_path / "a.csv")[2]
    assert cli("convert", tmp_path / "a.json", "-o", tmp_path / "a.xml", "--no-masks")[0] == 0
    assert "<track" in (tmp_path / "a.xml").read_text()
    assert (
        "have none" in cli("convert", tmp_path / "a.csv", "-o", tmp_path / "b", "--to", "davis")[2]
    )


def test_masks_of_another_frame_size_are_refused(tmp_path, tracks):
    with pytest.raises(TubeletError, match="90 x 60 and 100 x 70"):
        tubelet.save(tracks.replace(video=VideoInfo(100, 70)), tmp_path / "a.json")


def test_pycocotools_reads_coco_and_parquet(tmp_path, tracks):
    for name in ("a.json", "a.parquet"):
        tubelet.save(tracks, tmp_path / name)
    coco, cells = COCO(tmp_path / "a.json"), pandas.read_parquet(tmp_path / "a.parquet")["mask"]
    for annotation, cell, mask in zip(coco.anns.values(), cells, tracks.mask, strict=True):
        assert annotation["area"] == mask.area
        assert (coco.annToMask(annotation) == mask.decode()).all()
        assert (coco_mask.decode(cell) == mask.decode()).all()


def test_supervision_reads_yolo_segmentation(tmp_path, tracks):
    root = tmp_path / "set"
    tubelet.save(tracks, root, "yolo")
    paths = (str(root / name) for name in ("images/val", "labels/val", "data.yaml"))
    ((_, _, detections),) = supervision.DetectionDataset.from_yolo(*paths)
    for pixels, mask in zip(detections.mask, tracks.mask[tracks.frame == 4], strict=True):
        assert Mask.from_array(pixels).compute_iou(mask) > 0.8  # OpenCV also fills the outline


@pytest.mark.heavy
def test_datumaro_reads_cvat_masks(tmp_path, tracks):
    datumaro = pytest.importorskip("datumaro")
    tubelet.save(tracks, tmp_path / "a.xml")
    (tmp_path / "images").symlink_to(tracks.video.path)  # Datumaro needs every listed image
    items = datumaro.Dataset.import_from(str(tmp_path / "a.xml"), "cvat")
    shapes = [shape for item in items for shape in item.annotations]
    for shape, mask, track_id in zip(shapes, tracks.mask, tracks.id, strict=True):
        assert (shape.image == mask.decode()).all()
        assert int(shape.attributes["tubelet_id"]) == track_id


@given(st.integers(0, 2**32))
def test_a_traced_polygon_keeps_holes_and_separate_parts(seed):
    mask = Mask.from_array(make_id_images(seed, 1)[0] | np.eye(HEIGHT, WIDTH, dtype=np.uint8))
    assert rasterize_polygons([trace_polygon(mask)], mask.size).compute_iou(mask) > 0.93


def test_polygons_of_cvat_and_coco_cover_the_pixel_centers_inside(tmp_path):
    expected = np.tril(np.ones((4, 6), bool))
    size = "<original_size><width>6</width><height>4</height></original_size>"
    (tmp_path / "a.xml").write_text(
        f'<annotations><meta>{size}</meta><track id="3" label="a">'
        '<polygon frame="0" points="0,-0.1;4.1,4;0,4"/></track></annotations>'
    )
    annotation = {"image_id": 1, "category_id": 1, "segmentation": [[0, -0.1, 4.1, 4, 0, 4]]}
    image = {"id": 1, "frame_index": 0, "width": 6, "height": 4}
    content = {
        "images": [image],
        "annotations": [annotation],
        "categories": [{"id": 1, "name": "a"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    for name in ("a.xml", "a.json"):
        assert (tubelet.load(tmp_path / name).mask[0].decode() == expected).all()


def test_masks_that_cvat_exports_as_one_frame_tracks_keep_their_ids(tmp_path):
    shape = (
        '<mask frame="{}" outside="{}" rle="1, 4, 1" left="1" top="0" width="3" height="2">'
        '<attribute name="tubelet_id">7</attribute></mask>'
    )
    body = "".join(
        f'<track id="{frame}" label="a">{shape.format(frame, 0)}'
        f"{shape.format(frame + 1, 1)}</track>"
        for frame in (0, 1)
    )
    (tmp_path / "a.xml").write_text(f"<annotations>{body}</annotations>")
    loaded = tubelet.load(tmp_path / "a.xml", video=VideoInfo(4, 2))
    assert loaded.id.tolist() == [7, 7]
    assert loaded.mask[1].decode().tolist() == [[0, 0, 1, 1], [0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("ids", "values", "mode"),
    [([0, 4, 254], [255, 4, 254], "P"), ([1, 255, 300], [1, 255, 300], "I;16")],
)
def test_davis_values_are_ids(tmp_path, tracks, ids, values, mode):
    tracks = tracks.replace(id=np.array(ids)[tracks.id - 1])
    tubelet.save(tracks, tmp_path / "out", "davis")
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == [f"{index:05}.png" for index in range(FRAME_COUNT)]
    assert {Image.open(file).mode for file in files} == {mode}
    assert (np.array([*map(Image.open, files)]) == np.array([0, *values])[make_id_images(0)]).all()
    assert tubelet.load(tmp_path / "out").id.tolist() == tracks.id.tolist()


def test_a_davis_directory_is_replaced_only_if_unmodified(tmp_path, tracks):
    for _ in range(2):
        tubelet.save(tracks, tmp_path / "out", "davis")
    os.utime(tmp_path / "out/00001.png")
    write_id_images(tmp_path / "labels", make_id_images(0))
    for name in ("out", "labels"):
        with pytest.raises(TubeletError, match="cannot replace it"):
            tubelet.save(tracks, tmp_path / name, "davis")


@pytest.mark.parametrize("result_count", [0, 2, 3])
def test_trackeval_reads_davis_and_gives_the_same_j_and_f(tmp_path, result_count):
    (tmp_path / "results").mkdir()
    for seed, name in enumerate("ab"):
        truth = make_id_images(seed)
        result = np.roll(truth, (seed + 1, 2), axis=(1, 2)) % (result_count + 1)
        result[0, :9, :9] = result[2, :5, :5] = result_count
        truth[1, 20:30] = 255
        write_id_images(tmp_path / "truth" / name, truth)
        tubelet.save(convert_to_tracks(result), tmp_path / "results" / name, "davis")
    config = {"GT_FOLDER": str(tmp_path / "truth"), "TRACKERS_FOLDER": str(tmp_path)}
    config |= {"TRACKERS_TO_EVAL": ["results"], "TRACKER_SUB_FOLDER": "", "PRINT_CONFIG": False}
    dataset, metric = datasets.DAVIS(config), metrics.JAndF()
    raw_data = {name: dataset.get_raw_seq_data("results", name) for name in "ab"}
    expected = metric.combine_sequences({
        name: metric.eval_sequence(dataset.get_preprocessed_seq_data(data, "general"))
        for name, data in raw_data.items()
    })  # fmt: skip
    total = tubelet.evaluate(tmp_path / "truth", tmp_path / "results").total
    assert total["J"] == pytest.approx(100 * expected["J-Mean"])
    assert total["F"] == pytest.approx(100 * expected["F-Mean"])


def test_eval_adds_j_and_f_for_a_clip_directory_with_masks(cli, tmp_path, tracks):
    write_id_images(tmp_path / "clip/masks", make_id_images(0))
    tubelet.save(tracks, tmp_path / "clip/gt.txt")
    (tmp_path / "clip/labels.txt").write_text("dog\n")
    tubelet.save(tracks, tmp_path / "a.parquet")
    total = tubelet.evaluate(tmp_path / "clip", tmp_path / "a.parquet").total
    assert (total["HOTA"], total["J"], total["F"]) == pytest.approx((100, 100, 100))
    tubelet.save(tracks, tmp_path / "a.csv")
    assert "J" not in tubelet.evaluate(tmp_path / "clip", tmp_path / "a.csv").total
    assert "a.csv: has no masks" in cli("eval", tmp_path / "clip/masks", tmp_path / "a.csv")[2]
