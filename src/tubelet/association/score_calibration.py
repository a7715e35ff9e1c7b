"""Label-free calibration of the scores of an unknown detector."""

import numpy as np

from tubelet.association.assignment import link_by_overlap
from tubelet.config.link_parameters import LinkParameters
from tubelet.core.boxes import Array
from tubelet.core.probability import CONFIDENT_SCORE, logit, sigmoid
from tubelet.core.tables import Detections

FLOOR_SLOPE = 1.5
MAX_RAW_MARGIN = 20  # higher scores are percentages
PRIOR_BOX_COUNT = 10  # pseudo-count that shrinks the recurrence rate of the top bins


def calibrate_by_recurrence(
    detections: Detections, keyframe_indices: Array, parameters: LinkParameters
) -> Array:
    """Returns an approximate true-positive probability for each of `detections`.

    True positives recur on adjacent keyframes more often than false ones. Isotonic regression maps
    score to recurrence rate, relative to the rate of the top scores.
    """
    score = detections.score
    if not len(score):
        return score
    keyframe_index = np.searchsorted(keyframe_indices, detections.frame)
    predecessors, _ = link_by_overlap(detections.box, keyframe_index)
    has_previous = predecessors != np.arange(len(score))
    has_next = np.bincount(predecessors[has_previous], minlength=len(score)) > 0
    recurs = (has_previous | (keyframe_index == 0)) & (
        has_next | (keyframe_index == len(keyframe_indices) - 1)
    )

    rank = compute_percentile_ranks(score, np.ones(len(score)))
    bin_index = np.unique((rank * min(len(score) ** 0.5 / 2, 60)).astype(int), return_inverse=True)[
        1
    ]
    box_count = np.bincount(bin_index)
    positive_count = np.bincount(bin_index, recurs)
    max_rate = (positive_count[::-1].cumsum() / (box_count[::-1].cumsum() + PRIOR_BOX_COUNT)).max()
    rate = fit_isotonic_rates(positive_count + 1, box_count + 1 / max(max_rate, 0.05))
    rate = np.interp(rank, np.bincount(bin_index, rank) / box_count, rate / rate[-1])

    # The nominal probability bounds the estimate: static false positives recur, and fast objects
    # do not.
    nominal = _compute_nominal_probabilities(score)
    top = max(nominal[bin_index == bin_index.max()].mean(), 1e-9)
    ceiling = np.minimum(nominal / top, 1)
    floor = sigmoid(
        FLOOR_SLOPE * (parameters.top_score_margin + logit(nominal, 1e-4) - logit(top, 1e-4))
    )
    probability = np.clip(rate**parameters.recurrence_exponent, floor, ceiling)
    return sigmoid(logit(0.01 + 0.97 * probability) + 0.5 * (rank - 0.5))


def compute_score_floors(raw_scores: Array) -> Array:
    """Returns `CONFIDENT_SCORE` for each detection whose raw score is confident, else 0.

    The floors apply after association, where they would erase the order of the scores.
    """
    if not len(raw_scores):
        return raw_scores
    return CONFIDENT_SCORE * (_compute_nominal_probabilities(raw_scores) >= CONFIDENT_SCORE)


def _compute_nominal_probabilities(score: Array) -> Array:
    """Maps percentages and raw margins to [0, 1]."""
    min_score, max_score = score.min(), score.max()
    if min_score == max_score:  # a placeholder such as 0 or -1 carries no information
        return np.ones(len(score))
    if min_score < 0 or 1 < max_score <= MAX_RAW_MARGIN:
        return sigmoid(score)
    return score if max_score <= 1 else score / max(max_score, 100)


def compute_percentile_ranks(score: Array, weights: Array) -> Array:
    """Returns the fraction of `weights` below each score. Ties get their midrank."""
    group = np.unique(score, return_inverse=True)[1]
    mass = np.bincount(group, weights)
    return ((mass.cumsum() - mass / 2) / max(mass.sum(), 1e-9))[group]


def fit_isotonic_rates(positive_count: Array, box_count: Array) -> Array:
    """Isotonic regression of `positive_count / box_count`, by the min-max formula.

    Importing `scipy.optimize` would take longer than linking a typical file.
    """
    positive_count, box_count = np.cumulative_sum(
        [positive_count, box_count], axis=1, include_initial=True
    )
    span = box_count[None, 1:] - box_count[:-1, None]
    rate = np.where(
        span > 0,
        (positive_count[None, 1:] - positive_count[:-1, None]) / np.maximum(span, 1e-9),
        np.inf,
    )
    suffix_min = np.minimum.accumulate(rate[:, ::-1], axis=1)[:, ::-1]
    return np.triu(suffix_min).max(axis=0)
