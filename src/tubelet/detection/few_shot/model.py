"""The parameters of a few-shot model, and the frozen networks that all such models share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.detection.detr import DetrDetector
from tubelet.detection.few_shot.box_scorer import CropClassifier
from tubelet.detection.few_shot.window_classifier import STRIDES, WindowClassifier
from tubelet.networks.backbone import Backbone
from tubelet.networks.dinov2 import DinoEncoder
from tubelet.networks.runtime.inference import supports_int8

PROPOSAL_RESOLUTION_RATIO = 0.65  # DETR's short side, over the square root of the image's area
PROPOSAL_NMS_IOU = 0.6


@dataclass(frozen=True)
class FewShotModel:
    """The contents of a `.model` file."""

    classes: tuple[str, ...]
    resolution: float  # images are resized to the area of a square with this side, in pixels
    window_classifier: WindowClassifier
    crop_classifier: CropClassifier
    uses_detr_proposals: Array  # per class: DETR's boxes, of any class, matched the labels
    tcn_weights: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)  # by class name


class FrozenNetworks:
    """The feature extractors. `streams` calls to each can run concurrently."""

    def __init__(self, streams: int = 1) -> None:
        self.backbone = Backbone("resnet18", STRIDES, streams)
        self._streams = streams

    @cached_property
    def dino(self) -> DinoEncoder:
        return DinoEncoder(self._streams)

    @cached_property
    def fast_dino(self) -> DinoEncoder:
        """For boxes that share crops, which changes their margins far more than INT8 does."""
        return DinoEncoder(self._streams, is_quantized=supports_int8("cpu"))

    @cached_property
    def detr(self) -> DetrDetector:
        return DetrDetector(self._streams)

    def propose_boxes(self, image: Array) -> Array:
        """Returns DETR's boxes as class-agnostic proposals, in the pixels of the RGB `image`.

        They separate adjacent objects, and fit poses that no label showed.
        """
        height, width = image.shape[:2]
        short_side = round(PROPOSAL_RESOLUTION_RATIO * (width * height) ** 0.5)
        size = self.detr.get_input_size(width, height, short_side)
        detections = self.detr.detect(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        box = detections.box[boxes.apply_nms(detections.box, detections.score, PROPOSAL_NMS_IOU)]
        return boxes.scale_boxes(box, width / size[0], height / size[1])


def compute_scaled_size(width: float, height: float, resolution: float) -> tuple[int, int]:
    """Returns the size with this aspect ratio and an area of `resolution` squared."""
    scale_factor = resolution / (width * height) ** 0.5
    return max(16, round(width * scale_factor)), max(16, round(height * scale_factor))
