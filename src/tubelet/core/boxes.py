"""Box geometry. A box is float x1, y1, x2, y2 in the last axis; everything broadcasts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Size = tuple[int, int]  # width, height

_NMS_BLOCK_SIZE = 32  # boxes whose overlaps with all remaining ones are computed in one step


def compute_box_size(boxes: Array) -> Array:
    """Returns (..., 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_box_center(boxes: Array) -> Array:
    """Returns (..., 2) x and y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_box_area(boxes: Array) -> Array:
    """Returns (...) areas; 0 for an inverted box."""
    sides = np.maximum(compute_box_size(boxes), 0)
    return sides[..., 0] * sides[..., 1]


def compute_box_scale(boxes: Array) -> Array:
    """Returns (...) square roots of the areas."""
    return np.sqrt(compute_box_area(boxes))


def convert_center_to_xyxy(centers: Array, sizes: Array) -> Array:
    """Returns (..., 4) boxes from (..., 2) `centers` and (..., 2) widths and heights."""
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=-1)


def convert_xywh_to_xyxy(xywh: Array) -> Array:
    """Returns boxes from (..., 4) left, top, width and height."""
    return np.concatenate([xywh[..., :2], xywh[..., :2] + xywh[..., 2:]], axis=-1)


def convert_xyxy_to_xywh(boxes: Array) -> Array:
    """Returns (..., 4) left, top, width and height."""
    return np.concatenate([boxes[..., :2], compute_box_size(boxes)], axis=-1)


def scale_boxes(boxes: Array, x: float, y: float) -> Array:
    """Multiplies the coordinates by the scale factors `x` and `y`."""
    return boxes * np.array([x, y, x, y])


def clip_boxes(boxes: Array, width: float, height: float) -> Array:
    """Clips the boxes to a frame of `width` x `height` pixels."""
    return np.clip(boxes, 0, [width, height, width, height])


def compute_intersection_area(a: Array, b: Array) -> Array:
    """Returns the elementwise intersection areas of the boxes `a` and `b`."""
    # One coordinate at a time: NumPy is several times slower over a last axis of length 2.
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(a: Array, b: Array) -> Array:
    """Returns the elementwise intersection over union (IoU); 0 for two empty boxes."""
    intersection = compute_intersection_area(a, b)
    return intersection / np.maximum(compute_box_area(a) + compute_box_area(b) - intersection, 1e-9)


def compute_pairwise_iou(a: Array, b: Array) -> Array:
    """Returns the (n, m) IoU matrix of the (n, 4) boxes `a` and the (m, 4) boxes `b`."""
    return compute_iou(a[:, None], b[None])


def apply_nms(boxes: Array, scores: Array, threshold: float, groups: Array | None = None) -> Array:
    """Greedy non-maximum suppression (NMS). Returns the kept row indices, by descending score.

    A box suppresses those whose IoU with it exceeds `threshold`, within its own value of `groups`.
    """
    remaining, kept = np.argsort(-scores, kind="stable"), []
    while len(remaining):
        block, candidates = remaining[:_NMS_BLOCK_SIZE], np.asfortranarray(boxes[remaining])
        suppresses = compute_pairwise_iou(candidates[: len(block)], candidates) > threshold
        if groups is not None:
            suppresses &= groups[block, None] == groups[remaining]
        is_suppressed = np.zeros(len(remaining), bool)
        for rank, row in enumerate(block.tolist()):
            if not is_suppressed[rank]:
                kept.append(row)
                is_suppressed |= suppresses[rank]
        remaining = remaining[len(block) :][~is_suppressed[len(block) :]]
    return np.array(kept, dtype=np.int64)
