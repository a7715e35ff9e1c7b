"""The preprocessing and output decoding of each family of exported detectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.protocols import SIGMOID_THRESHOLD_RANGE, SOFTMAX_THRESHOLD_RANGE, ThresholdRange

MIN_SCORE = 0.05

type InputSize = tuple[int, int]  # width, height


class DecodedOutput(NamedTuple):
    box: Array  # in the pixels of the model's input
    score: Array
    class_id: Array
    class_count: int | None = None  # if the output shapes determine it


@dataclass(frozen=True)
class ModelFamily:
    """An export's input and output conventions.

    `resize_mode` is `center` or `corner` (letterboxing, with the image there), `stretch`, or
    `keep_aspect` (the input takes the image's aspect ratio, unless the export fixes its size).
    """

    decode: Callable[..., DecodedOutput]  # from the input's size and one image's outputs
    resize_mode: Literal["center", "corner", "stretch", "keep_aspect"]
    normalization: Literal["unit", "imagenet", "bgr"] = "unit"
    output_names: tuple[str, ...] = ()  # by name; without names, the first
    nms_iou: float | None = (
        None  # the IoU of its reference implementation's non-maximum suppression
    )
    decision_threshold_range: ThresholdRange = SIGMOID_THRESHOLD_RANGE


def _select_best_class(
    center_boxes: Array, scores: Array, scale: InputSize = (1, 1)
) -> DecodedOutput:
    rows = ~(scores.max(axis=1) < MIN_SCORE)  # NaN stays, to be reported
    center_boxes, scores = center_boxes[rows].astype(float), scores[rows]
    box = boxes.scale_boxes(
        boxes.convert_center_to_xyxy(center_boxes[:, :2], center_boxes[:, 2:]), *scale
    )
    return DecodedOutput(box, scores.max(axis=1), scores.argmax(axis=1), scores.shape[1])


def _decode_yolov5(size: InputSize, rows: Array) -> DecodedOutput:
    rows = rows[~(rows[:, 4] < MIN_SCORE)]
    return _select_best_class(rows[:, :4], rows[:, 4:5] * rows[:, 5:])


def _decode_yolox(size: InputSize, rows: Array) -> DecodedOutput:
    cells, strides = [], []
    for stride in (8, 16, 32, 64):
        grid_y, grid_x = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        cells.append(np.column_stack([grid_x, grid_y]))
        strides.append(np.full((len(grid_y), 1), stride))
    cell, cell_stride = np.concatenate(cells)[: len(rows)], np.concatenate(strides)[: len(rows)]
    with np.errstate(over="ignore"):
        center_boxes = [(rows[:, :2] + cell) * cell_stride, np.exp(rows[:, 2:4]) * cell_stride]
    return _decode_yolov5(size, np.hstack([*center_boxes, rows[:, 4:]], dtype=np.float32))


def _decode_yolov8(size: InputSize, columns: Array) -> DecodedOutput:
    return _select_best_class(columns[:4].T, columns[4:].T)


def _decode_end_to_end(size: InputSize, rows: Array) -> DecodedOutput:
    return DecodedOutput(rows[:, :4].astype(float), rows[:, 4], rows[:, 5])


def _decode_ultralytics_rtdetr(size: InputSize, rows: Array) -> DecodedOutput:
    box = boxes.scale_boxes(boxes.convert_center_to_xyxy(rows[:, :2], rows[:, 2:4]), *size)
    return DecodedOutput(box, rows[:, 4], rows[:, 5])


def _decode_old_ultralytics_rtdetr(size: InputSize, rows: Array) -> DecodedOutput:
    return _select_best_class(rows[:, :4], rows[:, 4:], size)


def _decode_rtdetr(size: InputSize, box: Array, score: Array, class_id: Array) -> DecodedOutput:
    return DecodedOutput(box.astype(float), score, class_id)


def _decode_sigmoid_logits(size: InputSize, center_boxes: Array, logits: Array) -> DecodedOutput:
    return _select_best_class(center_boxes, (1 + np.tanh(logits.astype(float) / 2)) / 2, size)


def _decode_softmax_logits(size: InputSize, center_boxes: Array, logits: Array) -> DecodedOutput:
    odds = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
    return _select_best_class(center_boxes, odds[:, :-1] / odds.sum(axis=1, keepdims=True), size)


HUGGING_FACE_OUTPUTS = ("pred_boxes", "logits")
FAMILIES = {
    "yolov5": ModelFamily(_decode_yolov5, "center", nms_iou=0.45),
    "yolov8": ModelFamily(_decode_yolov8, "center", nms_iou=0.7),
    "yolo-end-to-end": ModelFamily(_decode_end_to_end, "center"),
    "yolox": ModelFamily(_decode_yolox, "corner", "bgr", nms_iou=0.45),
    "yolox-decoded": ModelFamily(_decode_yolov5, "corner", "bgr", nms_iou=0.45),
    "ultralytics-rtdetr": ModelFamily(_decode_ultralytics_rtdetr, "stretch"),
    "ultralytics-rtdetr-old": ModelFamily(_decode_old_ultralytics_rtdetr, "stretch"),
    "rtdetr": ModelFamily(_decode_rtdetr, "stretch", output_names=("boxes", "scores", "labels")),
    "deimv2": ModelFamily(_decode_rtdetr, "stretch", "imagenet", ("boxes", "scores", "labels")),
    "rfdetr": ModelFamily(_decode_sigmoid_logits, "stretch", "imagenet", ("dets", "labels")),
    "hf-detr": ModelFamily(
        _decode_softmax_logits,
        "keep_aspect",
        "imagenet",
        HUGGING_FACE_OUTPUTS,
        decision_threshold_range=SOFTMAX_THRESHOLD_RANGE,
    ),
    "hf-deformable-detr": ModelFamily(
        _decode_sigmoid_logits, "keep_aspect", "imagenet", HUGGING_FACE_OUTPUTS
    ),
    "hf-rtdetr": ModelFamily(_decode_sigmoid_logits, "stretch", output_names=HUGGING_FACE_OUTPUTS),
}
