"""The likelihood ratio that two tracks show one individual, from their appearance.

The metric is adapted to the video: whitened by the variation along its tracks, and centered on
their mean. Tracks that coexist show how far apart different individuals are.
"""

from dataclasses import dataclass

import numpy as np

from tubelet.association.appearance_metric import compute_embeddings
from tubelet.association.track_summary import TrackSummary
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, expand_ranges

END_DECAY_SECONDS, MIN_END_WEIGHT = 0.7, 0.02  # of the weights that average an end's embeddings
POSITIVE_PAIR_SECONDS = 1.0
MAX_NEGATIVES_PER_TRACK = 20
PRIOR_NEGATIVE_LOG_DISTANCE = 2.8  # counts as one pair of coexisting tracks
# The log likelihood ratio is linear in the Fisher-transformed similarity, up to a bound that is
# linear in the log ratio of the typical negative distance to the pair's distance.
SIMILARITY_SLOPE, SIMILARITY_OFFSET, DISTANCE_SLOPE = 5.3, -2.8, 9.0


@dataclass(frozen=True)
class TrackAppearances:
    """One row for each detection of a track, sorted by track and time."""

    track_index: Array
    time: Array
    descriptors: Array
    weight: Array


class AppearanceLikelihood:
    def __init__(self, appearances: TrackAppearances, summary: TrackSummary) -> None:
        index, time, weight = appearances.track_index, appearances.time, appearances.weight
        segments, rows = Segments(index), np.arange(len(index))
        age = time - segments.broadcast(time[segments.first_rows])
        duration = segments.broadcast(age[segments.last_rows])
        offset = np.ceil(
            segments.broadcast(segments.lengths) * POSITIVE_PAIR_SECONDS / (duration + 1e-3)
        )
        later = rows + np.minimum(offset, segments.rows_after).astype(int)
        embeddings = compute_embeddings(
            appearances.descriptors, weight, rows[later > rows], later[later > rows]
        )

        def average(row_weight: Array) -> Array:
            means = np.zeros((len(summary), embeddings.shape[1]), np.float32)
            row_weight = (weight * row_weight + 1e-20).astype(np.float32)[:, None]
            total = segments.sum(embeddings * row_weight) / segments.sum(row_weight)
            means[index[segments.first_rows]] = total
            return means

        self._heads = average(np.exp(-age / END_DECAY_SECONDS) + MIN_END_WEIGHT)
        self._tails = average(np.exp((age - duration) / END_DECAY_SECONDS) + MIN_END_WEIGHT)
        self._support = np.bincount(index, weight, len(summary))
        a, b = _find_coexisting_pairs(summary)
        log_distance = np.log(np.linalg.norm(self._tails[a] - self._heads[b], axis=1) + 0.5)
        class_id, class_count = summary.class_id, summary.class_id.max() + 1
        total = np.bincount(class_id[a], log_distance, class_count) + PRIOR_NEGATIVE_LOG_DISTANCE
        pair_count = np.bincount(class_id[a], minlength=class_count) + 1
        self._negative_log_distance = (total / pair_count)[class_id]
        # With few tracks, their mean lies between them whether or not they differ.
        self._center_variance = 2 * np.exp(2 * self._negative_log_distance) / len(summary)

    def compute_log_ratios(self, a: Array, b: Array) -> Array:
        """Returns the log likelihood ratio that track `b` continues `a`. The indices broadcast."""
        tail, head = self._tails[a], self._heads[b]
        energy = np.vecdot(tail, tail) + np.vecdot(head, head)
        squared_distance = np.maximum(energy - 2 * np.vecdot(tail, head), 0)
        similarity = 1 - squared_distance / (energy + self._center_variance[a])
        log_ratio = SIMILARITY_SLOPE * np.arctanh(similarity.clip(-0.5, 0.99)) + SIMILARITY_OFFSET
        margin = self._negative_log_distance[a] - np.log(np.sqrt(squared_distance) + 0.5)
        log_ratio = np.minimum(log_ratio, DISTANCE_SLOPE * np.maximum(margin, 0))
        support = np.minimum(self._support[a], self._support[b])
        return log_ratio * support / (support + 0.1)


def _find_coexisting_pairs(summary: TrackSummary) -> tuple[Array, Array]:
    order = np.lexsort((summary.heads.frame, summary.class_id))
    group, position = summary.class_id[order].astype(np.int64) << 32, np.arange(len(order))
    stop = np.searchsorted(
        group | summary.heads.frame[order], group | summary.tails.frame[order], "right"
    )
    a, b = expand_ranges(position + 1, np.minimum(stop, position + 1 + MAX_NEGATIVES_PER_TRACK))
    return order[a], order[b]
