"""Weighted box fusion of detections from overlapping views of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.probability import logit, sigmoid
from tubelet.core.tables import Detections

SAME_CLASS_IOU, ANY_CLASS_IOU = 0.5, 0.7  # above which two views' boxes show one object
MISS_LOG_ODDS = -3.0  # the vote of a view that contains a box and has no detection there


@dataclass(frozen=True)
class View:
    """What the detector found in one rectangle of a frame, at `scale` input pixels a frame pixel.

    `interior` is that rectangle less a margin at the sides that are not the frame's own. The
    `detections` lie inside it; `truncated` holds the others, which the crop may have cut.
    """

    interior: Array
    scale: float
    detections: Detections
    truncated: Detections

    def contains(self, box: Array) -> Array:
        """A mask of the boxes that lie in the interior."""
        return boxes.compute_intersection_area(box, self.interior) > 0.9 * boxes.compute_box_area(
            box
        )


def compute_view_weights(views: Sequence[View], box: Array, object_size: float) -> Array:
    """How well each view shows each box, shape (boxes, views).

    A weight is 0 outside the view, and grows with the box's input pixels to 1 at `object_size`.
    """
    areas = np.maximum(boxes.compute_box_area(box), 1e-9)[:, None]
    is_inside = np.transpose([view.contains(box) for view in views])
    scales = np.array([view.scale for view in views])
    return is_inside * np.minimum(areas * (scales / object_size) ** 2, 1)


def fuse_views(views: Sequence[View], object_size: float, *, keep_all: bool = False) -> Detections:
    """One detection for each object, sorted by falling score.

    Its box and log-odds are the weighted means over the views that contain it, so a close view
    overrules a distant one. With `keep_all`, no view lowers another's score, and a fused box
    encloses those from which it was made.
    """
    detections = Detections.concatenate([view.detections for view in views])
    if len(views) == 1 or not len(detections):
        return detections
    view_index = np.repeat(np.arange(len(views)), [len(view.detections) for view in views])
    rows = np.arange(len(detections))
    weights = compute_view_weights(views, detections.box, object_size)
    own_weights = np.maximum(weights[rows, view_index], 1e-6)
    leader = _cluster_detections(detections, view_index, own_weights, is_class_strict=keep_all)
    box, score = detections.box.copy(), detections.score.copy()
    if keep_all:
        np.minimum.at(box[:, :2], leader, detections.box[:, :2])
        np.maximum.at(box[:, 2:], leader, detections.box[:, 2:])
        np.maximum.at(score, leader, detections.score)
    else:
        votes = np.full(weights.shape, MISS_LOG_ODDS)
        votes[leader, view_index] = logit(detections.score)
        weights[leader, view_index] = own_weights
        score = sigmoid(np.average(votes, axis=1, weights=weights**1.5 + 1e-12))
        box_weights = own_weights * np.maximum(detections.score, 1e-9)
        box_weights /= np.bincount(leader, box_weights)[leader]
        box = np.zeros_like(box)
        np.add.at(box, leader, box_weights[:, None] * detections.box)
    fused = detections.replace(box=box, score=score)[leader == rows]
    return fused[np.argsort(-fused.score, kind="stable")]


def _cluster_detections(
    detections: Detections, view_index: Array, weights: Array, *, is_class_strict: bool
) -> Array:
    """Each row's cluster, named by its best row. A cluster has at most one box from each view."""
    box, leader = detections.box, np.full(len(detections), -1)
    first, second, iou = find_overlapping_pairs(box, np.zeros(len(box), int), 0)
    is_same_class = detections.class_id[first] == detections.class_id[second]
    min_iou = np.where(is_same_class, SAME_CLASS_IOU, np.inf if is_class_strict else ANY_CLASS_IOU)
    pairs = np.flatnonzero((iou > min_iou) & (view_index[first] != view_index[second]))
    rank = np.argsort(np.argsort(-weights * detections.score, kind="stable"))
    pairs = pairs[np.lexsort((-iou[pairs] * detections.score[second[pairs]], rank[first[pairs]]))]
    used = set()
    for row, other in zip(first[pairs].tolist(), second[pairs].tolist(), strict=True):
        if leader[row] in (-1, row) and leader[other] < 0 and (row, view_index[other]) not in used:
            leader[row] = leader[other] = row
            used.add((row, view_index[other]))
    return np.where(leader < 0, np.arange(len(box)), leader)
