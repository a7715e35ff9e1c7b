"""Estimates camera shifts too large for IoU matching, by voting over box displacements."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array

MIN_VOTING_BOXES, MAX_VOTING_BOXES = 3, 8  # per frame
MIN_IOU_GAIN = 1.2  # in summed IoU: more than the one pair that any shift can match


def estimate_abrupt_camera_shifts(box: Array, keyframe_index: Array, predecessors: Array) -> Array:
    """Returns the cumulative (boxes, 4) shift in pixels. Rows are sorted by `keyframe_index`.

    Shifts are estimated only on keyframes where most boxes have no link in `predecessors`.
    """
    box_count = np.bincount(keyframe_index)
    linked_count = np.bincount(keyframe_index, predecessors != np.arange(len(keyframe_index)))
    matchable_count = np.minimum(box_count, np.r_[0, box_count[:-1]])
    starts, shifts = (
        np.cumulative_sum(box_count, include_initial=True),
        np.zeros((len(box_count), 2)),
    )
    for index in np.flatnonzero(
        (matchable_count >= MIN_VOTING_BOXES) & (linked_count < matchable_count / 2)
    ):
        earlier, later = (
            box[starts[index - 1] : starts[index]],
            box[starts[index] : starts[index + 1]],
        )
        shifts[index] = _find_best_shift(
            _select_largest_boxes(earlier), _select_largest_boxes(later)
        )
    return np.tile(shifts.cumsum(axis=0), 2)[keyframe_index]


def _select_largest_boxes(box: Array) -> Array:
    return box[np.argsort(-boxes.compute_box_area(box), kind="stable")[:MAX_VOTING_BOXES]]


def _find_best_shift(earlier: Array, later: Array) -> Array:
    displacements = boxes.compute_box_center(later) - boxes.compute_box_center(earlier)[:, None]
    shifts = np.vstack([np.zeros(2), displacements.reshape(-1, 2)])
    shifted = (earlier + np.tile(shifts, 2)[:, None]).reshape(-1, 4)
    total_iou = (
        boxes.compute_pairwise_iou(shifted, later).max(axis=1).reshape(len(shifts), -1).sum(axis=1)
    )
    total_iou[0] += MIN_IOU_GAIN
    return shifts[total_iou.argmax()]
