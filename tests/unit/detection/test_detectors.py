import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from support.synthetic_models import (
    ball_box,
    find_red,
    write_ball_video,
    write_model,
    write_red_finder,
)

import tubelet
from tubelet import TubeletError
from tubelet.config.model import FAMILY_NAMES, ModelSettings
from tubelet.core import boxes
from tubelet.detection.loader import load_detector
from tubelet.detection.onnx.decoders import FAMILIES

IMAGE = np.zeros((64, 128, 3), np.uint8)  # halved to fit the input of 64 x 64
BOX = [32, 16, 64, 48]
NAMES = {0: "ant", 1: "bee", 2: "cat"}
ULTRALYTICS = {"task": "detect", "names": NAMES}
CELLS = 8 * 8 + 4 * 4 + 2 * 2
LOGIT = np.log(0.8 / 0.2)
# BOX as center and size: with 16 rows of padding above, with none above, and as fractions.
CENTER_PADDED, CORNER_PADDED, NORMALIZED = (
    [24, 32, 16, 16],
    [24, 16, 16, 16],
    [3 / 8, 1 / 2, 1 / 4, 1 / 2],
)


@pytest.fixture(autouse=True)
def isolated_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))


def build_rows(*values, count=300, first_row=0):
    table = np.zeros((1, count, len(values[0])), np.float32)
    table[0, first_row : first_row + len(values)] = values
    return table


def build_columns(*values):
    return build_rows(*values, count=CELLS).transpose(0, 2, 1).copy()


def load_test_detector(model, **options):
    return load_detector(model, ModelSettings(**options))


def build_query_outputs(*logits):
    return {"logits": build_rows(logits, count=1), "pred_boxes": build_rows(NORMALIZED, count=1)}


YOLOV8 = {"output0": build_columns([*CENTER_PADDED, 0.1, 0.8, 0])}
END_TO_END = {"output0": build_rows([16, 24, 32, 40, 0.8, 1])}
OBJECTNESS = [0.8, 0.1, 1, 0]
# The cell in row 1 and column 1 at stride 16 follows the 64 cells of stride 8.
YOLOX = {"output": build_rows([0.5, 0, 0, 0, *OBJECTNESS], count=CELLS, first_row=64 + 4 + 1)}
RFDETR = {
    "dets": build_rows(NORMALIZED, count=1),
    "labels": build_rows([-9, LOGIT, -9, -9], count=1),
}
UNAMBIGUOUS = {
    "yolov5": (
        {"o": build_rows([*CENTER_PADDED, *OBJECTNESS], count=3 * CELLS)},
        {"stride": 32, "names": NAMES},
    ),
    "yolov8": (YOLOV8, ULTRALYTICS | {"description": "Ultralytics YOLOv8n model"}),
    "yolo26": (YOLOV8, ULTRALYTICS | {"head": "Detect", "end2end": False}),
    "yolo26 end to end": (END_TO_END, ULTRALYTICS | {"end2end": True}),
    "yolov10": (END_TO_END, ULTRALYTICS | {"description": "Ultralytics YOLOv10n model"}),
    "with nms": (END_TO_END, ULTRALYTICS | {"end2end": False, "args": {"nms": True}}),
    "segments": (
        {
            "output0": build_columns([*CENTER_PADDED, 0.1, 0.8, 0, *[5] * 32]),
            "output1": build_rows([0]),
        },
        ULTRALYTICS | {"task": "segment"},
    ),
    "rtdetr": ({"o": build_rows([*NORMALIZED, 0.8, 1])}, ULTRALYTICS | {"head": "RTDETRDecoder"}),
    "older rtdetr": ({"o": build_rows([*NORMALIZED, 0.1, 0.8, 0])}, ULTRALYTICS),
    "rfdetr": (RFDETR, {"rfdetr_inference": json.dumps({"class_id_to_name": NAMES, "x": None})}),
}
AMBIGUOUS = {
    "yolo-end-to-end": END_TO_END,
    "ultralytics-rtdetr": {"output0": build_rows([*NORMALIZED, 0.8, 1])},
    "yolox": YOLOX,
    "yolox-decoded": {"output": build_rows([*CORNER_PADDED, *OBJECTNESS], count=CELLS)},
    "hf-detr": build_query_outputs(*np.log([0.05, 0.8, 0.05, 0.1])),
    "hf-deformable-detr": build_query_outputs(-9, LOGIT, -9),
    "hf-rtdetr": build_query_outputs(-9, LOGIT, -9),
}


def assert_one_bee(detections):
    assert list(detections.label) == ["bee"]
    assert detections.box[0] == pytest.approx(BOX, abs=0.01)
    assert detections.score[0] == pytest.approx(0.8, abs=0.001)


def test_the_option_lists_every_family():
    assert tuple(FAMILIES) == FAMILY_NAMES


@pytest.mark.parametrize("kind", UNAMBIGUOUS)
def test_family_is_inferred(tmp_path, kind):
    detector = load_test_detector(write_model(tmp_path / "m.onnx", *UNAMBIGUOUS[kind]))
    assert detector.classes == ("ant", "bee", "cat")
    assert_one_bee(detector.detect(IMAGE))


@pytest.mark.parametrize("family", AMBIGUOUS)
def test_ambiguous_file_needs_a_family(tmp_path, family):
    path = write_model(tmp_path / "m.onnx", AMBIGUOUS[family])
    with pytest.raises(TubeletError, match=rf"m.onnx: .* {family}[ ;].*--family"):
        load_test_detector(path)
    assert_one_bee(
        load_test_detector(path, family=family, names=("ant", "bee", "cat")).detect(IMAGE)
    )


def test_two_class_rtdetr_layout_is_ambiguous(tmp_path):
    tags = {"task": "detect", "names": ["a", "b"], "description": "rtdetr-l", "version": "8.4.0"}
    with pytest.raises(TubeletError, match="ultralytics-rtdetr or ultralytics-rtdetr-old"):
        load_test_detector(write_model(tmp_path / "m.onnx", AMBIGUOUS["ultralytics-rtdetr"], tags))


def test_official_rtdetr_target_size_is_width_first(tmp_path):
    nodes = [
        helper.make_node("Cast", ["orig_target_sizes"], ["size"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["size", "size"], ["sides"], axis=1),
        helper.make_node("Mul", ["sides", "fractions"], ["boxes"]),
    ]
    path = write_model(
        tmp_path / "m.onnx",
        {"labels": np.array([[1]]), "boxes": (1, 1, 4), "scores": np.float32([[0.8]])},
        shape=(1, 3, 32, 96),
        nodes=nodes,
        constants={"fractions": np.float32([[[1 / 4, 1 / 4, 1 / 2, 3 / 4]]])},
        inputs=[("orig_target_sizes", TensorProto.INT64, (1, 2))],
    )
    assert_one_bee(load_test_detector(path, names=("ant", "bee")).detect(IMAGE))
    assert list(load_test_detector(path).detect(IMAGE).label) == ["class 1"]
    with pytest.raises(TubeletError, match="class 1, which the names given lack"):
        load_test_detector(path, names=("ant",)).detect(IMAGE)


def write_rtdetr_like_model(path, weight_name, stride):
    """Its score is 0.8 times the red input value."""
    nodes = [
        helper.make_node("Conv", ["images", weight_name], ["features"], strides=[stride] * 2),
        helper.make_node("ReduceMean", ["features"], ["scores"], axes=[2, 3], keepdims=0),
    ]
    outputs = {"labels": np.array([[0]]), "boxes": np.float32([[[8, 8, 32, 32]]]), "scores": (1, 1)}
    constants = {weight_name: np.float32([0.8, 0, 0]).reshape(1, 3, 1, 1)}
    inputs = [("orig_target_sizes", TensorProto.INT64, (1, 2))]
    return write_model(path, outputs, nodes=nodes, constants=constants, inputs=inputs)


def test_deimv2_gets_imagenet_normalization(tmp_path):
    image, path = IMAGE + np.uint8(153), tmp_path / "m.onnx"
    normalized_score = pytest.approx([0.8 * (0.6 - 0.485) / 0.229], abs=0.001)
    write_rtdetr_like_model(path, "model.backbone.dinov3.patch_embed.proj.weight", 16)
    assert load_test_detector(path).detect(image).score == normalized_score
    write_rtdetr_like_model(path, "model.backbone.stem.stem1.conv.weight", 2)
    assert load_test_detector(path).detect(image).score == pytest.approx([0.8 * 0.6], abs=0.001)
    write_rtdetr_like_model(path, "anonymous", 16)
    with pytest.raises(TubeletError, match="rtdetr or deimv2; say which with --family"):
        load_test_detector(path)
    assert load_test_detector(path, family="deimv2").detect(image).score == normalized_score


def test_hugging_face_family_is_inferred_from_config(tmp_path):
    (tmp_path / "onnx").mkdir()
    config = {"model_type": "detr", "id2label": {0: "N/A", 1: "bee", 2: "N/A"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    path = write_model(tmp_path / "onnx/model.onnx", AMBIGUOUS["hf-detr"], shape=("n", 3, "h", "w"))
    detector = load_test_detector(path)
    assert detector.classes == ("bee",)
    assert detector.get_input_size(640, 480, 0) == (1072, 800)
    assert_one_bee(detector.detect(IMAGE))


@pytest.mark.parametrize("name", ["repository", "owner/name"])
def test_repository_export_runs_without_pytorch(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "repository/onnx").mkdir(parents=True)
    config = {"model_type": "rt_detr_v2", "id2label": NAMES}
    (tmp_path / "repository/config.json").write_text(json.dumps(config))
    write_model(tmp_path / "repository/onnx/model.onnx", AMBIGUOUS["hf-rtdetr"])
    requests = []

    def download_snapshot(repository, allow_patterns):
        requests.append((repository, {"onnx/model.onnx", "config.json"} <= set(allow_patterns)))
        return str(tmp_path / "repository")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    assert_one_bee(load_test_detector(name).detect(IMAGE))
    assert requests == ([(name, True)] if "/" in name else [])


@pytest.mark.parametrize(
    ("family", "first_row", "last_row"),
    [
        ("yolov5", [114 / 255] * 3, [114 / 255] * 3),
        ("yolox-decoded", [0, 51, 255], [114] * 3),
        ("ultralytics-rtdetr-old", [1, 0.2, 0], [1, 0.2, 0]),
        ("rfdetr", *[[(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225]] * 2),
    ],
)
def test_preprocessing_of_each_family(tmp_path, family, first_row, last_row):
    """The score is how closely the input's first and last pixels match those expected."""
    node = helper.make_node
    nodes = [
        node("Slice", ["images", "start", "stop", "axes", "step"], ["corners"]),
        node("Sub", ["corners", "expected"], ["errors"]),
        node("ReduceL1", ["errors"], ["error"], keepdims=0),
        node("Mul", ["error", "weights"], ["loss"]),
        node("Sub", ["perfect", "loss"], ["labels" if family == "rfdetr" else "output0"]),
    ]
    perfect = {"rfdetr": [LOGIT], "ultralytics-rtdetr-old": [*NORMALIZED, 0.8]}.get(
        family, [*CENTER_PADDED, 1, 0.8]
    )
    constants = {
        "start": np.array([0, 0]),
        "stop": np.array([64, 1]),
        "axes": np.array([2, 3]),
        "step": np.array([63, 1]),
        "expected": np.float32([first_row, last_row]).T.reshape(1, 3, 2, 1),
        "perfect": build_rows(perfect, count=1),
        "weights": np.float32([0] * (len(perfect) - 1) + [1]),
    }
    outputs = {"output0": (1, 1, len(perfect))}
    if family == "rfdetr":
        outputs = {"dets": RFDETR["dets"], "labels": (1, 1, 1)}
    path = write_model(tmp_path / "m.onnx", outputs, nodes=nodes, constants=constants)
    detections = load_test_detector(path, family=family).detect(IMAGE + np.uint8([255, 51, 0]))
    assert detections.score == pytest.approx([0.8], abs=0.002)


def test_nms_is_per_class(tmp_path):
    overlapping = [25, 32, 16, 16]
    outputs = {
        "o": build_columns(
            [*CENTER_PADDED, 0, 0.8, 0], [*overlapping, 0, 0.7, 0], [*overlapping, 0.6, 0, 0]
        )
    }
    detections = load_test_detector(write_model(tmp_path / "m.onnx", outputs, ULTRALYTICS)).detect(
        IMAGE
    )
    assert list(detections.label) == ["bee", "ant"]


@pytest.mark.parametrize("shape", [(1, 3, 64, 64), (2, 3, 64, 96)])
def test_boxes_are_correct_for_any_image_size(tmp_path, shape):
    detector = load_test_detector(write_red_finder(tmp_path / "m.onnx", shape))

    @given(st.integers(40, 400), st.integers(40, 400))
    def check_boxes(width, height):
        image = np.zeros((height, width, 3), np.uint8)
        box = x1, y1, x2, y2 = width // 4, height // 2, width * 3 // 4, height * 7 // 8
        image[y1:y2, x1:x2, 0] = 255
        assert detector.detect(image).box[0] == pytest.approx(box, abs=max(width, height) / 50)
        input_size = detector.get_input_size(width, height, 480)
        assert detector.get_input_size(*input_size, 480) == input_size

    check_boxes()
    assert detector.get_input_size(1920, 1080, 480) == (shape[3], shape[3] * 9 // 16)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("names.txt", "\ufeffant\r\n bee \r\ncat\r\n\r\n"),
        ("data.yaml", "nc: 3\nnames: [ant, bee, cat]"),
        ("data.yml", "names:\n  2: cat\n  0: ant\n  1: bee"),
        ("config.json", json.dumps({"id2label": NAMES})),
        ("list.json", '["ant", "bee", "cat"]'),
    ],
)
def test_names_from_a_file(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    detector = load_test_detector(
        write_model(tmp_path / "m.onnx", YOLOV8), names=str(tmp_path / name)
    )
    assert detector.classes == ("ant", "bee", "cat")


def test_coco_names_fit_its_91_category_ids(tmp_path):
    outputs = RFDETR | {
        "labels": build_rows([LOGIT if k == 18 else -9 for k in range(91)], count=1)
    }
    detector = load_test_detector(write_model(tmp_path / "m.onnx", outputs), names="coco")
    assert len(detector.classes) == 80
    assert list(detector.detect(IMAGE).label) == ["dog"]


def test_retrained_model_has_a_new_fingerprint(tmp_path):
    path = tmp_path / "best.onnx"
    before = load_test_detector(write_model(path, YOLOV8, ULTRALYTICS))
    assert load_test_detector(path).fingerprint == before.fingerprint
    assert load_test_detector(path, names=("a", "b", "c")).fingerprint != before.fingerprint
    after = load_test_detector(
        write_model(path, {"output0": build_columns([*CENTER_PADDED, 0, 0, 0.8])}, ULTRALYTICS)
    )
    assert after.fingerprint != before.fingerprint
    assert list(after.detect(IMAGE).label) == ["cat"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model lost.onnx", "lost.onnx: no such model"),
        ("--model runs/best.pt", "no such model"),
        ("--model best.pt", "yolo export model=best.pt format=onnx"),
        ("--model text.onnx", "text.onnx: cannot be read as ONNX"),
        ("--model empty.onnx", "empty.onnx: "),
        ("--model cache", "no config.json"),
        ("--model obb.onnx", "no axis-aligned boxes"),
        ("--model classifier.onnx", "do not fit any known family"),
        ("--model m.onnx --family rfdetr", "do not fit the family rfdetr"),
        ("--model m.onnx --names coco", "scores 3 classes"),
        ("--model m.onnx --names lost.txt", "lost.txt: cannot read class names"),
        ("--model m.onnx --names bad.yaml", "no list of class names"),
        ("--model m.onnx --classes be", "the nearest is 'bee'"),
        ("--model decoded.onnx --family yolox", "does not work as the family yolox"),
        ("--family yolov8", "--family is for an ONNX file"),
        ("--names coco", "--classes"),
        ("--model someone/detector", "the 'hf' extra"),
    ],
)
def test_invalid_model_gives_a_one_line_error(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path / "cache")
    monkeypatch.delitem(sys.modules, "tubelet.detection.huggingface", raising=False)
    (tmp_path / "cache").mkdir()
    for name, text in {
        "best.pt": "x",
        "text.onnx": "text",
        "empty.onnx": "",
        "bad.yaml": "a: b",
    }.items():
        (tmp_path / name).write_text(text)
    write_model("m.onnx", YOLOV8, ULTRALYTICS)
    write_model("obb.onnx", YOLOV8, {"task": "obb"})
    write_model("classifier.onnx", {"o": np.zeros((1, 9), np.float32)})
    write_model("decoded.onnx", {"o": build_rows([24, 16, 99, 99, *OBJECTNESS], count=CELLS)})
    video = write_ball_video(tmp_path / "v.mp4", 2)
    status, _, errors = cli("track", video, "-o", "out.csv", "--device", "cpu", *arguments.split())
    assert status == 1
    assert cause in errors and errors.count("\n") == 1
    assert not (tmp_path / "out.csv").exists()


def assert_ball_is_tracked(tracks):
    assert list(tracks.frame) == list(range(25))
    assert set(tracks.label) == {"ball"} and len(set(tracks.id)) == 1
    assert boxes.compute_iou(tracks.box, np.array([ball_box(k) for k in range(25)])).min() > 0.75


def test_track_with_an_onnx_file(cli, tmp_path):
    video, model = write_ball_video(tmp_path / "v.mp4"), write_red_finder(tmp_path / "m.onnx")
    assert cli("track", video, "-o", tmp_path / "out.csv", "--model", model)[0] == 0
    assert_ball_is_tracked(tubelet.load(tmp_path / "out.csv"))


def test_track_with_a_function(tmp_path):
    assert_ball_is_tracked(tubelet.track(write_ball_video(tmp_path / "v.mp4"), model=find_red))


@pytest.mark.parametrize(
    ("result", "labels", "score"),
    [
        (None, [], []),
        (np.empty((0, 6)), [], []),
        ([BOX], ["object"], [1]),
        (np.array([[*BOX, 0.5]]), ["object"], [0.5]),
        (np.array([[*BOX, 0.5, 7], [5, 5, 5, 9, 0.5, 7]]), ["class 7"], [0.5]),
        ([(*BOX, 0.5, "bee")], ["bee"], [0.5]),
        (tubelet.Detections(box=np.array([BOX]), classes=("bee",)), ["bee"], [1]),
    ],
)
def test_valid_function_results(result, labels, score):
    detections = load_test_detector(lambda image: result).detect(IMAGE)
    assert (list(detections.label), list(detections.score)) == (labels, score)
    assert detections.box.tolist() == [BOX] * len(labels)


@pytest.mark.parametrize(
    "result", ["boxes", {"a": 1}, [object()], BOX, [[*BOX, 80]], [[np.nan] * 4]]
)
def test_invalid_function_results(result):
    with pytest.raises(TubeletError, match="the detector"):
        load_test_detector(lambda image: result).detect(IMAGE)


def test_a_function_returning_supervision_detections():
    sv = pytest.importorskip("supervision")
    with_class_ids = sv.Detections(
        np.array([BOX]), confidence=np.array([0.8]), class_id=np.array([1])
    )
    assert_one_bee(
        load_test_detector(lambda image: with_class_ids, names=("ant", "bee")).detect(IMAGE)
    )
    with_class_ids["class_name"] = np.array(["bee"])
    assert_one_bee(load_test_detector(lambda image: with_class_ids).detect(IMAGE))
    assert not len(load_test_detector(lambda image: sv.Detections.empty()).detect(IMAGE))


def test_function_runs_serially_and_may_modify_its_input_and_add_classes():
    active_calls, reused = [], np.zeros((1, 6))

    def detect_in_place(image):
        active_calls.append(1)
        reused[0] = [*BOX, 1, image[0, 0, 0]]
        image[:] = 255
        time.sleep(0.001)
        assert len(active_calls) == 1
        active_calls.pop()
        return reused

    images = [IMAGE + k % 3 for k in range(12)]
    with ThreadPoolExecutor(4) as pool:
        detections = list(pool.map(load_test_detector(detect_in_place).detect, images))
    assert [result.label[0] for result in detections] == [f"class {k % 3}" for k in range(12)]
    assert len({(result.label[0], result.class_id[0]) for result in detections}) == 3
    assert max(image.max() for image in images) == 2


TRACKS = tubelet.Tubelets(
    box=np.array([BOX] * 3),
    frame=np.array([1, 1, 2]),
    id=np.array([4, 5, 4]),
    class_id=np.array([0, 1, 0]),
    classes=("ant", "bee"),
    source=np.array([0, 1, tubelet.Source.HIDDEN]),
    video=tubelet.VideoInfo(frame_count=4),
)


def test_to_pandas():
    pytest.importorskip("pandas")
    table = tubelet.to_pandas(TRACKS)
    assert table.loc[1, ["frame", "id", "label", "x2", "source"]].tolist() == [
        1,
        5,
        "bee",
        64,
        "tracked",
    ]
    assert list(tubelet.to_pandas(TRACKS[:0])) == list(table)


def test_to_supervision_gives_every_frame():
    sv = pytest.importorskip("supervision")
    frames = list(tubelet.to_supervision(TRACKS))
    assert [len(result) for result in frames] == [0, 2, 0, 0]
    assert list(frames[1].tracker_id) == [4, 5] and list(frames[1]["class_name"]) == ["ant", "bee"]
    assert [sv.BoxAnnotator().annotate(IMAGE.copy(), result).any() for result in frames[:2]] == [
        0,
        1,
    ]
