"""DAVIS's region similarity J and boundary accuracy F (Perazzi et al. 2016).

Tracks are matched one to one by their mean J, as in the unsupervised task (Caelles et al. 2019).
"""

import math

import cv2
import numpy as np
from lap import lapjv

from tubelet.core.boxes import Array, compute_intersection_area
from tubelet.core.masks import Mask
from tubelet.core.tables import Tubelets, group_rows

BOUNDARY_TOLERANCE = 0.008  # of the frame's diagonal

type MasksByFrame = dict[int, Mask]


def compute_track_scores(ground_truth: Tubelets, predictions: Tubelets, frame_count: int) -> Array:
    """J and F, from 0 to 1, for each ground-truth track: (tracks, 2).

    Both tables have a non-empty mask on every row, and an id at most once per frame. The mean is
    over `frame_count` frames, and a frame on which neither track has a mask scores 1.
    """
    expected, predicted = _group_masks(ground_truth), _group_masks(predictions)
    predicted += [{}] * (len(expected) - len(predicted))
    # Each frame that only one of two tracks is on costs 1; each that both are on costs 1 - IoU.
    loss = np.add.outer([*map(len, expected)], [*map(len, predicted)]).astype(float)
    expected_index, predicted_index = (
        np.unique(table.id, return_inverse=True)[1] for table in (ground_truth, predictions)
    )
    predicted_rows = dict(group_rows(predictions.frame))
    for frame, rows in group_rows(ground_truth.frame):
        if (columns := predicted_rows.get(frame)) is not None:
            indices = expected_index[rows], predicted_index[columns]
            loss[np.ix_(*indices)] -= 1 + _compute_pairwise_mask_iou(
                [expected[index][frame] for index in indices[0]],
                [predicted[index][frame] for index in indices[1]],
            )
    scores = np.empty((len(expected), 2))
    for row, column in enumerate(lapjv(loss, extend_cost=True)[1] if len(expected) else ()):
        first, second = expected[row], predicted[column]
        boundary_loss = sum(
            1 - compute_boundary_f(first.get(frame), second.get(frame))
            for frame in first.keys() | second.keys()
        )
        scores[row] = 1 - np.array([loss[row, column], boundary_loss]) / frame_count
    return scores


def _group_masks(tracks: Tubelets) -> list[MasksByFrame]:
    masks = np.empty(0, object) if tracks.mask is None else tracks.mask
    return [
        dict(zip(tracks.frame[rows].tolist(), masks[rows], strict=True))
        for _, rows in group_rows(tracks.id)
    ]


def _compute_pairwise_mask_iou(first: list[Mask], second: list[Mask]) -> Array:
    first_boxes, second_boxes = (
        np.array([mask.box for mask in masks]) for masks in (first, second)
    )
    iou = np.zeros((len(first), len(second)))
    for row, column in np.argwhere(compute_intersection_area(first_boxes[:, None], second_boxes)):
        iou[row, column] = first[row].compute_iou(second[column])
    return iou


def compute_boundary_f(first: Mask | None, second: Mask | None) -> float:
    """The F-measure of two masks' boundary pixels, which match within `BOUNDARY_TOLERANCE`."""
    masks = [mask for mask in (first, second) if mask]
    (height, width), corners = masks[0].size, np.array([mask.box for mask in masks])
    left, top = np.maximum(corners[:, :2].min(axis=0) - 1, 0)
    right, bottom = np.minimum(corners[:, 2:].max(axis=0) + 1, (width, height))
    boundaries = [_find_boundary(mask.decode_region(left, top, right, bottom)) for mask in masks]
    boundaries = [boundary for boundary in boundaries if boundary.any()]
    if len(boundaries) < 2:
        return float(not boundaries)
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(height, width))
    precision, recall = (
        float((_compute_distances(target)[source] <= radius + 1e-3).mean())
        for source, target in (boundaries, boundaries[::-1])
    )
    return 2 * precision * recall / (precision + recall or 1)


def _find_boundary(pixels: Array) -> Array:
    """The pixels that differ from their right, lower or lower-right neighbor."""
    padded = np.pad(pixels, ((0, 1), (0, 1)), mode="edge")
    return (pixels != padded[:-1, 1:]) | (pixels != padded[1:, :-1]) | (pixels != padded[1:, 1:])


def _compute_distances(pixels: Array) -> Array:
    return cv2.distanceTransform((~pixels).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
