"""Estimates how many distinct objects the redacted regions show."""

from collections import Counter

import numpy as np

from tubelet.core.tables import Tubelets
from tubelet.metrics.matching import find_overlaps

MIN_SCORE, MIN_OBSERVED_FRAMES = 0.5, 3
DUPLICATE_IOU = 0.5


def count_objects(regions: Tubelets) -> Counter[str]:
    """The number of confident tracks of each class, less those that mostly lie on others.

    Duplicates are a detected object that the user also supplied, or successive plate samples.
    """
    observed = regions[regions.is_observed & (regions.score >= MIN_SCORE)]
    _, first_rows, track, lengths = np.unique(
        observed.id, return_index=True, return_inverse=True, return_counts=True
    )
    pairs = find_overlaps(observed, observed)
    pairs = pairs[pairs.iou >= DUPLICATE_IOU]
    rank = np.argsort(np.argsort(-lengths, kind="stable"))[track]
    rows, others = pairs.ground_truth_rows, pairs.prediction_rows
    is_duplicate = np.zeros(len(observed))
    is_duplicate[rows[rank[others] < rank[rows]]] = 1
    is_counted = np.bincount(track, is_duplicate, len(lengths)) < lengths / 2
    # A user's box has a score of 1, and counts even if it is on one frame.
    is_counted &= (lengths >= MIN_OBSERVED_FRAMES) | (observed.score[first_rows] >= 1)
    return Counter(observed.label[first_rows[is_counted]])
