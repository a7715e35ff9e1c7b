"""Real exports from the upstream packages, against their own pre- and post-processing.

Those packages are in the `heavy` dependency group. Weights are random, but for DETR's.
"""

import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data

from tubelet.config.model import ModelSettings
from tubelet.core import boxes
from tubelet.detection.loader import load_detector
from tubelet.networks.hub import DETR_R50

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false")
NAMES = ("ant", "bee", "cat")
WIDE = cv2.resize(data.coffee(), (480, 300))


@pytest.fixture
def torch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    # Full precision: a random network amplifies rounding errors more than a trained one.
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def calibrate_random_network(torch, network, is_class_layer, pixels=1.0, bias=-3.0):
    """Makes a random network's output depend on its input, with scores around `MIN_SCORE`."""
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.constant_(layer.bias, 1)
        elif is_class_layer(name) and isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
            torch.nn.init.constant_(layer.bias, bias)
    network.eval()
    for layer in network.modules():
        layer.train(isinstance(layer, torch.nn.BatchNorm2d))
    with torch.no_grad():
        network(
            torch.tensor(cv2.resize(WIDE, (256, 256)) / 255 * pixels).float().permute(2, 0, 1)[None]
        )
    return network.eval()


def assert_agrees(detections, box, score, label, image, pixels=0.5, score_tolerance=0.01):
    """Each side's ten best boxes are among the other's, with the same class and score."""
    box = boxes.clip_boxes(np.asarray(box, float), image.shape[1], image.shape[0])
    has_area = boxes.compute_box_area(box) > 0
    box, score, label = (
        box[has_area],
        np.asarray(score)[has_area],
        np.asarray(label, object)[has_area],
    )
    near = np.abs(detections.box[:, None] - box).max(axis=2) < pixels
    same = (
        near
        & (detections.label[:, None] == label)
        & (np.abs(detections.score[:, None] - score) < score_tolerance)
    )
    assert len(detections) >= 3 and np.ptp(detections.score) > 0.01
    assert same.any(axis=1)[np.argsort(-detections.score)[:10]].all()
    # A reference may list one box under several classes, where we give its best.
    assert near.any(axis=0)[np.argsort(-score)[:10]].all()


def run_detector(path, image, **options):
    assert path, "the export failed"
    return load_detector(path, ModelSettings(device="cpu", **options)).detect(image)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("yolov8n", {}),
        ("yolo11n", {"dynamic": True}),
        ("yolo11n", {"nms": True, "conf": 0.05}),
        ("yolo11n-seg", {}),
        ("yolo11n-pose", {"batch": 2}),
        ("yolov10n", {"nms": False}),
        ("yolo26n", {}),
        ("yolo26n", {"nms": False}),
        ("rtdetr-l", {}),
    ],
    ids=str,
)
def test_ultralytics(torch, architecture, options):
    ultralytics = pytest.importorskip("ultralytics")
    kind = ultralytics.RTDETR if "rtdetr" in architecture else ultralytics.YOLO
    model = kind(f"{architecture}.yaml")
    arguments = model.model.args
    model.model = type(model.model)(f"{architecture}.yaml", nc=len(NAMES), verbose=False)
    model.model.names, model.model.args, model.model.task = (
        dict(enumerate(NAMES)),
        arguments,
        model.task,
    )
    for branch in ("cv2", "one2one_cv2"):  # YOLO26 starts with boxes of no size
        for layers in getattr(model.model.model[-1], branch, None) or []:
            torch.nn.init.constant_(layers[-1].bias, 2)
    calibrate_random_network(
        torch,
        model.model,
        lambda name: ("cv3." in name and name.endswith(".2")) or "score_head" in name,
    )
    path = model.export(format="onnx", imgsz=256, simplify=False, **options)
    images = [WIDE[..., ::-1].copy()] * options.get("batch", 1)
    reference = kind(path).predict(images, conf=0.05, imgsz=256, verbose=False)[0].boxes.numpy()
    labels = [NAMES[int(k)] for k in reference.cls]
    assert_agrees(run_detector(path, WIDE), reference.xyxy, reference.conf, labels, WIDE)


def test_yolov5(torch, monkeypatch):
    yolov5 = pytest.importorskip("yolov5")
    from yolov5.export import export_onnx
    from yolov5.models.common import AutoShape
    from yolov5.models.yolo import DetectionModel

    network = DetectionModel(Path(yolov5.__file__).parent / "models/yolov5n.yaml", nc=len(NAMES))
    network.names = dict(enumerate(NAMES))
    calibrate_random_network(torch, network, lambda name: name.startswith("model.24.m."), bias=-1.5)
    network.model[-1].export = True
    monkeypatch.setattr(torch.onnx, "export", partial(torch.onnx.export, dynamo=False))
    path, _ = export_onnx(network, torch.zeros(1, 3, 160, 256), Path("v5"), 17, False, False)
    predictor = AutoShape(network)
    predictor.conf = 0.05
    rows = predictor(WIDE, size=256).xyxy[0].numpy()
    labels = [NAMES[int(k)] for k in rows[:, 5]]
    assert_agrees(run_detector(path, WIDE), rows[:, :4], rows[:, 4], labels, WIDE)


@pytest.mark.parametrize("family", ["yolox", "yolox-decoded"])
def test_yolox(torch, family):
    config = pytest.importorskip("yolox.config").YoloxNano()
    from yolox.data.data_augment import preproc
    from yolox.utils import postprocess

    config.num_classes = len(NAMES)
    network = calibrate_random_network(
        torch, config.get_model(), lambda name: "_preds" in name, 255, bias=-1
    )
    blob, scale = preproc(WIDE[..., ::-1], (256, 256))
    with torch.no_grad():
        (rows,) = postprocess(network(torch.tensor(blob)[None]), len(NAMES), 0.05, 0.45)
    network.head.decode_in_inference = family == "yolox-decoded"
    names = {"input_names": ["images"], "output_names": ["output"]}
    torch.onnx.export(network, torch.tensor(blob)[None], "x.onnx", dynamo=False, **names)
    detections = run_detector("x.onnx", WIDE, family=family, names=NAMES)
    labels = [NAMES[int(k)] for k in rows[:, 6]]
    assert_agrees(detections, rows[:, :4] / scale, rows[:, 4] * rows[:, 5], labels, WIDE)


def test_rfdetr(torch):
    model = pytest.importorskip("rfdetr").RFDETRNano(pretrain_weights=None, num_classes=len(NAMES))
    model.model.class_names = list(NAMES)
    for name, weights in model.model.model.named_parameters():
        if "class_embed" in name or "bbox_embed.layers.2" in name:
            torch.nn.init.normal_(weights, std=0.05)
    image = cv2.resize(WIDE, (384, 384))
    reference = model.predict(image, threshold=0.05)
    reference = reference[reference.class_id < len(NAMES)]
    detections = run_detector(model.export(verbose=False), image)
    assert detections.classes == NAMES
    assert_agrees(
        detections, reference.xyxy, reference.confidence, reference.data["class_name"], image
    )


def build_small_transformer(torch, transformers, kind):
    backbone = transformers.ResNetConfig(
        hidden_sizes=[16, 32, 64, 128], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    small = {"id2label": dict(enumerate(NAMES)), "encoder_layers": 1, "decoder_layers": 2}
    small["init_std"] = 0.06
    size = {"shortest_edge": 160, "longest_edge": 320}
    if kind == "Yolos":
        small = {
            "id2label": small["id2label"],
            "num_hidden_layers": 2,
            "hidden_size": 96,
            "image_size": [160, 256],
        }
    elif kind in ("RTDetr", "DFine"):
        small |= {"backbone_config": backbone, "encoder_in_channels": [32, 64, 128]}
        size = {"height": 160, "width": 256}
    else:
        small |= {"backbone_config": backbone}
    config = getattr(transformers, f"{kind}Config")(**small)
    network = transformers.AutoModelForObjectDetection.from_config(config)
    for name, weights in network.named_parameters():  # else all queries give the same answer
        if "detection_tokens" in name or "query_position" in name or "layers.2.weight" in name:
            torch.nn.init.normal_(weights, std=0.05 if "layers" in name else 5)
        elif kind == "Yolos" and weights.ndim == 2:
            torch.nn.init.normal_(weights, std=0.1)
    heads = ("classifier.layers.2",) if kind == "Yolos" else ("class_", "score_head")
    calibrate_random_network(
        torch, network, lambda name: any(head in name for head in heads), bias=-1
    )
    processor = getattr(transformers, f"{kind.replace('DFine', 'RTDetr')}ImageProcessor")(size=size)
    return network, processor


@pytest.mark.parametrize(
    "kind", ["Yolos", "ConditionalDetr", "DeformableDetr", "RTDetr", "DFine", "Detr"]
)
def test_transformers_as_a_directory_and_as_onnx(torch, kind):
    transformers = pytest.importorskip("transformers")
    image = cv2.resize(WIDE, (256, 160))
    if kind == "Detr":
        network = transformers.AutoModelForObjectDetection.from_pretrained(DETR_R50.name)
        processor = transformers.DetrImageProcessor(
            size={"shortest_edge": 320, "longest_edge": 640}
        )
        image = cv2.resize(WIDE, (480, 320))
    else:
        network, processor = build_small_transformer(torch, transformers, kind)
    network.save_pretrained("exported")
    processor.save_pretrained("exported")
    inputs = processor(image, return_tensors="pt")
    with torch.no_grad():
        (reference,) = processor.post_process_object_detection(
            network(**inputs), 0.05, [image.shape[:2]]
        )
    labels = [network.config.id2label[int(k)] for k in reference["labels"]]
    expected = reference["boxes"], reference["scores"], labels, image
    directory_detections = run_detector("exported", image)
    assert_agrees(
        directory_detections.replace(
            box=boxes.clip_boxes(directory_detections.box, *image.shape[1::-1])
        ),
        *expected,
    )

    input_names = ("pixel_values",) if kind == "Yolos" else ("pixel_values", "pixel_mask")
    export_inputs = {name: inputs[name] for name in input_names if name in inputs}
    dynamic_axes = {
        "pixel_values": {0: "n", 2: "h", 3: "w"},
        "pixel_mask": {0: "n", 1: "h", 2: "w"},
    }
    torch.onnx.export(
        network,
        tuple(export_inputs.values()),
        "exported/model.onnx",
        dynamo=False,
        input_names=list(export_inputs),
        output_names=["logits", "pred_boxes"],
        dynamic_axes=dynamic_axes if kind == "Detr" else None,
    )
    assert_agrees(run_detector("exported/model.onnx", image), *expected)


def test_a_hub_model_by_name(torch):
    pytest.importorskip("transformers")
    detector = load_detector(DETR_R50.name, ModelSettings(device="cpu"))
    detections = detector.detect(data.chelsea())
    assert detections.label[detections.score.argmax()] == "cat"
    assert "N/A" not in detector.classes
    assert detector.get_input_size(1920, 1080, 480) == (1333, 750)
