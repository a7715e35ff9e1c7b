"""Finds the tracklet ends that block a link to the true successor."""

import numpy as np

from tubelet.association.assignment import find_mutual_best_pairs
from tubelet.association.detection_features import DetectionFeatures
from tubelet.core import boxes
from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, compute_prefix_sums, compute_range_means

MAX_DUPLICATE_SECONDS = 0.5  # the longest overlap in time between two tracklets of one object
MIN_DUPLICATE_END_IOU = 0.2


def find_duplicate_ends(
    features: DetectionFeatures, order: Array, segments: Segments, class_id: Array, interval: float
) -> Array:
    """Returns the rows to drop so that two overlapping tracklets of one object become disjoint.

    They overlap where a duplicate detection started the second before the first ended.
    """
    max_overlap = round(MAX_DUPLICATE_SECONDS / interval)
    if not max_overlap or not len(order):
        return order[:0]
    keyframe_index = features.keyframe_index[order]
    head, tail = features.box[order[segments.first_rows]], features.box[order[segments.last_rows]]
    start, stop, radius = (
        keyframe_index[segments.first_rows],
        keyframe_index[segments.last_rows],
        boxes.compute_box_size(tail)[:, 0] / 2,
    )
    query_keyframes = stop[:, None] - np.arange(max_overlap)
    batches = SweepIndex(start, boxes.compute_box_center(head)[:, 0]).search_pairs(
        query_keyframes, tail[:, 0] - radius, tail[:, 2] + radius
    )
    a, b = map(np.concatenate, zip(*batches, strict=True))
    iou = boxes.compute_iou(tail[a], head[b])
    is_duplicate = (iou > MIN_DUPLICATE_END_IOU) & (start[a] < start[b]) & (stop[a] < stop[b])
    is_duplicate &= (
        class_id[order[segments.last_rows[a]]] == class_id[order[segments.first_rows[b]]]
    )
    a, b = a[is_duplicate], b[is_duplicate]
    best = find_mutual_best_pairs(
        a, b, iou[is_duplicate] * np.minimum(segments.lengths[a], segments.lengths[b])
    )
    a, b = a[best], b[best]
    # The tracklet with the higher mean score in the overlap keeps it.
    sums, overlap = compute_prefix_sums(features.score[order]), stop[a] - start[b]
    tail_score = compute_range_means(
        sums,
        np.maximum(segments.last_rows[a] - overlap, segments.first_rows[a]),
        segments.last_rows[a],
    )
    head_score = compute_range_means(
        sums,
        segments.first_rows[b],
        np.minimum(segments.first_rows[b] + overlap, segments.last_rows[b]),
    )
    last = np.where(tail_score > head_score, stop[a], start[b] - 1)
    start[b], stop[a] = last + 1, last
    return order[
        (keyframe_index < segments.broadcast(start)) | (keyframe_index > segments.broadcast(stop))
    ]


def find_low_score_ends(
    features: DetectionFeatures, order: Array, segments: Segments, min_score: float
) -> Array:
    """Returns the end rows below `min_score`, in tracklets that have rows above it."""
    earlier, later = segments.find_nearest_marked(features.score[order] >= min_score)
    return order[(earlier < 0) != (later < 0)]
