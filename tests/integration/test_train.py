"""`tubelet train`, its model file, and the presets that use track."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.few_shot import QUICK_KANG, make_square_tracks, write_noise_model
from support.synthetic_videos import SIDE, draw_squares, encode_video

import tubelet
from tubelet.core import boxes
from tubelet.detection.few_shot.box_scorer import encode_boxes, pool_tokens
from tubelet.detection.few_shot.model_file import load_model
from tubelet.detection.few_shot.window_classifier import compute_pyramid_features
from tubelet.vision.image_pyramid import ImagePyramid

LABELS = make_square_tracks([(20 + 6 * k, 40 + 2 * k) for k in range(16)])[::2]
UNSEEN = make_square_tracks([(200 - 4 * k, 150) for k in range(6)])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Every second frame of `training.mp4` has a label, but never for its second red square."""
    directory = tmp_path_factory.mktemp("train")
    squares = ([("red", 20 + 6 * k, 40 + 2 * k), ("red", 250, 180 - k)] for k in range(16))
    encode_video(directory / "training.mp4", map(draw_squares, squares))
    encode_video(
        directory / "unseen.mp4", (draw_squares([("red", *box[:2])], 5) for box in UNSEEN.box)
    )
    encode_video(directory / "empty.mp4", (draw_squares([], backdrop) for backdrop in (7, 7, 8)))
    tubelet.save(LABELS, directory / "labels.csv")
    return directory


@pytest.fixture(scope="module")
def accuracy(directory):
    return tubelet.train(
        [directory / "training.mp4", directory / "labels.csv"], directory / "tiles.model"
    )


@pytest.fixture
def model(directory, accuracy):
    return directory / "tiles.model"


def test_accuracy_is_reported_on_held_out_frames(accuracy):
    (name, tile), *others = accuracy.items()
    assert (name, others) == ("tile", [])
    assert (tile.frames, tile.boxes, tile.found) == (1, 1, 1)
    assert tile.others == 1  # the square without labels was not learned as background


def test_a_model_finds_its_class_in_another_video(cli, directory, model, tmp_path):
    status, *_ = cli(
        "track", directory / "unseen.mp4", "--model", model, "-o", tmp_path / "out.csv"
    )
    tracks = tubelet.load(tmp_path / "out.csv")
    assert status == 0
    assert (set(tracks.label), set(tracks.id)) == ({"tile"}, {1})
    assert boxes.compute_iou(tracks.box, UNSEEN.box).min() > 0.6


def test_a_model_finds_more_objects_than_its_window_classifier_accepts(model):
    positions = [(20 + 100 * column, 30 + 120 * row) for row in range(2) for column in range(3)]
    detector = load_model(model)
    detector.parameters = replace(detector.parameters, min_window_margin=np.inf)
    size = detector.get_input_size(320, 240, 240)
    image = cv2.resize(draw_squares([("red", x, y) for x, y in positions]), size)
    box = detector.detect(image).box * 320 / size[0]
    iou = boxes.compute_pairwise_iou(make_square_tracks(positions).box, box)
    assert iou.max(axis=1).min() > 0.5


def test_a_model_finds_nothing_where_its_class_is_not(directory, model):
    assert not len(tubelet.track(directory / "empty.mp4", model=model))


def test_kang2016_tracks_a_segment_with_a_model_and_plots_its_scores(directory, model, tmp_path):
    options = QUICK_KANG | {"start": "1f", "end": "5f", "score_plots": str(tmp_path / "plots")}
    tracks = tubelet.track(directory / "unseen.mp4", model=model, **options)
    assert tracks.frame.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(tracks.time, tracks.frame / 25)
    assert (set(tracks.label), set(tracks.id)) == ({"tile"}, {1})
    # QUICK_KANG keeps only four coarse proposals.
    assert boxes.compute_iou(tracks.box, UNSEEN.box[1:5]).min() > 0.4
    assert cv2.imread(tmp_path / "plots" / "unseen-1.png").std() > 0


def test_kang2016_keeps_what_a_damaged_video_has(cli, directory, model, tmp_path):
    content, video = (directory / "unseen.mp4").read_bytes(), tmp_path / "cut.mp4"
    video.write_bytes(content[:-300])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK_KANG.items()]
    output = tmp_path / "out.csv"
    status, _, errors = cli("track", video, "--model", model, "-o", output, "--start=2f", *flags)
    assert (status, "damaged" in errors) == (3, True)
    assert tubelet.load(output).frame[0] == 2


def test_kang2016_without_an_anchor_finds_nothing(directory, model):
    options = QUICK_KANG | {"end": "1f", "easy_margin": 99}
    assert not len(tubelet.track(directory / "empty.mp4", model=model, **options))


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (LABELS[:4], [], "'tile' is labeled on 4 frames, but needs 5 or more"),
        (LABELS.replace(frame=LABELS.frame + 9), [], "up to frame 23"),
        (LABELS.replace(box=LABELS.box + 1000), [], "lie mostly outside"),
        (LABELS.replace(box=LABELS.box / 320), [], "must be in pixels"),
        (LABELS.replace(source=np.full(8, tubelet.Source.HIDDEN)), [], "no box of an object"),
        (LABELS, ["--classes", "tiles"], "the nearest is 'tile'"),
        (LABELS, ["-o", "tiles.onnx"], "must end in .model"),
        (LABELS, ["-o", "nowhere/tiles.model"], "cannot write"),
        (LABELS, ["training.mp4"], "training.mp4: has no labels"),
        (LABELS, ["labels.csv"], "name the video first"),
        (LABELS, ["missing.mp4"], "missing.mp4: No such file"),
    ],
)
def test_bad_input_gets_one_line(cli, directory, tmp_path, monkeypatch, labels, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(directory / "training.mp4", tmp_path)
    tubelet.save(labels, "labels.csv")
    status, _, errors = cli("train", "-o", "tiles.model", "training.mp4", "labels.csv", *arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors
    assert not list(tmp_path.glob("tiles.*"))


def test_invalid_arguments_are_refused(directory, tmp_path):
    video, output = directory / "training.mp4", tmp_path / "out.model"
    for clips, options, message in (
        (3, {}, "is 3, but must be a string"),
        ([(video, 3)], {}, "labels must be Tubelets"),
        ([(video, LABELS)], {"classes": [0]}, "an item of classes is 0"),
        ([(video, LABELS)], {"format": "mot"}, "format='mot' has no effect"),
    ):
        with pytest.raises(tubelet.TubeletError, match=message):
            tubelet.train(clips, output, **options)


@pytest.mark.parametrize("format", ["mot", "cvat", "coco", "yolo", "label-studio", "vid"])
def test_labels_come_in_any_format(cli, directory, tmp_path, format):
    video, labels = directory / "training.mp4", tmp_path / "labels"
    tubelet.save(
        LABELS[:3].replace(video=tubelet.VideoInfo(320, 240, 25, 16, str(video))), labels, format
    )
    _, _, errors = cli("train", video, labels, "--from", format, "-o", tmp_path / "tiles.model")
    assert "is labeled on 3 frames" in errors


def test_boxes_interpolated_between_annotated_frames_are_not_labels(cli, directory, tmp_path):
    boxes_xml = "".join(
        f'<box frame="{frame}" xtl="20" ytl="40" xbr="60" ybr="80" outside="0" keyframe="1"/>'
        for frame in (0, 5, 10, 15)
    )
    (tmp_path / "labels.xml").write_text(
        "<annotations><meta><task><start_frame>0</start_frame><stop_frame>15</stop_frame>"
        "<frame_filter>step=5</frame_filter></task></meta>"
        f'<track id="0" label="tile">{boxes_xml}</track></annotations>'
    )
    video, labels = directory / "training.mp4", tmp_path / "labels.xml"
    _, _, errors = cli("train", video, labels, "-o", tmp_path / "tiles.model")
    assert "is labeled on 4 frames" in errors


def test_a_file_of_format_1_keeps_its_meaning(tmp_path):
    """If features change, stored models break: that needs a new format, not new values here."""
    detector = load_model(write_noise_model(tmp_path / "first.model"))
    model, networks = detector.model, detector.networks
    pyramid, box = (
        ImagePyramid(draw_squares([("red", 100, 80)])),
        make_square_tracks([(100, 80), (90, 100)]).box,
    )
    window_margins = model.window_classifier.compute_margins(
        compute_pyramid_features(networks.backbone, pyramid), box, 0
    )
    tokens = encode_boxes(networks.dino, pyramid, box)
    corrected = model.crop_classifier.regress_boxes(tokens, box, np.zeros(2, int))
    np.testing.assert_allclose(window_margins, [0.0, -3.16], atol=0.3)
    np.testing.assert_allclose(
        model.crop_classifier.compute_margins(pool_tokens(tokens))[:, 0], [-5.41, -2.66], atol=0.2
    )
    np.testing.assert_allclose(corrected[:, :2], [[151.8, 175.9], [118.7, 149.6]], atol=5)


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: write_noise_model(path, {"version": 2}), "update tubelet"),
        (lambda path: write_noise_model(path, {"classes": ["a", "b"]}), "damaged"),
        (lambda path: write_noise_model(path, {"detail": 1e9}), "damaged"),
        (lambda path: write_noise_model(path, **{"scorer.bias": np.array([np.nan])}), "damaged"),
        (lambda path: write_noise_model(path, **{"tcn0.mean": np.zeros(3)}), "damaged"),
        (lambda path: path.write_bytes(write_noise_model(path).read_bytes()[:9999]), "damaged"),
        (lambda path: save_file({"other": np.zeros(1)}, path), "not a model"),
        (lambda path: path.write_bytes(pickle.dumps(RunsCode())), "not a model"),
        (Path.touch, "not a model"),
    ],
)
def test_a_bad_model_file_gets_one_line(cli, directory, tmp_path, monkeypatch, write_file, message):
    monkeypatch.chdir(tmp_path)
    write_file(Path("bad.model"))
    status, _, errors = cli(
        "track", directory / "empty.mp4", "--model", "bad.model", "-o", "out.csv"
    )
    assert (status, errors.count("\n")) == (1, 1)
    assert "bad.model" in errors
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["bad.model"]


@pytest.mark.heavy
def test_two_classes_are_learned_from_a_clip_directory_with_their_tcns(cli, directory, tmp_path):
    scenes = [[("red", 20 + 6 * k, 40), ("blue", 250, 180 - 3 * k)] for k in range(8)]
    encode_video(tmp_path / "video.mp4", map(draw_squares, scenes))
    (tmp_path / "labels.txt").write_text("red tile\nblue tile\n")
    rows = [
        f"{frame},{k},{x},{y},{SIDE},{SIDE},1,{k},1\n"
        for frame, scene in enumerate(scenes, 1)
        for k, (_, x, y) in enumerate(scene, 1)
    ]
    (tmp_path / "gt.txt").write_text("".join(rows))
    status, _, errors = cli("train", tmp_path, "--tcn", "-o", tmp_path / "two.model")
    assert status == 0
    assert "blue tile: AP 100.0 on 1 held-out frame" in errors
    own_tcns = load_model(tmp_path / "two.model").model.tcn_weights
    for name in "red tile", "blue tile":
        assert (name in own_tcns) != (f"{name}: uses the shared TCN" in errors)
    tracks = tubelet.track(directory / "unseen.mp4", model=tmp_path / "two.model")
    assert set(tracks.label) == {"red tile"}
