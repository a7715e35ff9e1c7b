"""The tuned constants of linking. They are not user options; benchmarks pass changed copies."""

from dataclasses import dataclass
from typing import NamedTuple

UNLIMITED_GAP = 1_000_000


class AssociationPass(NamedTuple):
    """One level of hierarchical association."""

    max_keyframe_gap: int
    threshold: float  # the probability that a link must reach
    candidate_count: int = 4  # per endpoint
    reestimates_motion: bool = False
    trims_ends: bool = False  # removes duplicate and low-score ends first
    # Links with a lower probability are decided again, with both sides as context.
    max_reopened_probability: float = 0
    includes_low_confidence: bool = False


PASS_SCHEDULE = (
    AssociationPass(1, 0.95, 3),
    AssociationPass(8, 0.85, reestimates_motion=True),
    AssociationPass(UNLIMITED_GAP, 0.7, 6, reestimates_motion=True),
    AssociationPass(UNLIMITED_GAP, 0.5, 6, trims_ends=True),
    AssociationPass(UNLIMITED_GAP, 0.5, 6, max_reopened_probability=0.98),
    AssociationPass(UNLIMITED_GAP, 0.4, 8, trims_ends=True),
    AssociationPass(UNLIMITED_GAP, 0.4, 6, max_reopened_probability=0.9),
    AssociationPass(UNLIMITED_GAP, 0.3, 8, trims_ends=True),
    AssociationPass(4, 0.6, 3, includes_low_confidence=True),
)


@dataclass(frozen=True, kw_only=True)
class LinkParameters:
    # Score calibration. False positives recur too, so precision falls faster than recurrence.
    recurrence_exponent: float = 2.3
    top_score_margin: float = 1.5  # log-odds below the top scores at which the lower bound is 0.5

    # Association
    passes: tuple[AssociationPass, ...] = PASS_SCHEDULE
    max_gap_seconds: float = 4.0  # the longest gap that the link network scores
    # A wrong link also fills its gap with wrong boxes, so thresholds rise with the log of the gap.
    gap_penalty: float = 0.6
    min_link_score: float = 0.1
    min_endpoint_score: float = 0.3  # `trims_ends` removes end boxes that score less

    # Smoothing with optical flow: the weight of a displacement, relative to that of a detection.
    flow_weight: float = 2.0
    flow_box_scale: float = 0.12  # the box size, relative to the frame, at which that halves

    # Re-identification and a known count
    min_reid_probability: float = 0.9  # a wrong merge is worse than a split
    return_probability: float = 0.3  # the prior that a new track shows an earlier object
    min_count_fill_log_odds: float = 0  # a less likely link that the count forces is not filled


DEFAULT_LINK_PARAMETERS = LinkParameters()
