"""Shapes, frame numbers and track ids in the files of CVAT, Label Studio and COCO producers."""

import json
import subprocess
import sys
import zipfile

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import tubelet
from tubelet import TubeletError, Tubelets, VideoInfo
from tubelet.core.boxes import compute_iou

BOX = 'xtl="10" ytl="10" xbr="40" ybr="70"'


def write_cvat(path, body, start=0, stop=9, frame_filter=""):
    path.write_text(
        f"<annotations><meta><job><start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>"
        f"<frame_filter>{frame_filter}</frame_filter></job></meta>{body}</annotations>"
    )
    return path


def format_track(*shapes, track_id=0):
    return f'<track id="{track_id}" label="person">{"".join(shapes)}</track>'


def write_images(directory, names):
    directory.mkdir()
    for name in names:
        Image.new("RGB", (160, 120)).save(directory / name)
    return directory


def write_video(path, frame_count, audio_seconds=0):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=160, height=120)
        if audio_seconds:
            audio = container.add_stream("pcm_s16le", 8000, layout="mono")
            samples = np.zeros((1, 8000 * audio_seconds), np.int16)
            frame = av.AudioFrame.from_ndarray(samples, layout="mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
        for _ in range(frame_count):
            image = np.full((120, 160, 3), 200, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


SHAPES = [
    ('ellipse cx="50" cy="60" rx="10" ry="20"', [40, 40, 60, 80]),
    ('ellipse cx="50" cy="60" rx="10" ry="20" rotation="90"', [30, 50, 70, 70]),
    ('ellipse cx="50" cy="60" rx="10" ry="10" rotation="45"', [40, 50, 60, 70]),
    ('polygon points="5,9;20.5,2;11,30"', [5, 2, 20.5, 30]),
    ('mask rle="1, 4, 1" left="7" top="8" width="3" height="2"', [7, 8, 10, 10]),
    ('box xtl="40" ytl="70" xbr="10" ybr="10"', [10, 10, 40, 70]),
]


@pytest.mark.parametrize(("shape", "expected"), SHAPES)
def test_cvat_shapes_become_enclosing_boxes(tmp_path, shape, expected):
    body = format_track(f'<{shape} frame="8"/>')
    body += f'<image id="3"><{shape} label="face"/><tag label="sunny"/></image>'
    tracks = tubelet.load(write_cvat(tmp_path / "a.xml", body))
    assert tracks.frame.tolist() == [3, 8, 9] and tracks.id.tolist() == [-1, 0, 0]
    assert np.allclose(tracks.box, expected)


@pytest.mark.parametrize("shape", ["polyline", "points", "cuboid", "skeleton"])
def test_other_cvat_shapes_are_refused(tmp_path, shape):
    for body in (format_track(f'<{shape} frame="0"/>'), f'<image id="0"><{shape}/></image>'):
        with pytest.raises(TubeletError, match=f"<{shape}>"):
            tubelet.load(write_cvat(tmp_path / "a.xml", body))


def test_cvat_rotation_is_interpolated_along_the_shorter_arc(tmp_path):
    shapes = f'<box frame="0" rotation="300" {BOX}/>', f'<box frame="2" rotation="60" {BOX}/>'
    tracks = tubelet.load(write_cvat(tmp_path / "a.xml", format_track(*shapes)))
    assert np.allclose(tracks.box[1], [10, 10, 40, 70])


def test_redact_hides_a_cvat_ellipse(cli, tmp_path):
    video = write_video(tmp_path / "v.mp4", 10)
    labels = write_cvat(tmp_path / "a.xml", format_track(f'<{SHAPES[0][0]} frame="0"/>'))
    options = "--tracks", labels, "--no-detect", "--style", "fill", "-o", tmp_path / "out.mp4"
    assert cli("redact", video, *options)[0] == 0
    with av.open(tmp_path / "out.mp4") as container:
        frames = np.stack([frame.to_ndarray(format="gray") for frame in container.decode()])
    assert frames[:, 40:80, 40:60].max() < 150 < frames[:, :, 120:].min()


def test_track_ids_survive_renumbering_by_cvat(tmp_path):
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9]]
    tubelet.save(Tubelets(box=boxes, id=[2, 7], frame=[0, 0]), tmp_path / "a.xml")
    text = (tmp_path / "a.xml").read_text().replace('id="2"', 'id="1"').replace('id="7"', 'id="2"')
    attribute = '<attribute name="tubelet_id">%s</attribute>'
    drawn = f'<track id="0" label="object"><box frame="1" {BOX}>{attribute % ""}</box></track>'
    split = f'<track id="3" label="object"><box frame="2" {BOX}>{attribute % 2}</box></track>'
    (tmp_path / "a.xml").write_text(text.replace("</meta>", f"</meta>{split}{drawn}"))
    tracks = tubelet.load(tmp_path / "a.xml")
    assert tracks.id.tolist() == [2, 7, 8, 9] and tracks.box[:2].tolist() == boxes


def test_cvat_images_are_matched_by_name(tmp_path):
    directory = write_images(tmp_path / "images", ["1.jpg", "2.jpg", "10.jpg"])
    body = f'<image id="1" name="10.jpg"><box label="a" {BOX}/></image>'
    labels = write_cvat(tmp_path / "a.xml", body, stop=2)
    assert tubelet.convert(labels, tmp_path / "a.csv", video=directory).frame.tolist() == [2]


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("result_length", [150, 200])
def test_eval_scores_only_the_frames_of_a_cvat_job(tmp_path, step, result_length):
    track = format_track(f'<box frame="100" {BOX}/>')
    labels = write_cvat(tmp_path / "a.xml", track, 100, 149, f"step={step}")
    frames = np.arange(result_length)
    boxes = np.where((frames % step == 100 % step)[:, None], [10, 10, 40, 70], [90, 0, 99, 9])
    result = Tubelets(box=boxes, frame=frames, classes=("person",))
    assert tubelet.evaluate(labels, result).total["HOTA"] == pytest.approx(100)
    assert tubelet.evaluate(labels, result[frames != 107]).total["HOTA"] < 99


def test_a_zip_is_read_by_its_content(tmp_path):
    coco = write_coco(tmp_path / "a.json", [{"file_name": "frame_000004.png"}]).read_text()
    members = {
        "mot": {"gt/gt.txt": "5,1,10,10,30,60,1,1,1\n", "gt/labels.txt": "person\n"},
        "coco": {"annotations/instances_default.json": coco},
    }
    for name, files in members.items():
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            for member, text in files.items():
                archive.writestr(member, text)
        tracks = tubelet.load(tmp_path / f"{name}.zip")
        assert (*tracks.frame, *tracks.label, *tracks.box[0]) == (4, "person", 10, 10, 40, 70)


def test_writing_cvat_needs_no_compiler_cache(tmp_path):
    script = (
        "import sys, tubelet\n"
        "tubelet.save(tubelet.Tubelets(box=[[0, 0, 9, 9]] * 3, frame=range(3)), sys.argv[1])\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.xml"], check=True)


def test_long_tracks_stay_within_the_keyframe_tolerance(tmp_path):
    corners = np.random.default_rng(0).normal(size=(1500, 2)).cumsum(axis=0)
    tracks = Tubelets(box=np.c_[corners, corners + 80], frame=np.arange(1500))
    tubelet.save(tracks, tmp_path / "a.xml")
    assert compute_iou(tubelet.load(tmp_path / "a.xml").box, tracks.box).min() >= 0.9
    assert (tmp_path / "a.xml").read_text().count("<box") < 150


def write_label_studio(path, keyframes, rate=25, extra_results=(), **value):
    defaults = {"x": 10, "y": 10, "width": 20, "height": 40, "enabled": False}
    sequence = [defaults | {"time": item["frame"] / rate} | item for item in keyframes]
    region = {"id": "a", "type": "videorectangle", "value": value | {"sequence": sequence}}
    task = {"data": {"video": "v.mp4"}, "annotations": [{"result": [region, *extra_results]}]}
    path.write_text(json.dumps([task]))
    return path


def test_label_studio_negative_sizes_extend_up_and_left(tmp_path):
    path = write_label_studio(tmp_path / "a.json", [{"frame": 1, "y": 90, "height": -40}])
    assert tubelet.load(path, video=VideoInfo(100, 100, 25)).box.tolist() == [[10, 50, 30, 90]]


def test_label_studio_rotates_about_the_first_corner_between_keyframes(tmp_path):
    keyframes = [{"frame": 1, "enabled": True}, {"frame": 5, "rotation": 120}]
    path = write_label_studio(tmp_path / "a.json", keyframes)
    assert np.allclose(tubelet.load(path, video=VideoInfo(100, 100, 25)).box[3], [-30, 10, 10, 30])


@pytest.mark.parametrize(
    ("rate", "tick", "fps", "frame_count", "expected"),
    [
        (24, 169, 25, 200, [175]),
        (30, 18001, 30000 / 1001, 18000, [17982]),
        (30, 5, 10, 20, [1]),  # no frame begins at this tick
        (10, 3, 30, 60, [5, 6, 7]),
    ],
)
def test_label_studio_frames_are_converted_by_time(
    tmp_path, rate, tick, fps, frame_count, expected
):
    path = write_label_studio(tmp_path / "a.json", [{"frame": tick}], rate)
    tracks = tubelet.load(path, video=VideoInfo(160, 120, fps, frame_count))
    assert tracks.frame.tolist() == expected


def test_label_studio_timeline_may_cover_longer_audio(tmp_path):
    keyframes = [{"frame": 1, "enabled": True}, {"frame": 75}]
    path = write_label_studio(tmp_path / "a.json", keyframes, framesCount=75, duration=3)
    video = write_video(tmp_path / "audio.mov", 25, audio_seconds=3)
    assert tubelet.convert(path, tmp_path / "a.csv", video=video).frame.tolist() == [*range(25)]
    for frame_count in (25, 125):
        video = write_video(tmp_path / f"{frame_count}.mov", frame_count)
        with pytest.raises(TubeletError, match=r"labelled on a video of 3\.0 s"):
            tubelet.convert(path, tmp_path / "a.csv", video=video)


def test_other_label_studio_regions_are_refused(tmp_path):
    def load_with_result(result_type, region_id="b", **value):
        result = {"id": region_id, "type": result_type, "value": value}
        path = write_label_studio(tmp_path / "a.json", [{"frame": 1}], extra_results=[result])
        return tubelet.load(path, video=VideoInfo(100, 100, 25))

    assert len(load_with_result("choices", choices=["night"])) == 1
    assert len(load_with_result("labels", "a", sequence=[])) == 1
    with pytest.raises(TubeletError, match="polygonlabels"):
        load_with_result("polygonlabels", points=[])
    with pytest.raises(TubeletError, match="'labels'"):
        load_with_result("labels", sequence=[])


def test_eval_takes_the_video_that_label_studio_needs(cli, tmp_path):
    path = write_label_studio(tmp_path / "a.json", [{"frame": 2}])
    tubelet.save(Tubelets(box=[[16, 12, 48, 60]], frame=[1]), tmp_path / "a.csv")
    video = write_video(tmp_path / "v.mp4", 5)
    output = cli("eval", path, tmp_path / "a.csv", "--video", video, "--json")[1]
    assert json.loads(output)["total"]["HOTA"] == pytest.approx(100)


def write_coco(path, images, **annotation):
    """One annotation on each image."""
    images = [{"id": index} | image for index, image in enumerate(images, 1)]
    annotation = annotation or {"bbox": [10, 10, 30, 60]}
    annotations = [{"image_id": image["id"], "category_id": 1} | annotation for image in images]
    categories = [{"id": 1, "name": "person"}]
    data = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(data))
    return path


@pytest.mark.parametrize(
    ("names", "frame_ids", "expected"),
    [
        (["frame_000100.png", "frame_000105.png"], None, [100, 105]),
        (["frame_000001.png", "frame_000002.png"], None, [0, 1]),
        (["000000.jpg", "000007.jpg"], None, [0, 7]),
        (["000100.jpg", "000101.jpg"], None, "ambiguous"),
        (["a.jpg", "b.jpg"], None, "without frame numbers"),
        (["v/img1/000001.jpg", "v/img1/000002.jpg"], [1, 2], [0, 1]),
        (["v/img1/000002.jpg", "v/img1/000003.jpg"], [1, 2], [1, 2]),
        (["v/img1/000101.jpg", "v/img1/000102.jpg"], [1, 2], "ambiguous"),
        (["a.jpg", "b.jpg"], [0, 4], [0, 4]),
        (["a.jpg", "b.jpg"], [1, 2], "ambiguous"),
    ],
)
def test_coco_frame_numbers_are_right_or_refused(tmp_path, names, frame_ids, expected):
    images = [{"file_name": name} for name in names]
    for image, frame_id in zip(images, frame_ids or (), strict=False):
        image["frame_id"] = frame_id
    path, video = write_coco(tmp_path / "a.json", images), VideoInfo(frame_count=200)
    if isinstance(expected, str):
        with pytest.raises(TubeletError, match=expected):
            tubelet.load(path, video=video)
    else:
        assert tubelet.load(path, video=video).frame.tolist() == expected


def test_coco_uses_the_names_of_an_image_directory(tmp_path):
    names = ["000001.jpg", "000002.png", "000005 ß.jpg"]
    directory = write_images(tmp_path / "images", names)
    path = write_coco(tmp_path / "a.json", [{"file_name": f"x/{names[2]}", "frame_id": 1}])
    assert tubelet.convert(path, tmp_path / "b.json", video=directory).frame.tolist() == [2]
    images = json.loads((tmp_path / "b.json").read_text())["images"]
    assert [image["file_name"] for image in images] == names


@pytest.mark.parametrize("seed", range(5))
def test_coco_masks_give_the_box_of_pycocotools(tmp_path, seed):
    mask = np.random.default_rng(seed).random((300, 40)) < 0.0005 * (seed + 1)
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    segmentation = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    left, top, width, height = coco_mask.toBbox(encoded)
    tracks = tubelet.load(write_coco(tmp_path / "a.json", [{}], segmentation=segmentation))
    assert tracks.box.tolist() == [[left, top, left + width, top + height]]


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ({"segmentation": [[5, 9, 20, 2, 11, 30], [1, 5, 2, 5, 2, 6]]}, [1, 2, 20, 30]),
        ({"segmentation": {"size": [4, 3], "counts": [3, 2, 7]}, "iscrowd": 1}, [0, 0, 2, 4]),
        ({"bbox": [10, 10, 20, 40], "attributes": {"rotation": 90}}, [0, 20, 40, 40]),
    ],
)
def test_coco_shapes_become_enclosing_boxes(tmp_path, annotation, expected):
    tracks = tubelet.load(write_coco(tmp_path / "a.json", [{}], **annotation))
    assert np.allclose(tracks.box, [expected])


def test_a_coco_annotation_without_a_region_is_refused(tmp_path):
    with pytest.raises(TubeletError, match="neither `bbox` nor `segmentation`"):
        tubelet.load(write_coco(tmp_path / "a.json", [{}], keypoints=[1, 1, 2]))


def test_coco_from_cvat_restores_track_ids(tmp_path):
    attributes = {"track_id": 0, "tubelet_id": "7"}
    path = write_coco(tmp_path / "a.json", [{}], bbox=[0, 0, 9, 9], attributes=attributes)
    assert tubelet.load(path).id.tolist() == [7]


def test_a_large_frame_index_does_not_inflate_coco(tmp_path):
    tracks = Tubelets(box=[[0, 0, 9, 9]] * 2, frame=[0, 4_000_000])
    tubelet.save(tracks, tmp_path / "a.json")
    assert (tmp_path / "a.json").stat().st_size < 2000
    assert tubelet.load(tmp_path / "a.json").frame.tolist() == [0, 4_000_000]
    with pytest.raises(TubeletError, match="limit"):
        tubelet.save(tracks.replace(frame=[0, 99_999_999]), tmp_path / "a.json")
