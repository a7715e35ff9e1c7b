"""The default detector: DETR-R50, with 8-bit convolutions and feed-forward layers."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.protocols import CALIBRATED_THRESHOLD_RANGE
from tubelet.core.tables import Detections
from tubelet.detection.coco_classes import COCO_CLASSES, COCO_IDS
from tubelet.networks.hub import DETR_R50
from tubelet.networks.runtime.inference import open_network, preload_network, supports_int8

if TYPE_CHECKING:
    from onnx import ModelProto

GRAPH_VERSION = 2
STRIDE = 32
MAX_ASPECT_RATIO = 2.0  # a wider image gets the pixels of one this wide
# DETR's scores crowd near 1, for false boxes too. A box is as likely right as wrong at these
# log-odds, which depend on its side in input pixels: a tiny box is seldom right.
THRESHOLD_BOX_SIDES, THRESHOLD_LOG_ODDS = (6, 16, 26, 70, 140), (7.0, 3.6, 2.2, 2.2, 2.4)
# It was trained on sides of 480 pixels and more. On shorter ones its boxes are too small, and lie
# too far along that axis. These are the median offsets of x1, y1, x2 and y2, in input pixels, from
# its own boxes at a short side of 640.
BIAS_INPUT_SIDES = 192, 256, 320, 384, 448, 768
EDGE_BIASES = (
    (7.0, 4.0, 1.5, 0.4, 0.2, 0.0),
    (13.5, 8.0, 3.9, 1.4, 0.0, 0.0),
    (2.5, 2.2, 1.8, 1.5, 1.3, 0.3),
    (3.3, 3.2, 1.5, 0.5, 0.4, 0.0),
)
# In a scene of small objects it underrates them all. Among large ones, which it scores highly, its
# weak boxes are seldom objects. Sides are fractions of the frame's short side.
TYPICAL_SIDES, SCENE_LOG_ODDS = (0.11, 0.17), (0.4, -0.85)
MIN_SCORE = 0.04
NMS_IOU = 0.7


class DetrDetector:
    """Runs on `device`, "cpu" or "cuda", with up to `streams` concurrent calls."""

    classes, decision_threshold_range = COCO_CLASSES, CALIBRATED_THRESHOLD_RANGE
    accepts_crops = True

    def __init__(self, streams: int = 1, device: str = "cpu") -> None:
        self._is_batched = device == "cuda"
        self.fingerprint = _format_name(device, 1)  # names the weights, for finished batches
        name = _format_name(device, GRAPH_VERSION)
        self._network = open_network(name, partial(_build_graph, device), streams, device)

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        short, long = sorted((width, height))
        scale = short_side / short * min(1, MAX_ASPECT_RATIO * short / long) ** 0.5
        columns, rows = (max(1, round(side * scale / STRIDE)) for side in (width, height))
        return columns * STRIDE, rows * STRIDE

    def detect(self, image: Array) -> Detections:
        return self._run_network(image[None])[0]

    def detect_batch(self, images: Sequence[Array]) -> list[Detections]:
        """Detects on RGB images of one size. Only a GPU gains from running them together."""
        return (
            self._run_network(np.stack(images))
            if self._is_batched
            else list(map(self.detect, images))
        )

    def compute_scene_log_odds(self, detections: Detections, side: float) -> Array:
        return np.full(len(detections), np.interp(side, TYPICAL_SIDES, SCENE_LOG_ODDS))

    def _run_network(self, images: Array) -> list[Detections]:
        height, width = images.shape[1:3]
        logits, cxcywh = self._network(build_network_inputs(images))
        return [_decode_outputs(logits[k], cxcywh[k], width, height) for k in range(len(images))]


def preload_detr() -> None:
    """Starts to compile the network that the next `DetrDetector` on the CPU will use."""
    preload_network(_format_name("cpu", GRAPH_VERSION), partial(_build_graph, "cpu"))


def _format_name(device: str, version: int) -> str:
    return f"detr-r50-{'int8' if supports_int8(device) else 'float'}-v{version}"


def build_network_inputs(images: Array) -> dict[str, Array]:
    """The graph's inputs for uint8 RGB `images` of shape (N, height, width, 3)."""
    rows, columns = (-(-side // STRIDE) for side in images.shape[1:3])
    return {"images": images, "positions": _compute_position_encodings(rows, columns)}


def _decode_outputs(logits: Array, cxcywh: Array, width: int, height: int) -> Detections:
    box = boxes.convert_center_to_xyxy(cxcywh[:, :2], cxcywh[:, 2:])
    box = boxes.scale_boxes(box, width, height)
    for edge, biases in enumerate(EDGE_BIASES):
        box[:, edge] -= np.interp((width, height)[edge % 2], BIAS_INPUT_SIDES, biases)
    side = boxes.compute_box_scale(box)
    threshold = np.interp(side, THRESHOLD_BOX_SIDES, THRESHOLD_LOG_ODDS)[:, None]
    # Each class's odds against "no object". Their sum stays high if only the class is uncertain.
    odds = np.exp(logits[:, COCO_IDS].astype(float) - logits[:, -1:] - threshold)
    score = 1 - 1 / (1 + odds.sum(axis=1))
    detections = Detections(
        box=box, score=score, class_id=odds.argmax(axis=1), classes=COCO_CLASSES
    )
    detections = detections[score >= MIN_SCORE]
    return detections[
        boxes.apply_nms(detections.box, detections.score, NMS_IOU, detections.class_id)
    ]


def _build_graph(device: str) -> ModelProto:
    from tubelet.networks.detr_graph import add_detr
    from tubelet.networks.onnx_builder import GraphBuilder
    from tubelet.networks.quantization import Quantizer, load_activation_ranges

    graph = GraphBuilder()
    quantizer = Quantizer(
        graph, load_activation_ranges(DETR_R50) if supports_int8(device) else None
    )
    return graph.build_model(add_detr(graph, DETR_R50.load_weights(), quantizer))


@cache
def _compute_position_encodings(rows: int, columns: int) -> Array:
    """DETR's sine encoding of each cell: 128 values for its row, then 128 for its column."""
    periods = 10_000 ** (np.arange(64) / 64)
    positions = (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns)
    angles = 2 * np.pi * positions[..., None] / periods
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(1, -1, 256).astype("f4")
