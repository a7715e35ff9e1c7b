"""Propagates boxes from frame to frame by sparse optical flow, as Median Flow does."""

from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.optical_flow import compute_sparse_flow

FLOW_PIXEL_COUNT = 480 * 270
MIN_FLOW_SCALE = 0.25  # so that a 30 px object fills a flow window, in 4K and 8K too
MIN_FLOW_CONFIDENCE = 0.1
SCALE_RIDGE = 0.04  # in box areas; it halves a change of scale, as limbs often mimic one
MIN_SCALE_RIDGE = 60  # square pixels: the points of a small box share one flow window
MAX_SCALE_STEP = 0.06
# Sample points, in box sizes from the center. A box's edges are mostly background.
_GRID = np.array([(x, y) for y in (-0.3, -0.15, 0, 0.15, 0.3) for x in (-0.18, 0, 0.18)])


def compute_flow_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    """The size of the gray images. It is even, so that camera motion can use half of it."""
    scale = np.sqrt(FLOW_PIXEL_COUNT / np.prod(frame_size)).clip(MIN_FLOW_SCALE, 1)
    width, height = (2 * max(8, round(side * scale / 2)) for side in frame_size)
    return width, height


def propagate_boxes(start: Array, images: Sequence[Array]) -> tuple[Array, Array]:
    """Moves the boxes `start`, shape (n, 4), from the first gray image through the others.

    Returns:
        The boxes, shape (len(images) - 1, n, 4), and their cumulative confidences, from 1 down.
        A box stops moving once its confidence is below `MIN_FLOW_CONFIDENCE`.
    """
    path = np.empty((len(images) - 1, len(start), 4), np.float32)
    confidences = np.empty(path.shape[:2], np.float32)
    box, confidence = start.astype(np.float32), np.ones(len(start))
    for index in range(len(path)):
        if len(rows := np.flatnonzero(confidence >= MIN_FLOW_CONFIDENCE)):
            box[rows], step_confidence = _move_boxes(box[rows], images[index], images[index + 1])
            confidence[rows] *= step_confidence
        path[index], confidences[index] = box, confidence
    return path, confidences


def _move_boxes(box: Array, before: Array, after: Array) -> tuple[Array, Array]:
    center, size = boxes.compute_box_center(box), boxes.compute_box_size(box)
    offsets, area = _GRID * size[:, None], size.prod(axis=1)
    shifts, match = compute_sparse_flow(before, after, center[:, None] + offsets)
    match = match.reshape(len(box), -1) + 1e-6
    # The mode of the well-matched shifts under a Cauchy kernel, then the mean round that mode.
    radius = 1 + 0.03 * np.sqrt(area)[:, None, None]
    vectors = shifts[..., 0] + 1j * shifts[..., 1]
    votes = match[:, None] / (1 + (np.abs(vectors[:, :, None] - vectors[:, None]) / radius) ** 2)
    weights = votes[np.arange(len(box)), votes.sum(axis=2).argmax(axis=1)]
    confidence = np.minimum(2 * weights.mean(axis=1), 1) ** 0.5
    weights = (weights**2 / (weights**2).sum(axis=1, keepdims=True))[..., None]
    shift = (weights * shifts).sum(axis=1)
    # Ridge regression of the shifts on the points' positions gives the change of scale.
    offsets -= (weights * offsets).sum(axis=1, keepdims=True)
    variance = (weights * offsets**2).sum(axis=(1, 2)) + SCALE_RIDGE * area + MIN_SCALE_RIDGE
    growth = (weights * offsets * shifts).sum(axis=(1, 2)) / variance
    size *= 1 + growth.clip(-MAX_SCALE_STEP, MAX_SCALE_STEP)[:, None]
    return boxes.convert_center_to_xyxy(center + shift, size), confidence
