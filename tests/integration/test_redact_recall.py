"""`redact` leaks neither a detection nor a supplied box."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support.synthetic_videos import encode_video, make_texture
from support.video_variants import read_images

import tubelet
from tubelet import Source, TubeletError, Tubelets

WIDTH, HEIGHT = 160, 120


def write_images(directory, images):
    directory.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(directory / f"{index}.png", compress_level=1)
    return directory


def make_background(frame_count, pan=0, width=WIDTH, height=HEIGHT):
    scene = np.dstack([make_texture(0, width + pan * frame_count, height)] * 3)
    return [scene[:, pan * index :][:, :width].copy() for index in range(frame_count)]


def detect_red(image, score=0.95):
    """Boxes every area whose red exceeds its green, even by one level."""
    mask = (image[..., 0] > image[..., 1]).astype(np.uint8)
    components = cv2.connectedComponentsWithStats(mask)[2][1:]
    return [[x, y, x + w, y + h, score, "person"] for x, y, w, h, _ in components]


def is_enclosed(regions, frame_index, box):
    candidates = regions.box[regions.frame == frame_index]
    return ((candidates[:, :2] <= box[:2]) & (candidates[:, 2:] >= box[2:])).all(axis=1).any()


def is_black(video, frame_index, box):
    x1, y1, x2, y2 = box
    return read_images(video)[frame_index, y1:y2, x1:x2].max() < 25


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output.mp4"


@pytest.fixture
def gray_images(tmp_path):
    return write_images(tmp_path / "grey", np.full((10, HEIGHT, WIDTH, 3), 128, np.uint8))


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_a_brief_appearance_during_a_pan_is_redacted(tmp_path, output, preset):
    images = make_background(30, pan=1)
    for index in (14, 15, 16):
        images[index][30:90, 110:135] = 255, 0, 0
    video = write_images(tmp_path / "images", images)
    tubelet.redact(video, output, model=detect_red, style="fill", preset=preset)
    assert all(is_black(output, index, (110, 30, 135, 90)) for index in (14, 15, 16))


def test_one_level_of_one_pixel_on_one_frame_reaches_the_detector(tmp_path, output):
    images = make_background(12, width=640, height=480)
    images[7][301, 403, 0] += 1
    regions = tubelet.redact(write_images(tmp_path / "images", images), output, model=detect_red)
    assert is_enclosed(regions, 7, [403, 301, 404, 302])


def test_a_change_of_chroma_alone_is_redacted(tmp_path, output):
    images = np.full((12, 240, 320, 3), 100, np.uint8)
    images[5, 96:128, 96:128] = 170, 64, 100  # BT.601 luma 100
    video = encode_video(tmp_path / "video.mp4", images)

    def detect(image):
        return [[96, 96, 128, 128, 0.9, "person"]] * bool(image[112, 112, 0] > 140)

    tubelet.redact(video, output, model=detect, style="fill")
    assert is_black(output, 5, (96, 96, 128, 128))


def test_only_identical_frames_skip_the_detector(tmp_path, output):
    images, inputs = make_background(20), []
    for image in images[10:]:
        image[30:90, 20:45] = 255, 0, 0

    def detect(image):
        inputs.append(image)
        return detect_red(image)

    regions = tubelet.redact(write_images(tmp_path / "images", images), output, model=detect)
    assert len(inputs) == 2
    assert all(is_enclosed(regions, index, [20, 30, 45, 90]) for index in range(10, 20))


@pytest.mark.parametrize("seed", range(4))
def test_every_detection_lies_within_a_region(tmp_path, output, seed):
    """Erratic boxes, scores and classes, across a cut, a flash and a black frame."""
    rng = np.random.default_rng(seed)
    images = make_background(24, pan=3)
    images[8][:], images[13][:] = 255, 0
    images[18:] = [np.ascontiguousarray(image[::-1]) for image in images[18:]]
    anchors, detections = rng.uniform(0, 80, (6, 2)), []
    for index, image in enumerate(images):
        image[0, 0] = index
        corners = anchors + rng.uniform(0, 8, (6, 2))
        box = np.hstack([corners, corners + rng.uniform(0.5, 30, (6, 2))])
        scores, labels = rng.choice([0.06, 0.2, 0.999], 6), rng.choice(["person", "car"], 6)
        rows = [[*row, score, label] for row, score, label in zip(box, scores, labels, strict=True)]
        detections.append([row for row in rows if rng.random() < 0.6])
    regions = tubelet.redact(
        write_images(tmp_path / "images", images), output, margin=0, extend=0,
        model=lambda image: detections[image[0, 0, 0]],
    )  # fmt: skip
    for index, rows in enumerate(detections):
        assert all(is_enclosed(regions, index, row[:4]) for row in rows if row[5] == "person")


def test_min_score_excludes_lower_detections(gray_images, output):
    def detect(image):
        return [[10, 10, 30, 50, 0.95, "person"], [110, 10, 130, 50, 0.2, "person"]]

    regions = tubelet.redact(gray_images, output, model=detect, min_score=0.5)
    assert len(regions) == 10 and regions.box[:, 2].max() < 60


def test_a_stranger_on_one_frame_in_front_of_a_kept_track_is_redacted(tmp_path, output):
    images = make_background(10)
    images[4][0, 0] = 0
    kept_box, stranger_box = [40, 20, 80, 100], [44, 36, 76, 100]

    def detect(image):
        return [[*box, 0.95, "person"] for box in [kept_box, stranger_box][: 2 - image[0, 0].any()]]

    regions = tubelet.redact(
        write_images(tmp_path / "images", images), output, model=detect, extend=0,
        tracks=Tubelets(box=[kept_box] * 10, frame=range(10)), keep=[1],
    )  # fmt: skip
    assert regions.frame.tolist() == [4] and is_enclosed(regions, 4, stranger_box)


@pytest.mark.parametrize(("score", "expected_frames"), [(0.2, [4]), (0.9, list(range(10)))])
def test_a_low_score_box_on_a_kept_track_is_not_extended(tmp_path, output, score, expected_frames):
    images = make_background(10)
    images[4][0, 0] = 0
    regions = tubelet.redact(
        write_images(tmp_path / "images", images), output, keep=[1],
        tracks=Tubelets(box=[[40, 20, 80, 100]] * 10, frame=range(10)),
        model=lambda image: [] if image[0, 0].any() else [[70, 20, 110, 100, score, "person"]],
    )  # fmt: skip
    assert regions.frame.tolist() == expected_frames


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_person_who_crosses_the_border_close_to_a_panning_camera(tmp_path, output, is_reversed):
    """At the border the detector boxes only the torso, and then nothing."""
    width, height = 480, 270
    images, true_boxes = make_background(36, 6, width, height), {}
    for index, image in enumerate(images):
        if (left := 200 + 14 * index) < width:
            true_boxes[index] = left, 30, min(left + 110, width), 250
            image[30:250, left : left + 110] = 255, 0, 0

    def detect(image):
        return [
            [x1, y1, x2, y2, *rest] if x2 - x1 > 70 else [x1, 80, x2 - 3, 160, *rest]
            for x1, y1, x2, y2, *rest in detect_red(image)
            if x2 - x1 > 30
        ]

    video = write_images(tmp_path / "images", images[::-1] if is_reversed else images)
    regions = tubelet.redact(video, output, model=detect)
    for index, box in true_boxes.items():
        assert is_enclosed(regions, 35 - index if is_reversed else index, box)
    assert (regions.box[:, 2] - regions.box[:, 0]).max() < 2 * 110


def test_a_box_that_widens_at_the_border_does_not_sweep_the_frame(gray_images, output):
    box = [[140, 20, 160, 100], [140, 20, 160, 100], [120, 20, 160, 100]]
    tracks = Tubelets(box=box, frame=range(3))
    assert tubelet.redact(gray_images, output, tracks=tracks, detect=False).box[:, 0].min() > 75


@pytest.mark.parametrize("options", [{"detect": False}, {"model": detect_red}])
def test_supplied_tracks_are_redacted_whatever_their_class(gray_images, output, options):
    box = [[10, 10, 30, 40], [60, 10, 80, 40], [120, 10, 140, 40]]
    tracks = Tubelets(box=box, id=[1, 2, 3], class_id=[0, 1, 1], classes=("person", "face"))
    tubelet.redact(
        gray_images, output, tracks=tracks, classes="person", keep=[3], style="fill", **options
    )
    assert [is_black(output, 0, row) for row in box] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hidden.csv", "frame,id,x1,y1,x2,y2,source\n3,1,40,30,60,70,hidden\n"),
        ("untracked.csv", "frame,id,x1,y1,x2,y2\n3,-1,100,30,120,70\n3,-1,40,30,60,70\n"),
        ("repeated.csv", "frame,id,x1,y1,x2,y2\n3,1,100,30,120,70\n3,1,40,30,60,70\n"),
        ("reversed.csv", "frame,id,x1,y1,x2,y2\n3,1,60,70,40,30\n"),
        ("zero-score.csv", "frame,id,score,x1,y1,x2,y2\n3,1,0,40,30,60,70\n"),
        ("nan-score.csv", "frame,id,score,x1,y1,x2,y2\n3,1,nan,40,30,60,70\n"),
        ("gt.txt", "4,1,100,30,20,40,1,1,1\n4,2,40,30,20,40,0,7,1\n"),
        ("kitti.txt", "3 -1 DontCare -1 -1 -10 40 30 60 70 -1 -1 -1 -1000 -1000 -1000 -10\n"),
    ],
)
def test_no_supplied_row_is_dropped(gray_images, output, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    tubelet.redact(
        gray_images, output, tracks=tmp_path / name, detect=False, style="fill",
        format="kitti" if name == "kitti.txt" else None,
    )  # fmt: skip
    assert is_black(output, 3, (40, 30, 60, 70))


def test_a_visible_box_that_is_not_finite_is_refused(gray_images, output, tmp_path):
    tracks = Tubelets(box=[[10, 10, 30, 40], [np.nan, 10, 30, 40]], frame=[0, 1])
    (tmp_path / "t.csv").write_text("frame,id,x1,y1,x2,y2\n0,1,10,10,30,40\n1,1,nan,10,30,40\n")
    for source in (tracks, tmp_path / "t.csv"):
        with pytest.raises(TubeletError, match="id 1 on frame 1"):
            tubelet.redact(gray_images, output, tracks=source, detect=False)
    assert not output.exists()
    outside = tracks.replace(source=[Source.DRAWN, Source.OUTSIDE])
    assert len(tubelet.redact(gray_images, output, tracks=outside, detect=False))


def test_swapped_corners_and_sizes_are_refused(gray_images, output):
    tracks = Tubelets(box=[[100, 60, 20, 40]] * 4, frame=range(4))
    with pytest.raises(TubeletError, match="corners and sizes"):
        tubelet.redact(gray_images, output, tracks=tracks, detect=False)


def test_tracks_timed_for_another_video_are_refused(tmp_path, output):
    video = encode_video(tmp_path / "25fps.mp4", np.zeros((20, 240, 320, 3), np.uint8))
    frames = np.arange(20)
    tracks = Tubelets(box=[[10, 10, 30, 40]] * 20, frame=frames, time=frames / 120)
    tubelet.save(tracks, tmp_path / "120fps.csv")
    with pytest.raises(TubeletError, match="another video"):
        tubelet.redact(video, output, tracks=tmp_path / "120fps.csv", detect=False)
    assert not output.exists()


@pytest.mark.parametrize(
    "option",
    [
        ("--model", "x.onnx"), ("--family", "yolov8"), ("--names", "coco"), ("--device", "cpu"),
        ("--preset", "fast"), ("--min-score", "0.5"),
    ],
)  # fmt: skip
def test_detector_options_are_refused_with_no_detect(cli, gray_images, output, option):
    status, _, error = cli(
        "redact", gray_images, "-o", output, "--tracks", "t.csv", "--no-detect", *option
    )
    assert status and f"{option[0]} has no effect with --no-detect" in error


def test_a_format_without_a_tracks_file_is_refused(gray_images, output):
    with pytest.raises(TubeletError, match="--from needs --tracks"):
        tubelet.redact(gray_images, output, model=detect_red, format="mot")


def test_a_jump_in_a_short_track_does_not_sweep_the_frame(gray_images, output):
    tracks = Tubelets(box=[[10, 40, 30, 80], [30, 40, 50, 80]], frame=[0, 1])
    assert tubelet.redact(gray_images, output, tracks=tracks, detect=False).box[:, 2].max() < 90
