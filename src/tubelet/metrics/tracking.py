"""HOTA (Luiten et al. 2021), IDF1 (Ristani et al. 2016) and MOTA (Bernardin et al. 2008)."""

from dataclasses import dataclass, field, fields

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets
from tubelet.metrics.matching import (
    EPS,
    OverlapPairs,
    iterate_assignment_problems,
    list_frames,
    solve_max_weight_matching,
    sum_competitor_weights,
)
from tubelet.metrics.sparse_matching import compute_max_matching_weight

HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05)  # the IoU thresholds that HOTA averages over
CONTINUITY_WEIGHT = 1000  # for MOTA, keeping the last frame's match outweighs any overlap


@dataclass(frozen=True)
class TrackingCounts:
    """The sufficient statistics of the scores. Adding counts pools sequences."""

    ground_truth_count: int = 0
    prediction_count: int = 0
    match_count: int = 0
    switch_count: int = 0
    id_match_count: int = 0
    threshold_match_counts: Array = field(default_factory=lambda: np.zeros(len(HOTA_THRESHOLDS)))
    threshold_association_sums: Array = field(
        default_factory=lambda: np.zeros(len(HOTA_THRESHOLDS))
    )

    def __add__(self, predicted_track: TrackingCounts) -> TrackingCounts:
        return TrackingCounts(
            *(
                getattr(self, column.name) + getattr(predicted_track, column.name)
                for column in fields(self)
            )
        )

    def compute_scores(self) -> dict[str, float]:
        """From 0 to 1, except MOTA, which has no lower bound."""
        detection = self.threshold_match_counts / np.maximum(
            self.ground_truth_count + self.prediction_count - self.threshold_match_counts, 1
        )
        association = self.threshold_association_sums / np.maximum(self.threshold_match_counts, 1)
        return {
            "HOTA": float(np.sqrt(detection * association).mean()),
            "DetA": float(detection.mean()),
            "AssA": float(association.mean()),
            "IDF1": 2
            * self.id_match_count
            / max(self.ground_truth_count + self.prediction_count, 1),
            "MOTA": (2 * self.match_count - self.prediction_count - self.switch_count)
            / max(self.ground_truth_count, 1),
        }


@dataclass(frozen=True)
class _TrackPairs:
    """Each pair of a ground-truth track and a predicted track that overlap on some frame."""

    index_of_overlap: Array
    ground_truth_track: Array
    predicted_track: Array
    box_count: Array  # of the two tracks together


def compute_tracking_counts(
    ground_truth: Tubelets, predictions: Tubelets, pairs: OverlapPairs
) -> TrackingCounts:
    """One class of one sequence. Both tables are in frame order, with an id once a frame."""
    if not len(pairs.iou):
        return TrackingCounts(len(ground_truth), len(predictions))
    _, ground_truth_index, ground_truth_lengths = np.unique(
        ground_truth.id, return_inverse=True, return_counts=True
    )
    _, prediction_index, prediction_lengths = np.unique(
        predictions.id, return_inverse=True, return_counts=True
    )
    keys = (
        ground_truth_index[pairs.ground_truth_rows] * len(prediction_lengths)
        + prediction_index[pairs.prediction_rows]
    )
    keys, index_of_overlap = np.unique(keys, return_inverse=True)
    ground_truth_track, predicted_track = np.divmod(keys, len(prediction_lengths))
    track_pairs = _TrackPairs(
        index_of_overlap,
        ground_truth_track,
        predicted_track,
        ground_truth_lengths[ground_truth_track] + prediction_lengths[predicted_track],
    )
    # MOTA's "last frame" passes over frames where either side has no box.
    common_frames = np.intersect1d(
        list_frames(ground_truth), list_frames(predictions), assume_unique=True
    )
    frame_rank = np.searchsorted(common_frames, ground_truth.frame)[pairs.ground_truth_rows]
    return TrackingCounts(
        len(ground_truth),
        len(predictions),
        *_count_clear_matches(pairs, track_pairs, frame_rank),
        _count_identity_matches(pairs, track_pairs),
        *_count_hota_matches(pairs, track_pairs, frame_rank),
    )


def _count_hota_matches(
    pairs: OverlapPairs, track_pairs: _TrackPairs, frame_rank: Array
) -> tuple[Array, Array]:
    """For each of `HOTA_THRESHOLDS`: the true positives, and the sum of their association IoUs."""
    normalized_iou = pairs.iou / (
        pairs.iou
        + sum_competitor_weights(pairs.ground_truth_rows, pairs.prediction_rows, pairs.iou)
    )
    co_occurrence = np.bincount(track_pairs.index_of_overlap, normalized_iou)
    alignment = co_occurrence / (track_pairs.box_count - co_occurrence)
    is_matched = solve_max_weight_matching(
        pairs.ground_truth_rows,
        pairs.prediction_rows,
        alignment[track_pairs.index_of_overlap] * pairs.iou,
        frame_rank,
    )
    track_pair, overlap = track_pairs.index_of_overlap[is_matched], pairs.iou[is_matched]
    matches = np.array(
        [
            np.bincount(track_pair, overlap >= threshold - EPS, len(co_occurrence))
            for threshold in HOTA_THRESHOLDS
        ]
    )
    return matches.sum(axis=1), (matches**2 / (track_pairs.box_count - matches)).sum(axis=1)


def _count_identity_matches(pairs: OverlapPairs, track_pairs: _TrackPairs) -> int:
    pair, co_occurrence = np.unique_counts(track_pairs.index_of_overlap[pairs.iou >= 0.5])
    return compute_max_matching_weight(
        track_pairs.ground_truth_track[pair], track_pairs.predicted_track[pair], co_occurrence
    )


def _count_clear_matches(
    pairs: OverlapPairs, track_pairs: _TrackPairs, frame_rank: Array
) -> tuple[int, int]:
    """The CLEAR MOT match count and id switch count."""
    is_candidate = pairs.iou >= 0.5 - EPS
    pairs, track_pair, frame_rank = (
        pairs[is_candidate],
        track_pairs.index_of_overlap[is_candidate],
        frame_rank[is_candidate],
    )
    order = np.argsort(track_pair, kind="stable")
    follows = (np.diff(track_pair[order]) == 0) & (np.diff(frame_rank[order]) == 1)
    previous = np.full(len(track_pair), -1)
    previous[order[1:][follows]] = order[:-1][follows]
    is_uncontested = (
        sum_competitor_weights(
            pairs.ground_truth_rows, pairs.prediction_rows, np.ones(len(track_pair))
        )
        == 0
    )
    is_matched = np.append(is_uncontested, False)  # index -1 stands for no previous pair
    contested = np.flatnonzero(~is_uncontested)
    overlap, previous = pairs.iou[contested], previous[contested]
    for problem in iterate_assignment_problems(
        pairs.ground_truth_rows[contested], pairs.prediction_rows[contested], frame_rank[contested]
    ):
        weights = overlap[problem.pairs] + CONTINUITY_WEIGHT * is_matched[previous[problem.pairs]]
        is_matched[contested[problem.pairs]] = problem.solve_assignment(weights)
    track_pair = track_pair[is_matched[:-1]]
    track_pair = track_pair[np.argsort(track_pairs.ground_truth_track[track_pair], kind="stable")]
    switches = (np.diff(track_pairs.ground_truth_track[track_pair]) == 0) & (
        np.diff(track_pair) != 0
    )
    return len(track_pair), int(switches.sum())
