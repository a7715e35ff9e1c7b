"""The per-detection quantities from which tracklet and link features are computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array

NEIGHBOR_SEARCH_WIDTHS = 1.5  # the horizontal search radius, in box widths
MIN_OCCLUDER_SCORE = 0.3


@dataclass(frozen=True)
class DetectionFeatures:
    """Detections are in the last axis, except in `box`."""

    box: Array
    occluder_index: SweepIndex
    keyframe_index: Array
    time: Array
    follows_pause: Array
    box_state: Array  # without camera jitter
    shared_motion: Array  # cumulative; see `estimate_shared_motion`
    shape_features: Array
    quality_features: Array  # score, score rank and the three overlap features
    edge_features: Array
    neighbor_row: Array
    log_instance_count: Array

    @property
    def score(self) -> Array:
        return self.quality_features[0]

    @cached_property
    def corners(self) -> Array:
        """`box` as (4, detections) in single precision, which is faster to gather from."""
        return np.ascontiguousarray(self.box.T, np.float32)

    @cached_property
    def weighted_columns(self) -> Array:
        """Box state, shared motion, time, shape and score times the score, then the score."""
        columns = [self.box_state, self.shared_motion, self.time, self.shape_features, self.score]
        return np.vstack([*columns, np.ones(len(self.time))]) * self.score


def compute_edge_features(box: Array) -> Array:
    """Returns (3, boxes): the log distances to the scene's edges in x and y, and the nearer side.

    The scene is the extent of all boxes. Distances are in box sides; the side is -1 for left.
    """
    low, high = box.T[:2].copy(), box.T[2:].copy()
    to_low = low - low.min(1, keepdims=True, initial=np.inf)
    to_high = high.max(1, keepdims=True, initial=-np.inf) - high
    distance = np.minimum(to_low, to_high) / np.maximum(high - low, 1e-6)
    side = np.sign(to_low[0] - to_high[0])
    return np.vstack([np.log(np.minimum(distance, 3) + 0.05), side], dtype=np.float32)


def build_occluder_index(box: Array, keyframe_index: Array, score: Array) -> SweepIndex:
    """Indexes box centers by keyframe. Low-score boxes get a group that is never queried."""
    groups = np.where(score >= MIN_OCCLUDER_SCORE, keyframe_index, -1)
    return SweepIndex(groups, boxes.compute_box_center(box)[:, 0])


def find_nearest_neighbors(
    box: Array, keyframe_index: Array, score: Array, occluder_index: SweepIndex
) -> Array:
    """Returns for each box the nearest confident box of its keyframe, or its own row."""
    center, size = boxes.compute_box_center(box).T.copy(), boxes.compute_box_size(box).T.copy()
    radius, neighbor_row = NEIGHBOR_SEARCH_WIDTHS * size[0], np.arange(len(box))
    min_distance = np.full(len(box), 2 * NEIGHBOR_SEARCH_WIDTHS)
    for a, b in occluder_index.search_pairs(
        keyframe_index[:, None], center[0] - radius, center[0] + radius
    ):
        distance = (1 - score[b]) + np.where(a == b, np.inf, 0)
        for axis, weight in enumerate((1, 2)):
            distance += weight * np.abs(center[axis][b] - center[axis][a]) / size[axis][a]
        np.minimum.at(min_distance, a, distance)
        is_nearest = distance == min_distance[a]
        neighbor_row[a[is_nearest]] = b[is_nearest]
    return neighbor_row


def compute_log_instance_counts(keyframe_index: Array, class_id: Array, score: Array) -> Array:
    """Returns for each box the log of how many objects of its class are typically in view."""
    class_count = int(class_id.max(initial=0)) + 1
    keys, key_index = np.unique_inverse(keyframe_index * class_count + class_id)
    counts = np.bincount(key_index, score > 0.5, len(keys))
    squares, totals = (np.bincount(keys % class_count, counts**power) for power in (2, 1))
    return np.log((squares / np.maximum(totals, 1)).clip(1, 30))[class_id]
