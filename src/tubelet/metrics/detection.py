"""Average precision, and CorLoc (Deselaers et al. 2012)."""

import numpy as np

from tubelet.core.boxes import Array, compute_box_area, compute_box_size
from tubelet.core.tables import Table
from tubelet.metrics.matching import OverlapPairs, sum_competitor_weights


def compute_vid_thresholds(boxes: Array) -> Array:
    """ImageNet VID's IoU threshold for each (n, 4) ground-truth box, which is lower if small."""
    return np.minimum(0.5, compute_box_area(boxes) / (compute_box_size(boxes) + 10).prod(axis=1))


def mark_true_positives(scores: Array, pairs: OverlapPairs) -> Array:
    """A mask of the true positives among predictions with these `scores`, by greedy matching.

    In falling score order, each takes the unmatched ground-truth box of highest IoU in `pairs`.
    """
    is_true_positive = np.zeros(len(scores), bool)
    is_uncontested = (
        sum_competitor_weights(
            pairs.ground_truth_rows, pairs.prediction_rows, np.ones(len(pairs.iou))
        )
        == 0
    )
    is_true_positive[pairs.prediction_rows[is_uncontested]] = True
    pairs = pairs[~is_uncontested]
    pairs = pairs[np.lexsort((-pairs.iou, pairs.prediction_rows, -scores[pairs.prediction_rows]))]
    matched, last_matched = set(), -1
    for ground_truth_row, prediction_row in zip(
        pairs.ground_truth_rows.tolist(), pairs.prediction_rows.tolist(), strict=True
    ):
        if prediction_row != last_matched and ground_truth_row not in matched:
            matched.add(ground_truth_row)
            is_true_positive[prediction_row], last_matched = True, prediction_row
    return is_true_positive


def compute_average_precision(
    scores: Array, is_true_positive: Array, ground_truth_count: int
) -> float:
    """The all-point interpolated area under the precision-recall curve, from 0 to 1."""
    is_true_positive = is_true_positive[np.argsort(-scores, kind="stable")]
    precision = np.cumsum(is_true_positive) / np.arange(1, len(is_true_positive) + 1)
    return float(
        np.maximum.accumulate(precision[::-1])[::-1][is_true_positive].sum() / ground_truth_count
    )


def count_localized_frames(predictions: Table, pairs: OverlapPairs) -> int:
    """CorLoc's numerator: frames whose top-scoring prediction has IoU >= 0.5 in `pairs`."""
    order = np.lexsort((-predictions.score, predictions.frame))
    best = order[np.diff(predictions.frame[order], prepend=-1) != 0]
    is_localized = np.zeros(len(predictions), bool)
    is_localized[pairs.prediction_rows[pairs.iou >= 0.5]] = True
    return int(is_localized[best].sum())
