"""A user's ONNX file, as a detector."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import summarize_error
from tubelet.core.progress import logger
from tubelet.core.tables import Detections
from tubelet.detection.labels import ClassMapper, ClassNames, resolve_class_names
from tubelet.detection.onnx.decoders import FAMILIES, MIN_SCORE, DecodedOutput, InputSize
from tubelet.detection.onnx.family_inference import resolve_family
from tubelet.detection.onnx.metadata import DEFAULT_INPUT_SIZE, OnnxFile
from tubelet.detection.onnx.preprocessing import (
    IMAGE_INPUT_NAME,
    build_auxiliary_inputs,
    prepend_preprocessing,
)
from tubelet.networks.runtime.inference import open_network

PADDING_VALUE = 114
PATCH_SIZE = 16  # YOLOS ignores a partial patch
MAX_NMS_CANDIDATES = 30_000  # bounds the time that suppression takes


class OnnxDetector:
    """Runs the export at `path`. `family` and `names` override what its metadata gives."""

    accepts_crops = True

    def __init__(self, path: Path, family: str | None, names: ClassNames, device: str) -> None:
        self._file = file = OnnxFile(path)
        self._family_name = resolve_family(file, family)
        self._family = FAMILIES[self._family_name]
        self.decision_threshold_range = self._family.decision_threshold_range
        self._size = file.read_input_size()
        self._edges = {"shortest_edge": 800, "longest_edge": 1333}
        if isinstance(edges := file.read_processor_size(), dict):
            self._edges |= {key: pixels for key, pixels in edges.items() if pixels}
        model_names = file.read_class_names()
        self._box_and_score_rows = slice(4 + len(model_names) if file.has_extra_columns else None)
        # Named by content, so that a retrained model never matches the old cache entry.
        digest = hashlib.sha256(file.model.SerializeToString()).hexdigest()[:24]
        graph_name = f"{self._family_name}-{digest}-v1"
        try:
            self._network = open_network(
                graph_name,
                lambda: prepend_preprocessing(file, self._family),
                device=device,
                quiet=True,
            )
        except RuntimeError as error:
            raise file.create_error(f"cannot be compiled: {summarize_error(error)}") from error
        self._is_batched = device == "cuda" and file.is_batchable
        (probe,) = self._decode([np.zeros((*DEFAULT_INPUT_SIZE, 3), np.uint8)])
        class_count = probe.class_count or len(model_names)
        names = names or model_names
        if not names:
            logger.info(
                "%s holds no class names: give them with --names FILE or --names coco", path
            )
        self._class_mapper = ClassMapper(
            resolve_class_names(names, class_count, path) if class_count else names
        )
        self.classes = self._class_mapper.classes
        self.fingerprint = json.dumps([graph_name, device, self._size, self._edges, names])

    def get_input_size(self, width: int, height: int, short_side: int) -> InputSize:
        """The size that the model was exported for; `short_side` is ignored."""
        resize_mode, (full_width, full_height) = (
            self._family.resize_mode,
            self._size or DEFAULT_INPUT_SIZE,
        )
        if resize_mode in ("center", "corner"):
            scale, multiple = min(full_width / width, full_height / height), 1
        elif resize_mode == "keep_aspect" and not self._size:
            short, long = sorted((width, height))
            scale = min(self._edges["shortest_edge"] / short, self._edges["longest_edge"] / long)
            multiple = PATCH_SIZE
        else:
            return full_width, full_height
        columns, rows = (max(1, round(side * scale / multiple)) for side in (width, height))
        return columns * multiple, rows * multiple

    def detect(self, image: Array) -> Detections:
        return self.detect_batch([image])[0]

    def detect_batch(self, images: Sequence[Array]) -> list[Detections]:
        """Detects on RGB images of one size. Only a GPU gains from running them together."""
        batches = [images] if self._is_batched else [[image] for image in images]
        candidates = [decoded for batch in batches for decoded in self._decode(batch)]
        return list(map(self._select_detections, candidates, images, strict=True))

    def _select_detections(self, candidates: DecodedOutput, image: Array) -> Detections:
        box, score, class_id, _ = candidates
        rows = np.flatnonzero(score >= MIN_SCORE)
        if nms_iou := self._family.nms_iou:
            rows = rows[np.argsort(-score[rows], kind="stable")[:MAX_NMS_CANDIDATES]]
            rows = rows[boxes.apply_nms(box[rows], score[rows], nms_iou, class_id[rows])]
        height, width = image.shape[:2]
        return self._class_mapper(
            boxes.clip_boxes(box[rows], width, height), score[rows], class_id[rows]
        )

    def _decode(self, images: Sequence[Array]) -> list[DecodedOutput]:
        """Every candidate of each image, in its pixels."""
        height, width = images[0].shape[:2]
        resized = self.get_input_size(width, height, 0)
        if resized != (width, height):
            images = [cv2.resize(image, resized) for image in images]
        canvases, (offset, *_) = zip(*map(self._letterbox, images), strict=True)
        batch = np.stack(canvases * (self._file.input_shape[0] or 1))  # fills a fixed batch size
        size = batch.shape[2], batch.shape[1]
        inputs = {IMAGE_INPUT_NAME: batch} | build_auxiliary_inputs(self._file, len(batch), size)
        try:
            results = self._network(inputs)
            by_name = dict(zip(self._file.outputs, results, strict=True))
            outputs = [by_name[name] for name in self._family.output_names] or results[:1]
            if self._family_name == "yolov8":
                outputs = [outputs[0][:, self._box_and_score_rows]]
            candidates = [
                self._family.decode(size, *(output[index] for output in outputs))
                for index in range(len(images))
            ]
            for decoded in candidates:
                _validate_output(decoded)
        except (RuntimeError, ValueError, IndexError) as error:
            cause = f"does not work as the family {self._family_name}: {summarize_error(error)}"
            raise self._file.create_error(cause) from error
        scale_factors = width / resized[0], height / resized[1]
        return [
            decoded._replace(
                box=boxes.scale_boxes(decoded.box - np.tile(offset, 2), *scale_factors)
            )
            for decoded in candidates
        ]

    def _letterbox(self, image: Array) -> tuple[Array, InputSize]:
        """The model's input, and the image's offset in it."""
        if self._family.resize_mode not in ("center", "corner"):
            return image, (0, 0)
        height, width = image.shape[:2]
        stride = self._file.metadata.get("stride", 32)
        full_height, full_width = self._file.input_shape[2:]
        pad_x = full_width - width if full_width else -width % stride
        pad_y = full_height - height if full_height else -height % stride
        left, top = (pad_x // 2, pad_y // 2) if self._family.resize_mode == "center" else (0, 0)
        margins = top, pad_y - top, left, pad_x - left
        canvas = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=[PADDING_VALUE] * 3)
        return canvas, (left, top)


def _validate_output(decoded: DecodedOutput) -> None:
    if not (np.isfinite(decoded.box).all() and np.isfinite(decoded.score).all()):
        raise ValueError("its boxes or scores are not finite")
    if (decoded.score > 1.001).any():
        raise ValueError("its scores are above 1")
    if (decoded.class_id % 1).any():
        raise ValueError("its class ids are not integers")
