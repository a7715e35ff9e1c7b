"""The link network's inputs that come from pixels: optical flow and appearance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tubelet.association.appearance_metric import compute_embeddings, compute_visibility_weights
from tubelet.association.assignment import find_mutual_best_pairs
from tubelet.association.detection_features import DetectionFeatures
from tubelet.association.tracklets import TrackletEndpoints, Tracklets
from tubelet.core import boxes
from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.segments import compute_prefix_sums

PIXEL_FEATURE_COUNT = 35
APPEARANCE_WINDOWS = ((0.5, 2), (5.0, 10))  # duration in seconds, and minimum row count
PRIOR_LOG_DISTANCE = 1.7
PAIR_SEPARATION_SECONDS = 0.5  # long enough for an object's background to change


@dataclass(frozen=True)
class PixelCues:
    """One row per detection. Axis 1 of the flow arrays is the direction: forward, backward."""

    image_box: Array  # without camera motion compensation
    descriptors: Array
    flow_velocity: Array  # (detections, 2, 4), in compensated pixels per second
    flow_confidence: Array  # on the adjacent keyframe; 0 if flow was lost before it
    flow_coverage: Array  # the fraction of the interval to that keyframe that flow lasted

    def __getitem__(self, rows: Any) -> PixelCues:
        return PixelCues(**{name: values[rows] for name, values in vars(self).items()})


class PixelFeatures:
    """`cues` and `class_id` have the rows of `features`."""

    def __init__(
        self, cues: PixelCues, features: DetectionFeatures, class_id: Array, keyframe_times: Array
    ) -> None:
        self._cues, self._box, self._time = cues, features.box, features.time
        weights = compute_visibility_weights(
            cues.image_box, features.keyframe_index, features.score
        )
        positives = self._find_positive_pairs(features, keyframe_times)
        self._embeddings = compute_embeddings(cues.descriptors, weights, *positives)
        self._weighted_columns = np.vstack([self._embeddings.T * weights, weights])
        # Whitening was fitted to these pairs, so few of them underestimate the distance.
        self._positive_distance, positive_count = self._measure_distance(*positives, weights, 30)
        negative_distance, negative_count = self._measure_distance(
            *_find_negative_pairs(features, class_id), weights, 0.1
        )
        separation = (negative_distance - self._positive_distance) * (negative_count > 0)
        self._statistics = np.array([separation, *np.log1p([positive_count, negative_count])])

    def _find_positive_pairs(
        self, features: DetectionFeatures, keyframe_times: Array
    ) -> tuple[Array, Array]:
        """Returns rows that chains of confident flow matches connect."""
        index, time, row_count = features.keyframe_index, self._time, len(self._time)
        rows = np.flatnonzero(self._cues.flow_confidence[:, 0] > 0.5)
        seconds = keyframe_times.take(index[rows] + 1, mode="clip") - time[rows]
        propagated = self._box[rows] + self._cues.flow_velocity[rows, 0] * seconds[:, None]
        a, b, iou = find_overlapping_pairs(
            np.vstack([self._box, propagated]), np.r_[index, index[rows] + 1], 0
        )
        is_match = (a >= row_count) & (b < row_count) & (iou > 0.6)
        a, b = rows[a[is_match] - row_count], b[is_match]
        best = find_mutual_best_pairs(a, b, iou[is_match])
        earlier, successor = a[best], np.arange(row_count)
        successor[earlier] = b[best]
        for _ in range(6):  # pointer jumping
            is_close = time[successor] - time < PAIR_SEPARATION_SECONDS
            successor[is_close] = successor[successor[is_close]]
        earlier = earlier[time[successor[earlier]] - time[earlier] >= PAIR_SEPARATION_SECONDS / 4]
        return earlier, successor[earlier]

    def _measure_distance(
        self, a: Array, b: Array, weights: Array, prior_weight: float
    ) -> tuple[float, float]:
        """Returns the pairs' mean log distance, shrunk toward a prior, and their capped weight."""
        weight = weights[a] * weights[b]
        log_distance = _compute_log_distance(self._embeddings[a].T, self._embeddings[b].T)
        total = weight @ log_distance + prior_weight * PRIOR_LOG_DISTANCE
        return total / (weight.sum() + prior_weight), min(weight.sum(), 200)

    def describe_endpoints(self, tracklets: Tracklets) -> list[tuple[Array, Array]]:
        """Returns mean embeddings (24, windows, endpoints) and log weights, for tails and heads."""
        sums = compute_prefix_sums(self._weighted_columns.take(tracklets.order, axis=1))
        interval = tracklets.keyframe_interval
        row_count = np.array([[max(round(s / interval), rows)] for s, rows in APPEARANCE_WINDOWS])

        def describe(endpoints: TrackletEndpoints) -> tuple[Array, Array]:
            stop = np.minimum(row_count, endpoints.context_length)
            totals = endpoints.compute_window_sums(sums, 0, stop).astype(np.float32)
            return totals[:-1] / totals[-1], np.log(totals[-1])

        return [describe(tracklets.tails), describe(tracklets.heads)]

    def compute_pair_features(
        self, tracklets: Tracklets, a: Array, b: Array, appearance: list[tuple[Array, Array]]
    ) -> list[Array]:
        """Returns `PIXEL_FEATURE_COUNT` rows for tails `a` and heads `b`."""
        tail, head, cues = tracklets.tails.row[a], tracklets.heads.row[b], self._cues
        gap = (self._time[head] - self._time[tail])[:, None]
        start, stop = self._box[tail], self._box[head]
        size = (boxes.compute_box_size(start) + boxes.compute_box_size(stop)) / 2

        def compare_boxes(first: Array, second: Array) -> Array:
            residual = np.abs(boxes.compute_box_center(second - first)) / size
            return np.vstack([boxes.compute_iou(first, second), np.log(residual.T + 0.03)])

        def compute_log_length(shift: Array) -> Array:
            return np.log(np.linalg.norm(boxes.compute_box_center(shift) / size, axis=1) + 0.015)

        forward, backward = cues.flow_velocity[tail, 0] * gap, cues.flow_velocity[head, 1] * gap
        early, late = start + forward / 2, stop - backward / 2
        edge_residual = np.abs(late - early)
        min_area = np.minimum(boxes.compute_box_area(early), boxes.compute_box_area(late)) + 1e-9
        confidence = np.array([cues.flow_confidence[tail, 0], cues.flow_confidence[head, 1]])
        camera_shift = (cues.image_box[head] - stop - cues.image_box[tail] + start)[:, :2]
        (tail_mean, tail_weight), (head_mean, head_weight) = appearance
        tail_mean, head_mean = tail_mean.take(a, axis=2), head_mean.take(b, axis=2)
        norms = np.linalg.norm(tail_mean, axis=0) * np.linalg.norm(head_mean, axis=0)
        row_distance = _compute_log_distance(self._embeddings[tail].T, self._embeddings[head].T)
        return [
            np.ones(len(a)),
            confidence,
            cues.flow_coverage[tail, 0],
            cues.flow_coverage[head, 1],
            compare_boxes(start + forward, stop),
            compare_boxes(start, stop - backward),
            compare_boxes(early, late),
            compare_boxes(cues.image_box[tail], cues.image_box[head]),
            np.log(np.linalg.norm(camera_shift / size, axis=1) + 0.1),
            compute_log_length(forward - backward),
            (tail_mean * head_mean).sum(axis=0) / (norms + 1e-9),
            _compute_log_distance(tail_mean, head_mean) - self._positive_distance,
            row_distance - self._positive_distance,
            tail_weight.take(a, axis=1),
            head_weight.take(b, axis=1),
            np.broadcast_to(self._statistics[:, None], (3, len(a))),
            compute_log_length((forward + backward) / 2),
            # A box that is truncated on one side still matches on the other.
            np.log(np.minimum(edge_residual[:, :2], edge_residual[:, 2:]) / size + 0.02).T,
            boxes.compute_intersection_area(early, late) / min_area,
        ]


def _find_negative_pairs(features: DetectionFeatures, class_id: Array) -> tuple[Array, Array]:
    """Returns rows that show different objects of one class: disjoint boxes of one keyframe."""
    rows = np.flatnonzero(features.score > 0.5)
    rows = rows[np.lexsort((class_id[rows], features.keyframe_index[rows]))]
    a, b = rows[:-1], rows[1:]
    is_negative = features.keyframe_index[a] == features.keyframe_index[b]
    is_negative &= class_id[a] == class_id[b]
    is_negative &= boxes.compute_iou(features.box[a], features.box[b]) < 0.1
    return a[is_negative], b[is_negative]


def _compute_log_distance(first: Array, second: Array) -> Array:
    return np.log(np.linalg.norm(first - second, axis=0) + 0.5)
