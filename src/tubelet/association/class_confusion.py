"""Estimates from one video which classes its detector confuses, such as car and truck."""

import numpy as np

from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array

MIN_CONFUSION_IOU = 0.7
PRIOR_BOX_COUNT, PRIOR_CONFUSION_RATE = 5, 0.015
MIN_CLASS_LOG_ODDS = -7.0


def estimate_class_log_odds(
    box: Array, keyframe_index: Array, score: Array, class_index: Array
) -> Array:
    """Returns (classes, classes) terms, at most 0, for the log-odds of a link between two classes.

    Two classes are confused as often as their boxes coincide, on one keyframe or on adjacent ones,
    relative to the frequency of the rarer class. `class_index` counts from 0 without gaps.
    """
    class_count = int(class_index.max(initial=0)) + 1
    coincidences = np.zeros((class_count, class_count))
    for offset in (0, 1) if class_count > 1 else ():
        a, b, iou = find_overlapping_pairs(box, keyframe_index, offset)
        weight = np.minimum(score[a], score[b]) * (iou > MIN_CONFUSION_IOU)
        np.add.at(coincidences, (class_index[a], class_index[b]), weight)
    mass = np.bincount(class_index, score, class_count)
    rate = coincidences + coincidences.T + PRIOR_BOX_COUNT * PRIOR_CONFUSION_RATE
    rate /= np.minimum.outer(mass, mass) + PRIOR_BOX_COUNT
    return np.log(2 * rate).clip(MIN_CLASS_LOG_ODDS, 0) * (1 - np.eye(class_count))
