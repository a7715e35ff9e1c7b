"""Runs a promptable segmentation model on the crop around a box."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.video.frame import resize_image

GRID_SIDE = 128  # a crop's logits and gray image are resampled to this square
MAX_INPUT_SIDE = 1024


@runtime_checkable
class MaskPredictor(Protocol):
    """A promptable segmentation model. It may be called from several threads at once."""

    @property
    def size_multiple(self) -> int:
        """The image's width and height must be multiples of this."""

    def predict_masks(self, image: Array, prompt: Array) -> tuple[Array, Array]:
        """Candidate masks for a `prompt` of x, y or x1, y1, x2, y2 in a uint8 RGB `image`.

        Returns logits (k, rows, columns) that span the image, and k predicted IoUs.
        """


@dataclass(frozen=True)
class PredictionParameters:
    context: float = 0.2  # added to each side of the box, as a fraction of its scale
    # The square root of the model's input area: the crop's own, magnified within these limits.
    magnification: float = 2.0
    min_input_scale: int = 160
    max_input_scale: int = 256
    # Candidates are averaged by a softmax over predicted IoU plus the weighted IoU with the box.
    box_fit_weight: float = 0.5
    temperature: float = 0.05
    max_logit: float = 8.0


@dataclass(frozen=True)
class MaskLogits:
    """One object on one frame: `values` is a `GRID_SIDE` square that spans the crop `region`."""

    region: Array  # integer x1, y1, x2, y2, inside the frame
    values: Array
    score: float

    def resample_to_region(self) -> Array:
        """The logit of each pixel of `region`."""
        return cv2.resize(self.values, boxes.compute_box_size(self.region).tolist())


def load_mask_predictor(streams: int = 1) -> MaskPredictor:
    """SAM 2.1 tiny, downloaded on first use. `streams` calls can run concurrently."""
    from tubelet.networks.sam2 import Sam2Predictor

    return Sam2Predictor(streams)


def compute_crop_regions(box: Array, width: int, height: int, context: float) -> Array:
    """Integer crops around (n, 4) boxes that intersect a frame of `width` x `height`."""
    box = boxes.clip_boxes(box, width, height)
    margin = context * boxes.compute_box_scale(box)[:, None] + 1
    region = np.hstack([np.floor(box[:, :2] - margin), np.ceil(box[:, 2:] + margin)])
    return boxes.clip_boxes(region, width, height).astype(int)


def crop_image(image: Array, region: Array) -> Array:
    """A view of the integer box `region` of `image`."""
    return image[region[1] : region[3], region[0] : region[2]]


def predict_in_crop(
    predictor: MaskPredictor, image: Array, region: Array, prompt: Array, input_scale: float
) -> tuple[Array, Array]:
    """`predict_masks` on `region`, resized to about `input_scale` squared pixels.

    `prompt` is in the pixels of `image`, and the logits span `region`.
    """
    size, multiple = boxes.compute_box_size(region), predictor.size_multiple
    input_size = np.rint(size * input_scale / np.sqrt(size.prod()) / multiple).astype(int)
    input_size = (multiple * input_size).clip(2 * multiple, MAX_INPUT_SIDE)
    crop = resize_image(crop_image(image, region), (int(input_size[0]), int(input_size[1])))
    points = (prompt.reshape(-1, 2) - region[:2]).clip(0, size) * input_size / size
    return predictor.predict_masks(np.ascontiguousarray(crop), points.ravel())


def compute_logit_boxes(logits: Array, region: Array) -> Array:
    """The tight box, in frame pixels, of each of (k, rows, columns) logits that span `region`."""
    xywh = np.array([cv2.boundingRect((plane > 0).view(np.uint8)) for plane in logits])
    scale = boxes.compute_box_size(region) / logits.shape[:0:-1]
    return boxes.scale_boxes(boxes.convert_xywh_to_xyxy(xywh), *scale) + np.tile(region[:2], 2)


def predict_box_mask(
    predictor: MaskPredictor,
    image: Array,
    box: Array,
    region: Array,
    parameters: PredictionParameters,
) -> MaskLogits:
    """The mask of the object in `box`, from the crop `region` of the RGB `image`."""
    input_scale = np.clip(
        parameters.magnification * boxes.compute_box_scale(region),
        parameters.min_input_scale,
        parameters.max_input_scale,
    )
    logits, scores = predict_in_crop(predictor, image, region, box, float(input_scale))
    box_fit = boxes.compute_iou(compute_logit_boxes(logits, region), box)
    quality = scores + parameters.box_fit_weight * box_fit
    weights = np.exp((quality - quality.max()) / parameters.temperature)
    weights /= weights.sum()
    values: Array = np.tensordot(weights.astype(np.float32), logits, 1)
    values = cv2.resize(values, (GRID_SIDE, GRID_SIDE), interpolation=cv2.INTER_CUBIC)
    values = values.clip(-parameters.max_logit, parameters.max_logit)
    return MaskLogits(region, values, float(weights @ scores))
