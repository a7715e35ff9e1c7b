"""Finds the box of the object under a click."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.segmentation.mask_prediction import (
    MaskPredictor,
    load_mask_predictor,
    predict_in_crop,
)

INPUT_SCALE = 512  # the square root of the model's input area, in pixels
# A click is ambiguous between a part and the whole. The largest candidate is taken, among those
# whose predicted IoU is at least this fraction of the best.
MIN_RELATIVE_SCORE = 0.3
MIN_PART_AREA = 0.1  # of the clicked component's area: smaller components are noise
MAX_CROPPED_SCALE = 0.1  # of the frame's scale: a smaller object is segmented again in a crop
CROP_RADIUS = 3.0  # in box scales


def find_clicked_box(
    image: Array, point: tuple[float, float], predictor: MaskPredictor | None = None
) -> Array:
    """The x1, y1, x2, y2 of the whole object at `point`, in a uint8 RGB `image`.

    Raises `TubeletError` if `point` is outside the image, or no object is found there.
    """
    height, width = image.shape[:2]
    x, y = point
    if not (0 <= x < width and 0 <= y < height):
        raise TubeletError(f"click is {x:g},{y:g}, outside the {width} x {height} frame")
    predictor = predictor or load_mask_predictor()
    region = np.array([0, 0, width, height])
    box = _predict_whole_object(predictor, image, region, np.array([x, y], float))
    frame_scale = np.sqrt(width * height)
    scale = 0 if box is None else boxes.compute_box_scale(box)
    if scale < MAX_CROPPED_SCALE * frame_scale:
        radius = max(CROP_RADIUS * scale, MAX_CROPPED_SCALE * frame_scale, 1)
        corners = np.array([x - radius, y - radius, x + radius + 1, y + radius + 1])
        region = boxes.clip_boxes(corners, width, height).astype(int)
        refined = _predict_whole_object(predictor, image, region, np.array([x, y], float))
        box = box if refined is None else refined
    if box is None:
        raise TubeletError(f"click is {x:g},{y:g}, where no object was found: give --box")
    return box


def _predict_whole_object(
    predictor: MaskPredictor, image: Array, region: Array, point: Array
) -> Array | None:
    import cv2

    logits, scores = predict_in_crop(predictor, image, region, point, INPUT_SCALE)
    cell_size = boxes.compute_box_size(region) / logits.shape[:0:-1]
    column, row = ((point - region[:2]) / cell_size).astype(int)
    is_candidate = logits[:, row, column] > 0
    if not is_candidate.any():
        return None
    is_candidate &= scores >= MIN_RELATIVE_SCORE * scores[is_candidate].max()
    pixels = logits[np.argmax((logits > 0).sum(axis=(1, 2)) * is_candidate)] > 0
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    parts = stats[1:][stats[1:, 4] >= MIN_PART_AREA * stats[labels[row, column], 4]]
    corners = boxes.convert_xywh_to_xyxy(parts[:, :4]).reshape(-1, 2) * cell_size + region[:2]
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])
