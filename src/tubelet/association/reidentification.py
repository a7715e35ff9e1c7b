"""Re-identification: joins tracks across absences, where the evidence is clear."""

from typing import NamedTuple

import numpy as np

from tubelet.association.appearance_likelihood import AppearanceLikelihood
from tubelet.association.reappearance import iterate_candidate_blocks
from tubelet.association.track_summary import TrackSummary
from tubelet.config.link_parameters import LinkParameters
from tubelet.core.boxes import Array
from tubelet.core.segments import compute_prefix_sums
from tubelet.core.tables import group_rows

MAX_RECENCY_RANK = 1000  # an object is recognized until so many later tracks of its class end
RECENCY_SCALE = 8  # the prior of a tail is proportional to 1 / (this + its recency rank)
MIN_CANDIDATE_LOG_ODDS = -2.0
GROUP_SECONDS = 1.0
MOTION_ONLY_LOG_ODDS = 3.0  # within `max_gap`, the user has said that such gaps occur


class TrackLinks(NamedTuple):
    """Track `heads[k]` continues track `tails[k]`."""

    tails: Array
    heads: Array
    probability: Array
    is_filled: Array  # whether boxes are interpolated across the gap

    @classmethod
    def empty(cls) -> TrackLinks:
        return cls(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0, bool))


def reidentify_tracks(
    summary: TrackSummary,
    appearance: AppearanceLikelihood | None,
    tracks: Array,
    max_gap: float | None,
    parameters: LinkParameters,
) -> TrackLinks:
    """Returns links among `tracks`, which have one class, across at most `max_gap` seconds.

    A gap is filled only if `max_gap` is given and continued motion explains it.
    """
    candidates = [TrackLinks.empty()]
    for block in iterate_candidate_blocks(summary, appearance, tracks, MAX_RECENCY_RANK):
        prior = block.is_valid / (RECENCY_SCALE + block.recency_rank)
        prior /= prior.sum(axis=1, keepdims=True) + 1 / RECENCY_SCALE
        # The link network has already rejected these pairs by their motion.
        was_rejected = block.is_same_shot & (block.gap <= parameters.max_gap_seconds)
        position = np.where(
            was_rejected, block.position_log_ratio.clip(max=0), block.position_log_ratio
        )
        is_filled = block.is_same_shot & ~was_rejected & (block.motion_log_ratio > 2)
        is_filled &= max_gap is not None
        log_odds = np.log(prior + 1e-30) + position
        log_odds += block.appearance_log_ratio + MOTION_ONLY_LOG_ODDS * is_filled
        is_candidate = (log_odds > MIN_CANDIDATE_LOG_ODDS) & (is_filled | (appearance is not None))
        if max_gap is not None:
            is_candidate &= block.gap <= max_gap
        head, tail = pairs = np.nonzero(is_candidate)
        odds = np.exp(log_odds[pairs].clip(max=30))
        candidates.append(TrackLinks(block.tails[tail], block.heads[head], odds, is_filled[pairs]))
    a, b, odds, is_filled = map(np.concatenate, zip(*candidates, strict=True))
    odds *= _estimate_return_odds(summary, tracks, b, odds, parameters.return_probability)
    chosen, probability = _match_in_time_order(summary, a, b, odds, parameters.min_reid_probability)
    return TrackLinks(a[chosen], b[chosen], probability, is_filled[chosen])


def _estimate_return_odds(
    summary: TrackSummary, tracks: Array, b: Array, ratios: Array, prior: float
) -> Array:
    """Returns the prior odds that each head `b` is a return, given its pairs' likelihood `ratios`.

    Objects that appear together tend to be all new or all returning, as after a cut or a blackout,
    so EM estimates the probability from the other tracks that start within `GROUP_SECONDS`.
    """
    tracks = tracks[np.argsort(summary.heads.time[tracks], kind="stable")]
    time, ratio = summary.heads.time[tracks], np.bincount(b, ratios, len(summary))[tracks]
    start, stop = (np.searchsorted(time, time + sign * GROUP_SECONDS) for sign in (-1, 1))
    probability = np.full(len(summary), prior)
    for _ in range(5):
        posterior = probability[tracks] * ratio / (probability[tracks] * (ratio - 1) + 1)
        sums = compute_prefix_sums(posterior)
        probability[tracks] = (sums[stop] - sums[start] - posterior + prior) / (stop - start)
    return probability[b] / (1 - probability[b])


def _match_in_time_order(
    summary: TrackSummary, a: Array, b: Array, odds: Array, min_probability: float
) -> tuple[Array, Array]:
    """Returns the accepted pairs and their posterior probabilities.

    Heads compete for a tail only if they coexist, as one object may return several times.
    """
    pairs_of_tail, is_open = dict(group_rows(a)), np.ones(len(a), bool)
    start, stop = summary.heads.frame[b], summary.tails.frame[b]
    chosen, probabilities = [], []
    for _, pairs in group_rows(start << 32 | b):
        if not len(pairs := pairs[is_open[pairs]]):
            continue
        best = pairs[odds[pairs].argmax()]
        is_open[pairs] = False
        competitors = pairs_of_tail[a[best]]
        is_coexisting = is_open[competitors] & (start[competitors] <= stop[best])
        total = 1 + odds[pairs].sum() + odds[competitors[is_coexisting]].sum()
        if (probability := odds[best] / total) >= min_probability:
            is_open[competitors] = False
            chosen.append(best)
            probabilities.append(probability)
    return np.array(chosen, int), np.array(probabilities)
